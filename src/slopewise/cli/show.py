"""`slopewise show`, and the printing of a model for every command."""

from __future__ import annotations

from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import slopewise as sw
from slopewise.cli.options import AsJson
from slopewise.cli.show_groups import print_groups
from slopewise.cli.terminal import say, say_json
from slopewise.core.errors import InputError

if TYPE_CHECKING:
    from slopewise.api.many.group_fits import GroupFits
    from slopewise.model.model import Model


def show(
    model_files: Annotated[
        list[str],
        typer.Argument(metavar="MODEL", show_default=False, help="Files saved by 'fit -o'."),
    ],
    test: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RESTRICTION",
            help="Test a restriction such as 'a = b', or all of a column's features. Repeat it to "
            "test several at once.",
        ),
    ] = None,
    to: Annotated[
        Literal["text", "markdown", "latex"] | None,
        typer.Option(help="Print a table of the models, in this form."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a saved model's summary, a table of several, or a test."""
    if to and (test or as_json):
        raise InputError("--to prints a table, so it cannot go with --test or --json.")
    if test and len(model_files) > 1:
        raise InputError("--test takes one model.")
    models: dict[str, Any] = {name: sw.load(name) for name in model_files}
    first = models[model_files[0]]
    if len(models) == 1 and not (test or to):
        print_model(first, as_json)
    elif others := [name for name, one in models.items() if not isinstance(one, sw.Model)]:
        raise InputError(f"{others[0]} holds a fit for each group. Show it by itself.")
    elif test:
        result = first.test(test)
        if as_json:
            say_json(result._asdict())
        else:
            say(str(result))
    elif as_json:
        say_json({name: model_facts(model) for name, model in models.items()})
    else:
        from slopewise.model.model_table import table

        stems = {Path(name).stem: model for name, model in models.items()}
        shown = table(stems if len(stems) == len(models) else models)
        writers = {"markdown": shown.to_markdown, "latex": shown.to_latex, "text": shown.__repr__}
        say(writers[to or "text"]().rstrip())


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
    from slopewise.objective.losses import name_of

    return {
        "status": model.status,
        "gap": model.gap,
        "certified": model.certified,
        "method": model.method,
        "passes": model.passes,
        "loss": name_of(model.loss),
        "alpha": model.alpha,
        "l1_ratio": model.l1_ratio,
        "targets": model.target_names,
        "rows_used": model.rows_used,
        "rows_dropped": model.rows_dropped,
        "rows_excluded": model.omissions.excluded,
        "baselines": model.design.baselines,
        "weighted": model.quality.weighted,
        "columns_left_out": model.omissions.columns,
        "notes": model.omissions.notes,
        "intercept": model.intercept,
        "coef": dict(zip(model.feature_names, model.coef.T, strict=True)),
        "not_identified": [*compress(model.feature_names, ~model.identified)],
        "mse": model.mse,
        "rmse": model.quality.scores.rmse,
        "r2": model.r2,
        "mean_loss": model.mse
        if model.quality.loss is None
        else model.per_target(model.quality.loss),
        **_absorbed_facts(model),
        **_held_out_facts(model),
        **_error_facts(model),
    }


def _absorbed_facts(model: Model) -> dict[str, Any]:
    if model.within is None:
        return {}
    return {
        "absorbed": {effect.column: len(effect.rows) for effect in model.design.effects},
        "singletons": model.singletons,
        "within_r2": model.within_r2,
    }


def _held_out_facts(model: Model) -> dict[str, Any]:
    if (scores := model.held_out) is None:
        return {"rows_held_out": 0}
    return {
        "rows_held_out": scores.rows,
        "held_out_mse": scores.mse,
        "held_out_r2": scores.r2,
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
        "lags": inference.lags,
        "residual_sd": inference.residual_sd,
        "adjusted_r2": inference.adjusted_r2,
        "aic": model.aic,
        "bic": model.bic,
        "f_test": {"value": value, "df": df, "p": p},
        "notes_on_errors": inference.notes,
    }
