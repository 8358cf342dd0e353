"""The stream behind `GDRegressor.partial_fit`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from slopewise.errors import DataWarning, warn
from slopewise.methods import LOSS_PARAMETERS
from slopewise.model.model import Model
from slopewise.online.resuming import why_not_exact
from slopewise.online.settings import BATCH_OPTIONS, START_OPTIONS, Settings
from slopewise.online.stream import Online


def stream_for(model: Model | None, options: Mapping[str, Any]) -> Online:
    """Begin a stream with all of an estimator's options, or go on from its model.

    The options that only steer `fit` are passed over, as one estimator serves both.
    """
    given = {name: value for name, value in options.items() if name not in BATCH_OPTIONS}
    method = given.pop("method")
    if model is None:
        return Online(method, **given)
    settled = [*START_OPTIONS, *(name for name in LOSS_PARAMETERS if given[name] is None)]
    if given["alpha"] == "cv":
        settled += ["alpha", "standardize_penalty"]
    given = {name: value for name, value in given.items() if name not in settled}
    method = Settings.of(method, 1.0, given).method
    if method == "auto" and ((reason := why_not_exact(model)) or given["loss"] != "squared"):
        method = "sgd"
        if given["loss"] == "squared" and model.stream is None:
            message = (
                f"The fit cannot go on exactly, as {reason}. It goes on by stochastic descent."
            )
            warn(message, DataWarning)
    return Online.resume(model, method, **given)
