"""The stream behind `GDRegressor.partial_fit`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from slopewise.model.model import Model
from slopewise.online.resuming import FEATURE_OPTIONS
from slopewise.online.settings import BATCH_OPTIONS, START_OPTIONS
from slopewise.online.stream import Online
from slopewise.options import TABLE_OPTIONS
from slopewise.options.declarations.objective import is_chosen
from slopewise.options.methods import LOSS_PARAMETERS


def stream_for(model: Model | None, options: Mapping[str, Any]) -> Online:
    """Begin a stream with all of an estimator's options, or go on from its model.

    The options that only steer `fit` are passed over, as one estimator serves both.
    """
    given = {name: value for name, value in options.items() if name not in BATCH_OPTIONS}
    given = {name: x for name, x in given.items() if x is not None or name not in TABLE_OPTIONS}
    method = given.pop("method")
    if model is None:
        return Online(method, **given)
    # The model holds what these chose.
    settled = [*START_OPTIONS, *FEATURE_OPTIONS]
    settled += [name for name in LOSS_PARAMETERS if given[name] is None]
    if given.get("missing") != "drop":
        settled.append("missing")
    if is_chosen(given["alpha"]):
        settled += ["alpha", "alpha_per_target", "standardize_penalty"]
    return Online.resume(model, method, **{k: x for k, x in given.items() if k not in settled})
