"""The options for held-out rows."""

from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from slopewise.options import kinds
from slopewise.options.kinds import Option


class ValidationOptions(TypedDict, total=False):
    cv: Annotated[
        Any,
        Option(
            5,
            kinds.whole(2),
            kinds.SPLITTER,
            "loo",
            help="The folds for alpha='cv': how many, a splitter, or a fold number for each row. "
            "'loo' is exact leave-one-out, for ridge.",
        ),
    ]
    alpha_per_target: Annotated[
        bool, Option(False, kinds.FLAG, help="With alpha='cv', each target chooses its own alpha.")
    ]
    groups: Annotated[
        Any,
        Option(
            None,
            kinds.COLUMN,
            kinds.ARRAY,
            None,
            help="The column, or the labels, whose rows stay together in folds and in a "
            "validation share. By default the cluster.",
        ),
    ]
    validation: Annotated[
        float | Sequence[Any] | None,
        Option(
            None,
            kinds.FRACTION,
            kinds.PAIR,
            None,
            help="Stop early on (X, y), or on this share of the rows.",
        ),
    ]
    patience: Annotated[
        int | None,
        Option(
            None,
            kinds.whole(1),
            None,
            help="Epochs to wait for a better validation loss before stopping. By default 10.",
        ),
    ]
