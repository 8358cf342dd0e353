"""Labels sort the rows into sets without being features: clusters, groups and folds.

Each kind is known by the option that gives it. Whatever the labels hold, a block carries them
as numbers from zero, in `Block.labels`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.io.input_kinds import is_dask, is_series
from slopewise.options import Options

CLUSTER, GROUPS, FOLD = "cluster", "groups", "cv"


def given_labels(options: Options) -> dict[str, Any]:
    """Return the name of a column, or a label for each row, for each kind that was given."""
    folds = _checked_folds(options.cv) if is_fold_numbers(options.cv) else None
    given = {CLUSTER: options.cluster, GROUPS: options.groups, FOLD: folds}
    return {kind: labels for kind, labels in given.items() if labels is not None}


def is_fold_numbers(cv: Any) -> bool:
    """Tell a fold number for each row from a count, a splitter or pairs of rows."""
    if isinstance(cv, Sequence):
        return not isinstance(cv, str) and len(cv) > 0 and np.isscalar(cv[0])
    return is_series(cv) or (getattr(cv, "ndim", 0) == 1 and (is_dask(cv) or cv.dtype != object))


def _checked_folds(cv: Any) -> Any:
    if is_dask(cv):
        return cv
    numbers = np.asarray(cv, object if isinstance(cv, Sequence) and None in cv else None)
    if numbers.dtype.kind not in "fiub" or not ((numbers >= 0) & (numbers % 1 == 0)).all():
        raise InputError(
            "The fold numbers in cv must be whole numbers from 0. Pass other labels as groups, "
            "and to keep some rows in every fit use scikit-learn's PredefinedSplit."
        )
    return numbers
