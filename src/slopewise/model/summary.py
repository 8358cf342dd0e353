"""What a model says about itself, apart from how that is laid out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from slopewise.core.numeric import Integers
from slopewise.inference.distributions import format_p
from slopewise.inference.results import Inference
from slopewise.model.coefficients import coefficient_table, required_inference, table_order
from slopewise.objective.losses import NAMED_LOSSES, name_of
from slopewise.options.declarations.objective import is_chosen

if TYPE_CHECKING:
    from slopewise.model.model import Model
    from slopewise.model.quality import Quality

MAX_COEFFICIENTS = 50
NOT_IDENTIFIED = "not identified"
_MAX_TARGETS = 8
_MAX_LISTED = 10
_MAX_NAME = 60
# Residuals with this share of the target's variance are rounding errors.
_EXACT = 1e-24
# The heading and the format of each column that standard errors add to the table.
_FORMATS: dict[str, tuple[str, Callable[[float], str]]] = {
    "stderr": ("std err", "{:.6g}".format),
    "t": ("t", "{:.4g}".format),
    "p": ("p", format_p),
    "lower": ("95% lower", "{:.6g}".format),
    "upper": ("95% upper", "{:.6g}".format),
}


class Section(NamedTuple):
    """One target's coefficients. `rows` starts with the header, and `footer` is sentences."""

    target: str
    rows: list[list[str]]
    footer: list[str]


class Summary(NamedTuple):
    """A summary's words, free of control characters but not yet escaped for a page."""

    title: str
    facts: list[tuple[str, str]]
    sections: list[Section]
    notes: list[str]


def summarise(model: Model, max_coefficients: int | None = MAX_COEFFICIENTS) -> Summary:
    """Describe a model, in a length that does not grow with its width."""
    names, targets = model.feature_names, model.target_names
    shown = range(len(targets))[: None if max_coefficients is None else _MAX_TARGETS]
    notes = list(_notes(model, names))
    if len(shown) < len(targets):
        notes.append(f"Only the first {len(shown)} of the {len(targets):,} targets are shown.")
    facts = [
        ("Status", _status(model)),
        ("Method", _method(model)),
        ("Loss", describe_loss(model)),
        ("Penalty", _penalty(model)),
        *_bounds(model),
        *_cross_validation(model),
        *_absorbed(model),
        ("Rows", _rows(model)),
        ("Errors", _errors(model)),
    ]
    return Summary(
        f"Linear model of {_listed(targets)} on {_count(len(names), 'feature')}",
        [(label, printable(text)) for label, text in facts],
        [coefficient_section(model, target, max_coefficients) for target in shown],
        list(map(printable, notes)),
    )


