"""`slopewise show`, and the printing of a model for every command."""

from __future__ import annotations

from itertools import compress
from typing import TYPE_CHECKING, Any

import slopewise as sw
from slopewise.cli.groups import print_groups
from slopewise.cli.options import AsJson, ModelFile
from slopewise.cli.terminal import say, say_json

if TYPE_CHECKING:
    from slopewise.api.many.group_fits import GroupFits
    from slopewise.model.model import Model


def show(model_file: ModelFile, as_json: AsJson = False) -> None:
    """Print a saved model's summary."""
    print_model(sw.load(model_file), as_json)


def print_model(model: Model | GroupFits, as_json: bool) -> None:
    """Print the summary, or the same facts as JSON."""
    if not isinstance(model, sw.Model):
        print_groups(model, as_json)
    elif as_json:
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
        "weighted": model.quality.weighted,
        "columns_left_out": model.omissions.columns,
        "notes": model.omissions.notes,
        "intercept": model.intercept,
        "coef": dict(zip(model.feature_names, model.coef.T, strict=True)),
        "not_identified": [*compress(model.feature_names, ~model.identified)],
        "mse": model.mse,
        "r2": model.r2,
        **_held_out_facts(model),
        **_error_facts(model),
    }


def _held_out_facts(model: Model) -> dict[str, Any]:
    if (scores := model.quality.held_out) is None:
        return {"rows_held_out": 0}
    return {
        "rows_held_out": scores.rows,
        "held_out_mse": model.per_target(scores.mse),
        "held_out_r2": model.per_target(scores.r2),
    }


def _error_facts(model: Model) -> dict[str, Any]:
    if (inference := model.inference) is None:
        return {"errors": None, "why_no_errors": model.why_no_errors}
    value, p, *df = inference.f_test
    return {
        "errors": inference.kind,
        "intercept_stderr": model.intercept_stderr,
        "stderr": dict(zip(model.feature_names, model.stderr.T, strict=True)),
        "df": inference.df,
        "clusters": inference.clusters,
        "adjusted_r2": inference.adjusted_r2,
        "aic": model.aic,
        "bic": model.bic,
        "f_test": {"value": value, "df": df, "p": p},
        "notes_on_errors": inference.notes,
    }
