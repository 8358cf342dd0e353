"""`slopewise show`, and the printing of a model for every command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import slopewise as sw
from slopewise.cli.options import AsJson, ModelFile
from slopewise.cli.terminal import say, say_json

if TYPE_CHECKING:
    from slopewise.model.model import Model


def show(model_file: ModelFile, as_json: AsJson = False) -> None:
    """Print a saved model's summary."""
    print_model(sw.load(model_file), as_json)


def print_model(model: Model, as_json: bool) -> None:
    """Print the summary, or the same facts as JSON."""
    if as_json:
        say_json(model_facts(model))
    else:
        say(str(model.summary()))


def model_facts(model: Model) -> dict[str, Any]:
    """Return what `--json` prints. With several targets, a figure is a list with one for each."""
    return {
        "status": model.status,
        "gap": model.gap,
        "certified": model.certified,
        "method": model.method,
        "passes": model.passes,
        "alpha": model.alpha,
        "targets": model.target_names,
        "rows_used": model.rows_used,
        "rows_dropped": model.rows_dropped,
        "columns_left_out": model.omissions.columns,
        "notes": model.omissions.notes,
        "intercept": model.intercept,
        "coef": dict(zip(model.feature_names, model.coef.T, strict=True)),
        "mse": model.mse,
        "r2": model.r2,
    }