def printable(text: str) -> str:
    """Spell out every character that would not show as itself on one line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _name(text: str) -> str:
    """Shorten a long name in the middle, since names often differ only at the end."""
    half = _MAX_NAME // 2
    return printable(text if len(text) <= _MAX_NAME else f"{text[: half - 3]}...{text[-half:]}")


def _listed(items: Sequence[str], details: Sequence[str] | None = None) -> str:
    shown = list(map(_name, items[:_MAX_LISTED]))
    if details is not None:
        shown = [f"{item} ({detail})" for item, detail in zip(shown, details, strict=False)]
    more = f" and {len(items) - len(shown):,} more" if len(items) > len(shown) else ""
    return ", ".join(shown) + more


def _count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def _status(model: Model) -> str:
    if model.stream is not None and not model.stream.is_exact:
        return "budget (one pass); the gap to the optimum is unknown, so not certified"
    status = {
        "budget": "budget (it ran out of steps)",
        "stopped": "stopped (by the callback or the validation loss)",
    }.get(model.status, model.status)
    proof = "certified" if model.certified else "only an estimate, not certified"
    return f"{status}; gap to the optimum {model.gap:.2g}, {proof}"


def _method(model: Model) -> str:
    steps, passes = _count(model.history.step[-1], "step"), _count(model.passes, "pass", "es")
    if (row := model.history.model_row) != -1:
        steps += f" (the model is that of step {model.history.step[row]:,})"
    return f"{model.method}: {model.description}; {steps}, {passes} over the data"


def describe_loss(model: Model) -> str:
    title = NAMED_LOSSES[name_of(model.loss)].title.removesuffix(" loss")
    parameters = [
        f"{name} " + ", ".join(f"{one:g}" for one in np.ravel(values))
        for name, values in model.loss._asdict().items()
    ]
    return ", ".join(parameters if title in model.loss._fields else [title, *parameters])


def _penalty(model: Model) -> str:
    if not np.any(model.alpha):
        return "none"
    mix = f"elastic net, l1_ratio {model.l1_ratio:g}"
    kind = {0.0: "ridge", 1.0: "lasso"}.get(model.l1_ratio, mix)
    origin = " (chosen by cross-validation)" if is_chosen(model.options.get("alpha")) else ""
    units = "standardised" if model.standardize_penalty else "raw"
    strength = f"{np.min(model.alpha):.6g}"
    if np.ndim(model.alpha):
        strength += f" to {np.max(model.alpha):.6g} by target"
    text = f"{kind}, alpha {strength}{origin}, on the {units} coefficients"
    if model.penalty_factor is None:
        return text
    factors, names = model.penalty_factor, model.feature_names
    own = np.flatnonzero(factors != 1)
    listed = _listed([names[j] for j in own], [f"{factors[j]:g}" for j in own[:_MAX_LISTED]])
    return f"{text}; factors: {listed}" if len(own) else text


def _bounds(model: Model) -> Iterator[tuple[str, str]]:
    if model.bounds is not None:
        bounded = _count(int(np.isfinite(model.bounds).any(axis=0).sum()), "feature")
        held = (model.params[:, None, :-1] == model.bounds).any(axis=1).sum()
        yield "Bounds", f"on {bounded}, with {_count(int(held), 'coefficient')} at a bound"


def _bound_marks(model: Model, target: int, places: Integers) -> Iterator[str]:
    """Say of some parameters which bound each is at."""
    assert model.bounds is not None
    lower, upper = np.pad(model.params[target, :-1] == model.bounds, ((0, 0), (0, 1)))
    words = "", "at lower bound", "at upper bound", "fixed by bounds"
    return (words[mark] for mark in (lower + 2 * upper)[places])


def _cross_validation(model: Model) -> Iterator[tuple[str, str]]:
    if (curve := model.validation_curve) is not None:
        score = f"{curve.loss[curve.chosen]:.6g} ± {curve.stderr[curve.chosen]:.2g}"
        tried = f"the least of {_count(len(curve.alphas), 'alpha')}"
        tried = "within a standard error of " * curve.within_stderr + tried
        tried += " if the targets shared one" * (curve.target_alphas is not None)
        yield "Held out", f"{curve.measure} {score} over {_count(curve.folds, 'fold')}, {tried}"


def _absorbed(model: Model) -> Iterator[tuple[str, str]]:
    if effects := model.design.effects:
        levels = [_count(len(effect.rows), "level") for effect in effects]
        yield "Absorbed", _listed([effect.column for effect in effects], levels)


def _rows(model: Model) -> str:
    quality, missing = model.quality, model.omissions.missing
    text = f"{model.rows_used:,} used{' with weights' if quality.weighted else ''}"
    text += ", by their counts" * quality.counted
    if model.singletons:
        text += f" ({_count(model.singletons, 'singleton')} among them)"
    if quality.held_out is not None:
        text += f", {quality.held_out.rows:,} held out"
    if model.omissions.excluded:
        text += f", {model.omissions.excluded:,} left out by where"
    if not model.rows_dropped:
        return text
    worst = sorted(missing, key=missing.__getitem__, reverse=True)
    causes = _listed(worst, [f"{missing[name]:,}" for name in worst])
    return f"{text}, {model.rows_dropped:,} dropped for a missing value: {causes}"


def _errors(model: Model) -> str:
    if (inference := model.inference) is None:
        return f"no standard errors, since {model.why_no_errors}"
    return f"{describe_errors(model)}; t with {_count(inference.df, 'degree')} of freedom"


def describe_errors(model: Model, noun: str = " standard errors") -> str:
    """Name the kind of errors, with its lags or its clusters."""
    inference = required_inference(model, "This")
    if inference.clusters:
        ways = (
            f"{count:,} clusters{' of ' * bool(column)}{_name(column)}"
            for column, count in inference.ways
            or [(model.options.get("cluster", ""), inference.clusters)]
        )
        return f"clustered{noun}, {' and '.join(ways)}"
    if inference.lags is not None:
        return f"Newey-West{noun}, {_count(inference.lags, 'lag')}"
    variant = {"robust": "HC3", "hc1": "HC1"}.get(inference.kind)
    if name_of(model.loss) == "quantile":
        variant = "kernel sandwich"
    return f"robust{noun} ({variant})" if variant else f"classical{noun}"


def _notes(model: Model, names: Sequence[str]) -> Iterator[str]:
    if left_out := model.omissions.columns:
        reasons = (f"{_name(column)} ({why})" for column, why in left_out.items())
        yield f"Columns left out: {', '.join(reasons)}."
    if baselines := model.design.baselines:
        yield f"Baselines: {', '.join(map(_name, baselines))}."
    no_errors = " They are not identified, so they get no errors." if model.inference else ""
    if model.collinear:
        yield (
            f"Collinear columns: {_listed([names[k] for k in model.collinear])}. The data cannot "
            f"tell their coefficients apart, and other values would fit as well.{no_errors}"
        )
    if model.constant:
        within = " beyond what the absorbed effects explain" * bool(model.design.effects)
        yield (
            f"Constant columns: {_listed([names[k] for k in model.constant])}. They never vary"
            f"{within}, so the data says nothing of their coefficients.{no_errors}"
        )
    if model.fit_intercept and not model.intercept_identified:
        yield "The intercept is not identified, as the columns can stand in for it."
    if inference := model.inference:
        if (inference.mse <= _EXACT * inference.total).any():
            yield "The fit is exact, so its standard errors and tests show only rounding."
        yield from inference.notes
    if model.stream is not None:
        yield from model.stream.notes()
    yield from model.omissions.notes[:_MAX_LISTED]
    if more := model.omissions.notes[_MAX_LISTED:]:
        yield f"There are {len(more):,} more such notes in the model's omissions."


def coefficient_section(
    model: Model, target: int, limit: int | None, preferred: Integers | None = None
) -> Section:
    """Return one target's table. Of more features than `limit`, it has the first `preferred`."""
    shown, footer = _shown_features(model, target, limit, preferred)
    order = table_order(model, shown)
    table = coefficient_table(model, target, order)
    coef = (NOT_IDENTIFIED if np.isnan(value) else f"{value:.6g}" for value in table["coef"])
    columns = [["", *map(_name, table["name"])], ["coef", *coef]]
    for key, (heading, write) in _FORMATS.items() if model.inference else ():
        columns.append([heading, *("-" if np.isnan(x) else write(x) for x in table[key])])
    if model.bounds is not None:
        columns.append(["bound", *_bound_marks(model, target, order)])
    rows = [list(row) for row in zip(*columns, strict=True)]
    footer += [*_overall(model, target), *_held_out(model, target)]
    return Section(_name(model.target_names[target]), rows, footer)


