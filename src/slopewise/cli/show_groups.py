"""How the commands print the fits of many groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slopewise.cli.terminal import say, say_json

if TYPE_CHECKING:
    from slopewise.api.many.group_fits import GroupFits


def print_groups(fits: GroupFits, as_json: bool) -> None:
    """Print the summary, or every group's figures as JSON."""
    if not as_json:
        say(fits.summary())
        return
    say_json(
        {
            "by": fits.by,
            "targets": fits.target_names,
            "rows_used": fits.rows.sum(),
            "rows_dropped": fits.omissions.rows,
            "rows_excluded": fits.omissions.excluded,
            "columns_left_out": fits.omissions.columns,
            "notes": fits.omissions.notes,
            "groups": fits.to_frame().to_dicts(),
        }
    )
