"""The options for standard errors."""

from typing import Annotated, Any, TypedDict

from slopewise.options import kinds
from slopewise.options.kinds import Option


class ErrorOptions(TypedDict, total=False):
    errors: Annotated[
        str | None,
        Option(
            "auto",
            *("auto", "classical", "robust", "clustered", None),
            help="Standard errors. 'auto' gives classical ones where they cost no extra pass; "
            "'robust' is HC3.",
        ),
    ]
    cluster: Annotated[
        Any,
        Option(
            None,
            kinds.COLUMN,
            kinds.ARRAY,
            None,
            help="The column, or the labels, to cluster the errors by.",
        ),
    ]