def _held_out(model: Model, target: int) -> Iterator[str]:
    if (scores := model.quality.held_out) is not None:
        yield f"On the held-out rows: {_scores(model, scores, target)}"


def _scores(model: Model, quality: Quality, target: int) -> str:
    """A quantile does not aim at the mean, so squared errors would misjudge it."""
    squared = f"R² {quality.r2[target]:.6g}, RMSE {quality.mse[target] ** 0.5:.6g}"
    if quality.loss is None:
        return squared
    name, loss = name_of(model.loss), quality.loss[target]
    own = f"Mean {NAMED_LOSSES[name].title} {loss:.6g}"
    return (
        f"{own}, twice the pinball loss {loss / 2:.6g}"
        if name == "quantile"
        else f"{own}, {squared}"
    )


def _overall(model: Model, target: int) -> Iterator[str]:
    inference = model.inference
    if inference is not None and inference.is_least_squares:
        yield _least_squares_scores(model, inference, target)
    else:
        yield _scores(model, model.quality, target)
    if (within := model.within) is not None:
        yield f"Within R² {within[target]:.6g}"
    if inference is None:
        return
    *test, tested, df = inference.f_test
    value, p = (np.ravel(figure)[target] for figure in test)
    name = "F test" if inference.wald is None else "Wald F test"
    if not np.isnan(value):
        yield f"{name}: {value:.6g} on {tested:,} and {df:,} degrees of freedom, p {format_p(p)}"
    elif tested and inference.total[target]:
        yield f"There is no {name}: these errors cannot test {tested:,} coefficients at once."


def _least_squares_scores(model: Model, inference: Inference, target: int) -> str:
    r2, rmse = model.quality.r2[target], model.quality.mse[target] ** 0.5
    figures = inference.r2, inference.adjusted_r2, inference.residual_sd
    uncentred, adjusted, noise = (np.ravel(figure)[target] for figure in figures)
    about_zero = f"; uncentred, as there is no constant, R² {uncentred:.6g}"
    return (
        f"R² {r2:.6g}{'' if inference.has_constant else about_zero}, adjusted R² {adjusted:.6g}, "
        f"RMSE {rmse:.6g}, residual standard error {noise:.6g}"
    )


def _shown_features(
    model: Model, target: int, limit: int | None, preferred: Integers | None
) -> tuple[Integers, list[str]]:
    """Choose the features to list, and account for the rest."""
    coef = model.params[target, :-1]
    used = np.flatnonzero(coef)
    has_zeros = np.any(model.alpha) and model.l1_ratio and len(used) < len(coef)
    footer = [f"{len(used):,} of {len(coef):,} coefficients are not zero."] if has_zeros else []
    order = model.design.main_effects_first
    if limit is None or len(coef) <= limit:
        return order, footer
    order = order if preferred is None else preferred
    shown = (order[coef[order] != 0] if has_zeros else order)[:limit]
    hidden = _count(len(coef) - len(shown), "more coefficient")
    return shown, [f"... and {hidden}; to_frame() and --json have them all.", *footer]
