"""The options that say how to read a file."""

from collections.abc import Collection
from typing import Annotated, Any, TypedDict

from slopewise.options import kinds
from slopewise.options.kinds import Option


class ReadingOptions(TypedDict, total=False):
    encoding: Annotated[
        str | None,
        Option(None, kinds.TEXT, help="The text's encoding, such as cp1252. By default UTF-8."),
    ]
    separator: Annotated[
        str | None,
        Option(
            None,
            kinds.TEXT,
            help="What stands between fields: one character, 'tab', 'spaces' for any run of "
            "them, or 'gaps' for two or more.",
            alias="--sep",
        ),
    ]
    header: Annotated[
        int | None,
        Option(
            None, kinds.whole(0), help="The line that holds the column names, or 0 if none does."
        ),
    ]
    decimal: Annotated[str | None, Option(None, ".", ",", help="The decimal mark: '.' or ','.")]
    date_order: Annotated[
        str | None, Option(None, "dmy", "mdy", help="How to read 03/04/2021: 'dmy' or 'mdy'.")
    ]
    na_values: Annotated[
        Any, Option(None, kinds.TEXTS, help="A further spelling of a missing value.")
    ]
    default_na: Annotated[
        bool | None,
        Option(None, kinds.FLAG, help="Whether NA, NULL and the like are missing. By default yes."),
    ]
    units: Annotated[
        str | Collection[str] | None,
        Option(None, kinds.TEXTS, help="A unit to take off numbers, such as kg."),
    ]
    skip_bad_rows: Annotated[
        bool | None,
        Option(None, kinds.FLAG, help="Leave out rows with too many or too few fields."),
    ]
    skip_footer: Annotated[
        int | None,
        Option(None, kinds.whole(0), help="The lines to leave out at the end, such as totals."),
    ]
    sheet: Annotated[
        str | None,
        Option(None, kinds.TEXT, help="The Excel sheet's name. By default the first with a table."),
    ]
