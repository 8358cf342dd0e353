"""The options that say what becomes of a table's columns."""

from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from slopewise.options import kinds
from slopewise.options.kinds import Option


class ColumnOptions(TypedDict, total=False):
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
            help="Powers, interactions and logarithms to add, such as age^2, age:sex or "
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
            help="For a missing number: 'drop' the row (the default), fill in the 'mean' and add "
            "an indicator, or 'error'.",
        ),
    ]
