"""Labels sort the rows into sets without being features: clusters, groups, folds and times.

Each kind is known by the option that gives it. Whatever the labels hold, a block carries them
as numbers from zero, in `Block.labels`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.io.input_kinds import is_dask, is_series
from slopewise.options import Options

CLUSTER, GROUPS, FOLD, TIME = "cluster", "groups", "cv", "time"
# A list of more items than this holds the labels of the rows, not ways of clustering them.
MAX_WAYS = 6


def given_labels(options: Options) -> dict[str, Any]:
    """Return the name of a column, or a label for each row, for each kind that was given."""
    if not options.given:
        return {}
    folds = _checked_folds(options.cv) if is_fold_numbers(options.cv) else None
    given = cluster_ways(options.cluster) | {
        GROUPS: options.groups,
        FOLD: folds,
        TIME: options.time,
    }
    return {kind: labels for kind, labels in given.items() if labels is not None}


def described(kind: str) -> str:
    """Say in a word what labels of a kind are: "clusters" for "cluster 2", "groups" for "by[0]"."""
    option = re.split(r"\W", kind)[0]
    return {CLUSTER: "clusters", FOLD: "folds", TIME: "times"}.get(option, "groups")


def absorbed_kind(column: str) -> str:
    """Return the kind of label under which blocks carry the levels of an absorbed column."""
    return f"absorb {column}"


def cluster_ways(cluster: Any) -> dict[str, Any]:
    """Return the column's name or the labels of each way of clustering, by its kind of label."""
    ways = [] if cluster is None else [cluster]
    if isinstance(cluster, list | tuple) and 0 < len(cluster) <= MAX_WAYS:
        if all(isinstance(item, str) for item in cluster):
            is_repeated = len(set(cluster)) < len(cluster) > 3  # Then they label a few rows.
            ways = ways if is_repeated else list(dict.fromkeys(cluster))
        elif all(isinstance(item, str) or np.shape(item)[:1] not in ((), (1,)) for item in cluster):
            ways = list(cluster)
    elif len(getattr(cluster, "shape", ())) == 2 and 1 < cluster.shape[1] <= MAX_WAYS:
        names = getattr(cluster, "columns", None)
        ways = list(cluster.T) if names is None else [cluster[name] for name in names]
    return {f"{CLUSTER} {k + 1}" if k else CLUSTER: way for k, way in enumerate(ways)}


def for_an_array(options: Options, rows: int) -> Options:
    """An array has no columns to name, so a word for each of its rows is that row's cluster."""
    cluster = options.cluster
    if (
        isinstance(cluster, list | tuple)
        and len(cluster) == rows
        and all(map(np.isscalar, cluster))
    ):
        return options.changed(cluster=np.array(cluster, object)) if rows <= MAX_WAYS else options
    return options


def with_counts(
    counts: Any, sample_weight: Any, table: Mapping[str, Any]
) -> tuple[Any, Mapping[str, Any]]:
    """Return `sample_weight` and the options for a table, with any counts as the weights."""
    if counts is None:
        return sample_weight, table
    if sample_weight is not None or table.get("weights") is not None:
        raise InputError("Both counts and weights were given. Pass one of them.")
    return (None, {**table, "weights": counts}) if isinstance(counts, str) else (counts, table)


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
