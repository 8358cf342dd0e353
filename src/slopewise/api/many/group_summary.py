"""Describe the fits of many groups, in a length that does not grow with their number."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from slopewise.model.summary import Section, Summary, printable
from slopewise.solvers.stacked_fits import OK, STATUSES

if TYPE_CHECKING:
    from slopewise.api.many.group_fits import GroupFits

_MAX_FEATURES = 6


def summarise(fits: GroupFits, max_groups: int | None) -> Summary:
    """List the first groups with their first coefficients, and count those that are marked."""
    found, omissions, alpha = fits.estimates, fits.omissions, fits.options.get("alpha")
    counts = zip(np.bincount(found.status).tolist(), STATUSES, strict=False)
    dropped = f", {omissions.rows:,} left out for a missing value" if omissions.rows else ""
    dropped += f", {omissions.excluded:,} left out by where" if omissions.excluded else ""
    sizes = f"{found.rows.min():,} to {found.rows.max():,} in a group"
    facts = [
        ("Groups", ", ".join(f"{count:,} {status}" for count, status in counts if count)),
        ("Rows", f"{found.rows.sum():,} used{dropped}; {sizes}"),
        ("Penalty", f"ridge, alpha {alpha:.6g}" if alpha else "none"),
    ]
    keys, names = fits.keys()[:max_groups], fits.feature_names[:_MAX_FEATURES]
    header = [", ".join(fits.by), "rows", "R²", "intercept", *names, "status"]
    sections = []
    for target, params, r2 in zip(fits.target_names, found.params, found.r2, strict=True):
        rows = [header]
        for k, key in enumerate(keys):
            label = ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
            numbers = [f"{x:.5g}" for x in (params[-1, k], *params[: len(names), k])]
            figures = f"{found.rows[k]:,}", f"{r2[k]:.3f}"
            rows.append([label[:40], *figures, *numbers, STATUSES[found.status[k]]])
        sections.append(Section(printable(target), [list(map(printable, x)) for x in rows], []))

    notes = [f"Column {name!r} is left out, as {why}." for name, why in omissions.columns.items()]
    if (found.status != OK).any():
        notes.append(
            "In a group that is collinear or has too few rows, a column that never varies gets 0, "
            "and others that the rows cannot tell apart share their effect. Those have no errors."
        )
    if len(keys) < len(fits) or len(names) < fits.design.width:
        notes.append(
            f"This shows {len(keys):,} of {len(fits):,} groups and {len(names):,} of "
            f"{fits.design.width:,} features. to_frame() and --json give all, with their errors."
        )
    title = f"Linear models of {', '.join(fits.target_names)}, one for each {', '.join(fits.by)}"
    return Summary(
        printable(title), facts, sections, list(map(printable, [*notes, *omissions.notes]))
    )
