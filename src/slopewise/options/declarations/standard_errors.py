"""The options for standard errors."""

from typing import Annotated, Any, TypedDict

from slopewise.options import kinds
from slopewise.options.kinds import Option

_COLUMNS = kinds.COLUMN._replace(description="a column name, a list of them", repeats=True)


class ErrorOptions(TypedDict, total=False):
    errors: Annotated[
        str | None,
        Option(
            "auto",
            *("auto", "classical", "robust", "hc1", "hac", "clustered", None),
            help="Standard errors. 'auto' gives classical ones where they cost no extra pass; "
            "'robust' is HC3, 'hc1' is Stata's robust, and 'hac' is Newey and West's.",
        ),
    ]
    cluster: Annotated[
        Any,
        Option(
            None,
            _COLUMNS,
            kinds.ARRAY,
            None,
            help="The column, or the labels, to cluster the errors by. Several cluster them in "
            "several ways.",
        ),
    ]
    lags: Annotated[
        int | None,
        Option(
            None,
            kinds.whole(0),
            None,
            help="For errors='hac', how many periods apart the noise may be correlated. By "
            "default 4 (periods / 100)^(2/9), rounded down.",
        ),
    ]
    time: Annotated[
        Any,
        Option(
            None,
            kinds.COLUMN,
            kinds.ARRAY,
            None,
            help="For errors='hac', the column, or the numbers or dates, that put the rows in "
            "order.",
        ),
    ]
    counts: Annotated[
        Any,
        Option(
            None,
            kinds.COLUMN,
            kinds.ARRAY,
            None,
            help="The column, or the whole numbers, that say how often each row occurred.",
        ),
    ]
