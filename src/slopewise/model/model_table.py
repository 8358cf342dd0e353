"""Several models side by side, as a paper prints them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.core.errors import InputError, did_you_mean
from slopewise.io.forking import require_polars_threads
from slopewise.model import display
from slopewise.model.coefficients import coefficient_table, features_by_column, table_order
from slopewise.model.model import Model
from slopewise.model.summary import NOT_IDENTIFIED, describe_errors, describe_loss, printable

_STAR_LEVELS = (0.1, 0.05, 0.01)
_ERRORS_NOTE = "Standard errors are in parentheses."
_STARS_NOTE = "* p < 0.1, ** p < 0.05, *** p < 0.01"
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "²": "$^2$"}
)
_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]|~$]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_ESTIMATE = re.compile(r"(-?)([\d.,]+(?:e[-+]\d+)?)(\**)")

Row = list[str]


@dataclass(frozen=True, repr=False)
class ModelTable:
    """The cells of `table`, as plain text. Each row starts with its label.

    Attributes:
        header: The name of each model.
        coefficients: A row for each coefficient, and below it one for any standard errors.
        facts: Rows about the fits.
        note: What the parentheses and stars mean.
    """

    header: Row
    coefficients: list[Row]
    facts: list[Row]
    note: str

    def __repr__(self) -> str:
        header, *lines = display.aligned([self.header, *self.coefficients, *self.facts])
        rule, count = "-" * max(map(len, [header, *lines])), len(self.coefficients)
        body = [header, rule, *lines[:count], rule, *lines[count:], self.note]
        return "\n".join(body).rstrip()

    def _repr_html_(self) -> str:
        rows = [self.header, *self.coefficients, *self.facts]
        return display.html_fragment([display.html_table(rows), display.html_paragraph(self.note)])

    def to_markdown(self) -> str:
        """Return a table in GitHub's Markdown."""
        rule = [":--"] + ["--:"] * (len(self.header) - 1)
        header, *body = (
            list(map(_markdown, row)) for row in [self.header, *self.coefficients, *self.facts]
        )
        lines = [f"| {' | '.join(row)} |" for row in [header, rule, *body]]
        return "\n".join([*lines, "", _markdown(self.note)]).rstrip() + "\n"

    def to_latex(self) -> str:
        """Return a `tabular` environment, which needs no package."""
        lines = [rf"\begin{{tabular}}{{l{'c' * (len(self.header) - 1)}}}", r"\hline"]
        for rows in ([self.header], self.coefficients, self.facts):
            write = _latex_estimate if rows is self.coefficients else _latex
            for label, *cells in rows:
                # The line break before it would take a leading bracket or star for its own.
                guard = "{}" if label.lstrip().startswith(("[", "*")) else ""
                lines.append(" & ".join([guard + _latex(label), *map(write, cells)]) + r" \\")
            lines.append(r"\hline")
        if self.note:
            lines.append(rf"\multicolumn{{{len(self.header)}}}{{l}}{{{_latex(self.note)}}} \\")
        return "\n".join([*lines, r"\end{tabular}", ""])

    def to_frame(self) -> Any:
        """Return the cells as a Polars frame of text: `name`, and a column for each model."""
        import polars as pl

        from slopewise.io.frames import distinct_names

        require_polars_threads()
        names = distinct_names(["name", *self.header[1:]])
        return pl.DataFrame([*self.coefficients, *self.facts], names, orient="row")


def table(
    models: Sequence[Model] | Mapping[str, Model],
    *,
    keep: str | Sequence[str] | None = None,
    digits: int = 4,
    stars: bool = True,
) -> ModelTable:
    """Set models side by side, with their standard errors and the figures of their fits.

    Args:
        models: A list, or a dict that names them. One with several targets has a column for each.
        keep: The coefficients or columns to show, in order. By default all.
        digits: The significant digits of each number.
        stars: Whether to mark p values below 0.1, 0.05 and 0.01.

    Examples:
        >>> import slopewise as sw
        >>> model = sw.fit([1, 2, 3, 4], [3, 5, 6, 9])
        >>> table([model], keep="x0").coefficients
        [['x0', '1.900**'], ['', '(0.2646)']]
    """
    if type(digits) is not int or not 1 <= digits <= 17:
        raise InputError(f"digits must be a whole number from 1 to 17, not {digits!r:.60}.")
    named = _named(models)
    fits = [(name, model, k) for name, model in named for k in range(len(model.params))]
    estimates = [_estimates(model, target, digits, stars) for _, model, target in fits]
    names = list(dict.fromkeys(name for column in estimates for name in column))
    coefficients = []
    for name in names if keep is None else _kept(keep, names, [model for _, model in named]):
        values, errors = zip(*(column.get(name, ("", "")) for column in estimates), strict=True)
        coefficients += [[printable(name), *values]] + [["", *errors]] * any(errors)
    absorbed = list(dict.fromkeys(x.column for _, model in named for x in model.design.effects))
    columns = [_facts(model, target, digits, absorbed) for _, model, target in fits]
    facts = [
        [printable(label), *(printable(column[label]) for column in columns)]
        for label in columns[0]
    ]
    has_errors = any(model.inference for _, model in named)
    return ModelTable(
        ["", *(printable(name) for name, _, _ in fits)],
        coefficients,
        [row for row in facts if any(row[1:])],
        f"{_ERRORS_NOTE} {_STARS_NOTE * stars}".strip() if has_errors else "",
    )


