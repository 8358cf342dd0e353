"""Number the distinct values of a column, without sorting or hashing those that lie close."""

from __future__ import annotations

import numpy as np

from slopewise.core.numeric import Integers, Numbers


def factorize(values: Numbers, by_appearance: bool = False) -> tuple[Integers, Numbers]:
    """Return each value's place among the distinct ones, and those: sorted, or as they appear."""
    rows = len(values)
    is_whole = rows > 0 and values.dtype.kind in "iu" and np.can_cast(values.dtype, np.intp)
    if is_whole and (span := int(values.max()) - (least := int(values.min()))) < 4 * rows:
        codes = np.subtract(values, least, dtype=np.intp) if least else values
        candidates = (np.arange(span + 1) + least).astype(values.dtype)
    else:
        candidates, codes = np.unique(values, return_inverse=True)
        if not by_appearance:
            return codes, candidates
    first = np.full(len(candidates), rows, np.min_scalar_type(rows))
    np.minimum.at(first, codes, np.arange(rows, dtype=first.dtype))
    present = np.flatnonzero(first < rows)
    if by_appearance:
        present = present[np.argsort(first[present])]
    places = np.zeros(len(candidates), np.intp)
    places[present] = np.arange(len(present))
    return places.take(codes), candidates[present]
