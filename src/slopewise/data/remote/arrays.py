"""Dask arrays. One round counts their rows, checks them and gathers their moments."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from slopewise.data.arrays import as_matrix, as_targets, as_weights, weight_unit
from slopewise.data.block import Block
from slopewise.data.remote import is_dask, is_dask_frame
from slopewise.data.remote.alignment import partitioned
from slopewise.data.remote.partitions import Partitions
from slopewise.data.remote.source import ClusterLabels, RemoteSource, block_sum
from slopewise.data.source import NARROW_WIDTH
from slopewise.data.tables import target_names
from slopewise.data.tables.beside import numbered_clusters
from slopewise.errors import InputError

_CLUSTERS = 3  # The place of the clusters among a partition's pieces.


def array_source(X: Any, y: Any, sample_weight: Any, cluster: Any = None) -> RemoteSource:
    """Check a Dask array and the columns beside it, and wrap them."""
    if not np.ndim(y):
        as_targets(y, 0)  # Says what is wrong with it.
    partitions = partitioned(X, {"y": y, "sample_weight": sample_weight, "cluster": cluster})
    counts, cells, moments, largest, labels = _first_round(partitions, 1.0)
    unit = weight_unit(max(largest))
    if unit != 1:
        counts, cells, moments, _, labels = _first_round(partitions, unit)
    if cluster is not None:
        partitions = partitions.mapped(partial(_numbered, labels.numbering()), _CLUSTERS)
    shape = moments.width, moments.n_targets
    source = RemoteSource(partitions, partial(_blocks, unit), counts, shape, cells)
    source.remember(moments)
    return source


def names_beside(y: Any) -> tuple[str, ...]:
    """Return the names that the targets bring along."""
    return target_names(sample_of(y))


def sample_of(values: Any) -> Any:
    """Stand in for a Dask collection by one of its kind with no rows."""
    if is_dask_frame(values):
        return values._meta
    return np.empty((0, *values.shape[1:])) if is_dask(values) else values


def _first_round(partitions: Partitions, unit: float) -> tuple[Any, ...]:
    counts, *rest = partitions.fold(partial(_summarise, unit))
    if not sum(counts):
        raise InputError("X has no rows, so there is nothing to fit.")
    return counts, *rest


def _summarise(unit: float, number: int, X: Any, y: Any, weights: Any, cluster: Any) -> Any:
    (block,) = _blocks(unit, X, y, weights, None)
    if not block.rows:
        return [0], 0, None, [], None
    features = block.features
    width, is_narrow = features.shape[1], features.shape[1] <= NARROW_WIDTH
    if not width:
        raise InputError("X has no columns, so there is nothing to fit.")
    moments = block_sum(Block.moments if is_narrow else Block.marginals, [block], 64 * width)
    largest = 1.0 if block.weights is None else float(block.weights.max())
    labels = None if cluster is None else ClusterLabels(numbered_clusters(cluster, block.rows)[1])
    return [block.rows], features.cells, moments, [largest], labels


def _blocks(unit: float, X: Any, y: Any, weights: Any, clusters: Any) -> list[Block]:
    weights = as_weights(weights, X.shape[0])
    if weights is not None and unit != 1:
        weights = weights.astype(np.float64) / unit
    usable = weights if weights is not None and weights.any() else None
    return [Block(as_matrix(X, usable), as_targets(y, X.shape[0]), weights, clusters=clusters)]


def _numbered(numbering: Any, cluster: Any) -> Any:
    codes, labels = numbered_clusters(cluster, len(cluster))
    return np.array([numbering[label] for label in labels], np.intp)[codes]