def _named(models: Any) -> list[tuple[str, Model]]:
    models = [models] if isinstance(models, Model) else models
    if isinstance(models, list | tuple):
        models = {f"({number})": model for number, model in enumerate(models, 1)}
    is_mapping = isinstance(models, Mapping) and len(models) > 0
    if not (is_mapping and all(isinstance(model, Model) for model in models.values())):
        raise InputError("table takes a list or a dict of fitted models.")
    return [(str(name), model) for name, model in models.items()]


def _kept(keep: str | Sequence[str], names: list[str], models: list[Model]) -> list[str]:
    found: dict[str, None] = {}
    for wanted in [keep] if isinstance(keep, str) else keep:
        matches = [wanted] if wanted in names else []
        for model in models:
            features = features_by_column(model.design).get(wanted, [])
            matches += [model.feature_names[position] for position in features]
        if not matches:
            hint = did_you_mean(wanted, names)
            raise InputError(f"No model has a coefficient or column {wanted!r:.60}.{hint}")
        found |= dict.fromkeys(matches)
    return list(found)


def _estimates(model: Model, target: int, digits: int, stars: bool) -> dict[str, tuple[str, str]]:
    """Return the two cells of each coefficient: itself, and its standard error."""
    columns = coefficient_table(model, target, table_order(model))
    cells = {}
    figures = (columns[key] for key in ("name", "coef", "stderr", "p"))
    for name, coef, stderr, p in zip(*figures, strict=True):
        marks = "*" * sum(bool(stars and p < level) for level in _STAR_LEVELS)
        error = "" if np.isnan(stderr) else f"({_number(stderr, digits)})"
        cells[name] = _number(coef, digits) + marks or NOT_IDENTIFIED, error
    return cells


def _facts(model: Model, target: int, digits: int, absorbed: list[str]) -> dict[str, str]:
    """Return what is said of a fit. A row that is empty for every model is left out."""
    own = {effect.column for effect in model.design.effects}
    inference, loss = model.inference, describe_loss(model)
    adjusted = np.ravel(inference.adjusted_r2)[target] if inference else np.nan
    is_quantile = "quantile" in model.loss._fields
    alpha = np.broadcast_to(model.alpha, len(model.params))[target]
    return {
        "Target": model.target_names[target],
        **{f"{name} effects": "yes" if name in own else "no" for name in absorbed},
        "Loss": loss if model.loss._fields else "",
        "Penalty": f"alpha {alpha:.{digits}g}" if alpha else "",
        "Rows": f"{model.rows_used:,}",
        "R²": "" if is_quantile else _number(model.quality.r2[target], digits),
        "Adjusted R²": _number(adjusted, digits),
        "Within R²": _number(np.ravel(model.within_r2)[target], digits),
        "Errors": describe_errors(model, noun="") if inference else "",
    }


def _number(value: float, digits: int) -> str:
    if np.isnan(value):
        return ""
    is_whole = 10 ** (digits - 1) - 0.05 <= abs(value) < 1e9
    return f"{value:.0f}" if is_whole else f"{value:#.{digits}g}".replace(".e", "e")


def _markdown(text: str) -> str:
    return _MARKDOWN_MARKS.sub(r"\\\g<0>", text).translate(_ENTITIES)


def _latex(text: str) -> str:
    return text.translate(_LATEX)


def _latex_estimate(text: str) -> str:
    """Set a minus sign and stars as mathematics."""
    if not (match := _ESTIMATE.fullmatch(text)):
        return _latex(text)
    sign, number, stars = match.groups()
    return f"{'$-$' * bool(sign)}{number}{f'$^{{{stars}}}$' * bool(stars)}"
