"""Find the categories that are nested in clusters: each of their levels lies within one.

The residuals of such a level add up to zero in its cluster, at no cost to the clusters' scores.
Counting its coefficient in k would inflate the variances, by a factor of two in a panel of two
periods.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.inference.covariance import Whitening
from slopewise.inference.group_sums import labels_of
from slopewise.sources.block import Block

_GLANCE = 512
_NO_ROWS = np.iinfo(np.int64).max


class Nested(NamedTuple):
    """Marks the `features` of nested categories, and says if one of those has no baseline."""

    features: Numbers
    spans_constant: bool


@dataclass(frozen=True)
class LabelRanges:
    """In each way, the least and greatest cluster of each feature's rows, then each baseline's.

    Two of these add up to one for the rows of both.
    """

    least: Integers
    greatest: Integers

    @classmethod
    def of(cls, block: Block, ways: Sequence[str], categories: Sequence[range]) -> LabelRanges:
        width = block.features.shape[1]
        shape = len(ways), width + len(categories) if categories else 0
        least, greatest = np.full(shape, _NO_ROWS), np.full(shape, -1)
        ranges = cls(least, greatest)
        for baseline, levels in enumerate(categories, width):
            # A few rows are enough to rule most categories out.
            for part in (block.take(slice(_GLANCE)), block.take(slice(_GLANCE, None))):
                if part.rows and ranges._is_nested(levels, baseline):
                    groups = part.features.split_category(levels)[1]
                    places = np.where(groups < 0, baseline, groups + levels.start)
                    for way, labels in enumerate(labels_of(part, ways)):
                        np.minimum.at(least[way], places, labels)
                        np.maximum.at(greatest[way], places, labels)
        return ranges

    def _is_nested(self, levels: range, baseline: int) -> bool:
        places = np.append(np.arange(levels.start, levels.stop), baseline)
        return bool((self.greatest[:, places] <= self.least[:, places]).all(axis=1).any())

    def __add__(self, other: LabelRanges) -> LabelRanges:
        least = np.minimum(self.least, other.least)
        return LabelRanges(least, np.maximum(self.greatest, other.greatest))

    def nested(self, categories: Sequence[range], width: int) -> Nested:
        features, spans_constant = np.zeros(width, bool), False
        for baseline, levels in enumerate(categories, width):
            if self._is_nested(levels, baseline):
                features[levels] = self.greatest[0, levels] >= 0
                spans_constant |= bool(self.greatest[0, baseline] < 0)
        return Nested(features, spans_constant)


def nested_rank(nested: Nested, whitening: Whitening, null: Floats | None) -> int:
    """Return the rank of the nested features, less that of a constant."""
    rank = int(nested.features.sum())
    if rank and null is not None:
        # The directions in which only nested features move are those by which they fall short.
        directions = np.linalg.qr((null / np.abs(null).max(axis=1, keepdims=True)).T)[0]
        moved = np.linalg.svd(directions[~nested.features], compute_uv=False)
        rank -= len(null) - int(np.count_nonzero(moved > 1e-8))
    return rank - (nested.spans_constant and not whitening.has_intercept)
