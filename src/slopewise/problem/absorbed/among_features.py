"""Absorb categories that are among the features, and give their effects back as coefficients."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.matrix.wrapping import dense_matrix
from slopewise.problem.absorbed.absorption import Absorption
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.source import MappedSource, Source

# An effect that moves this much along a direction that changes no prediction is not identified.
_MOVES = 1e-5


class AbsorbedFeatures(NamedTuple):
    """Some of a source's categories, as labels. Label 0 is the baseline, which has no feature.

    Attributes:
        levels: The features of each, by its kind of label.
        others: The positions of the features that remain.
        width: The number of all the features.
    """

    levels: Mapping[str, range]
    others: Integers
    width: int

    @classmethod
    def of(cls, categories: Sequence[range], width: int) -> AbsorbedFeatures:
        is_other = np.ones(width, bool)
        for levels in categories:
            is_other[levels.start : levels.stop] = False
        kinds = {f"features from {levels.start}": levels for levels in categories}
        return cls(kinds, np.flatnonzero(is_other), width)

    def split(self, source: Source) -> Source:
        """Turn the categories into labels. If no feature remains, a column of zeros stands in."""
        change, whole = partial(_split, self.levels), source.in_memory()
        if whole is not None:
            split: Source = MemorySource(change(whole))
        else:
            width = max(len(self.others), 1)
            split = MappedSource(source, change, width=width, cells=source.rows * width)
        split.names, split.indicators = None, ()
        split.numbering, split.passes = source.numbering, source.passes
        if source.names and len(self.others):
            split.names = [*(source.names[j] for j in self.others), *source.names[self.width :]]
        return split

    def spread(self, values: Numbers, fill: float = 0.0) -> Numbers:
        """Put values for the remaining features, along the last axis, among all the features."""
        wide = np.full((*values.shape[:-1], self.width), fill, values.dtype)
        wide[..., self.others] = values[..., : len(self.others)]
        return wide

    def params(self, params: Floats, effects: Mapping[str, Floats]) -> Floats:
        """Return the parameters of all the features, given those of the rest and the effects."""
        coef, intercept = self.spread(params[:, :-1]), params[:, -1].copy()
        for kind, levels in self.levels.items():
            coef[:, levels.start : levels.stop] = effects[kind][:, 1:] - effects[kind][:, :1]
            intercept += effects[kind][:, 0]
        return np.column_stack([coef, intercept])

    def unidentified(self, absorption: Absorption, null: Floats) -> Integers:
        """Return the levels, and any intercept, that move along a direction that no row shows.

        `null` holds such directions of the within columns as rows, in standard deviations.
        """
        mixture = np.random.default_rng(0).normal(size=len(null)) @ null
        direction = np.append(mixture, -mixture @ absorption.whole.mean[: len(mixture)])
        moved = np.abs(self.params(direction[None], absorption.null_effects(mixture))[0]) > _MOVES
        moved[self.others] = False
        return np.flatnonzero(moved)


def _split(categories: Mapping[str, range], block: Block) -> Block:
    features, labels = block.features, dict(block.labels)
    for kind, levels in sorted(categories.items(), key=lambda item: -item[1].start):
        features, groups = features.split_category(levels)
        labels[kind] = np.add(groups, 1, dtype=np.intp)
    if not features.shape[1]:
        features = dense_matrix(np.zeros((block.rows, 1)))
    return block._replace(features=features, labels=labels)
