"""Dask arrays. One round counts their rows, checks them and gathers their moments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.thresholds import THRESHOLDS
from slopewise.inputs.dask_alignment import partitioned
from slopewise.io.arrays import as_matrix, as_targets, as_weights, weight_unit
from slopewise.io.beside import numbered_labels
from slopewise.sources.block import Block
from slopewise.sources.dask_partitions import Partitions
from slopewise.sources.dask_source import DistinctLabels, RemoteSource, block_sum
from slopewise.sources.moments import Stats
from slopewise.sources.statistics import checked

_LABELS = 3  # The place of the first kind of label among a partition's pieces.


def array_source(
    X: Any, y: Any, sample_weight: Any, labels: Mapping[str, Any] = {}
) -> tuple[RemoteSource, Stats]:
    """Check a Dask array and the columns beside it, and wrap them."""
    if not np.ndim(y):
        as_targets(y, 0)  # Says what is wrong with it.
    partitions = partitioned(X, {"y": y, "sample_weight": sample_weight, **labels})
    kinds = list(labels)
    counts, cells, moments, largest, distinct = _first_round(partitions, 1.0, kinds)
    unit = weight_unit(max(largest))
    if unit != 1:
        counts, cells, moments, _, distinct = _first_round(partitions, unit, kinds)
    numbering = distinct.numbering()
    for place, kind in enumerate(kinds, _LABELS):
        partitions = partitions.mapped(partial(_numbered, kind, numbering[kind]), place)
    shape = moments.width, moments.n_targets
    source = RemoteSource(partitions, partial(_blocks, unit, kinds), counts, shape, cells)
    source.numbering = numbering
    return source, checked(moments, source)


def _first_round(partitions: Partitions, unit: float, kinds: Sequence[str]) -> tuple[Any, ...]:
    counts, *rest = partitions.fold(partial(_summarise, unit, kinds))
    if not sum(counts):
        raise InputError("X has no rows, so there is nothing to fit.")
    return counts, *rest


def _summarise(
    unit: float, kinds: Sequence[str], number: int, X: Any, y: Any, weights: Any, *labels: Any
) -> Any:
    (block,) = _blocks(unit, (), X, y, weights)
    if not block.rows:
        return [0], 0, None, [], None
    features = block.features
    width, is_narrow = features.shape[1], features.shape[1] <= THRESHOLDS.narrow_width
    if not width:
        raise InputError("X has no columns, so there is nothing to fit.")
    moments = block_sum(Block.moments if is_narrow else Block.marginals, [block], 64 * width)
    largest = 1.0 if block.weights is None else float(block.weights.max())
    distinct = DistinctLabels(
        (kind, frozenset(numbered_labels(kind, given, block.rows)[1]))
        for kind, given in zip(kinds, labels, strict=True)
    )
    return [block.rows], features.cells, moments, [largest], distinct


def _blocks(
    unit: float, kinds: Sequence[str], X: Any, y: Any, weights: Any, *labels: Any
) -> list[Block]:
    weights = as_weights(weights, X.shape[0])
    if weights is not None and unit != 1:
        weights = weights.astype(np.float64) / unit
    usable = weights if weights is not None and weights.any() else None
    by_kind = dict(zip(kinds, labels, strict=True))
    return [Block(as_matrix(X, usable), as_targets(y, X.shape[0]), weights, labels=by_kind)]


def _numbered(kind: str, numbering: Any, given: Any) -> Any:
    codes, labels = numbered_labels(kind, given, len(given))
    return np.array([numbering[label] for label in labels], np.intp)[codes]
