"""The options that say what becomes of a table's columns."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

from slopewise.options import kinds
from slopewise.options.kinds import Kind, Option

_BASELINES = Kind(
    "a dict of columns and levels",
    lambda x: isinstance(x, Mapping | str | list | tuple),
    str,
    "COL=LEVEL",
    repeats=True,
)


class ColumnOptions(TypedDict, total=False):
    formula: Annotated[
        str | None,
        Option(
            None,
            kinds.TEXT,
            help="The target and the terms in R's notation, such as 'log(wage) ~ educ + female * "
            "married'. It replaces target, features and terms.",
        ),
    ]
    target: Annotated[Any, Option(None, kinds.LABELS, help="The column to predict, or several.")]
    features: Annotated[
        Any,
        Option(
            None,
            kinds.LABELS,
            help="The columns to predict from. By default all the others.",
            alias="--feature",
        ),
    ]
    drop: Annotated[Any, Option(None, kinds.LABELS, help="Columns to leave out.")]
    terms: Annotated[
        str | Sequence[str] | None,
        Option(
            None,
            kinds.TERMS,
            help="Powers, interactions and functions to add, such as age^2, age:sex or "
            "log(income).",
            alias="--term",
        ),
    ]
    categorical: Annotated[
        Any,
        Option(
            None,
            kinds.LABELS,
            help="Columns to treat as categories, even if numeric or mostly distinct.",
        ),
    ]
    absorb: Annotated[
        Any,
        Option(
            None,
            kinds.LABELS,
            help="Categories to fit as fixed effects, which are not listed among the coefficients.",
        ),
    ]
    baseline: Annotated[
        Mapping[Any, Any] | str | Sequence[str] | None,
        Option(None, _BASELINES, help="For a category, the level that has no coefficient."),
    ]
    where: Annotated[
        str | None,
        Option(
            None,
            kinds.TEXT,
            help="An SQL condition that picks the rows to learn from, such as 'age > 30'.",
        ),
    ]
    weights: Annotated[
        Any, Option(None, kinds.LABEL, help="The column of relative weights for the rows.")
    ]
    missing: Annotated[
        str | None,
        Option(
            None,
            "drop",
            "mean",
            "error",
            "complete",
            help="For a missing number: 'drop' the row (the default), fill in the 'mean' and add "
            "an indicator, or 'error'. 'complete' also drops a row that lacks a category.",
        ),
    ]
