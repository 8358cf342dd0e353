"""All that the choice of a plan knows of the data: its sizes, and what they cost."""

from __future__ import annotations

from typing import NamedTuple

from slopewise.core.thresholds import THRESHOLDS
from slopewise.sources.moments import Moments, Stats
from slopewise.sources.source import Source


class Shape(NamedTuple):
    """The sizes of some rows, and how they can be read.

    Attributes:
        rows: Their number.
        width: The number of features.
        cells: The number of stored values, which is what a pass costs.
        is_in_memory: Whether they can be had as one block.
        has_moments: Whether their Gram matrix is known already.
        levels: The features that mark the levels of the largest category.
        idle_rows: How many of the rows have no weight.
        has_random_access: Whether a kernel can read single rows in any order.
        targets: The number of targets.
    """

    rows: int
    width: int
    cells: int
    is_in_memory: bool = True
    has_moments: bool = False
    levels: range = range(0)
    idle_rows: int = 0
    has_random_access: bool = False
    targets: int = 1

    @classmethod
    def of(cls, source: Source, stats: Stats | None) -> Shape:
        levels = max(source.indicators, key=len) if source.indicators else range(0)
        sizes, idle = (
            (source.rows, source.width, source.cells),
            source.rows - (stats or source).rows,
        )
        access = source.is_in_memory, isinstance(stats, Moments)
        return cls(*sizes, *access, levels, idle, targets=source.n_targets)

    @property
    def is_dense(self) -> bool:
        return self.cells == self.rows * self.width

    @property
    def is_mostly_zeros(self) -> bool:
        return 4 * self.cells <= self.rows * self.width

    @property
    def has_few_rows(self) -> bool:
        """Whether the rows' Gram matrix is the smaller one, and can be had."""
        is_smaller = self.width > self.rows and self.width > THRESHOLDS.min_row_side_width
        return is_smaller and self.is_in_memory and not self.has_moments

    @property
    def is_narrow(self) -> bool:
        """Whether the columns' Gram matrix costs no more than a few passes."""
        if self.has_few_rows:
            return False
        is_at_hand = self.has_moments or self.width <= THRESHOLDS.narrow_width
        if is_at_hand or self.factoring_work < THRESHOLDS.little_work:
            return True
        few_passes = THRESHOLDS.width_per_target * self.targets * self.cells
        return self.can_factor and self.factoring_work < few_passes

    @property
    def has_many_targets(self) -> bool:
        """Whether the targets' products with each other would be most of the Gram matrix."""
        is_many = self.targets > max(THRESHOLDS.narrow_width, self.width)
        return is_many and not self.has_moments and self.is_narrow

    @property
    def factoring_work(self) -> float:
        """The multiplications in forming and inverting the smaller Gram matrix."""
        side = self.rows if self.has_few_rows else self.width
        if self.is_dense:
            return self.cells * side + side**3
        other_side = self.rows + self.width - side
        return THRESHOLDS.sparse_read * self.cells**2 / other_side / 2 + side**3

    def passes_for_factoring(self, read: int) -> int:
        """Count the passes that cost as much as factoring, if a value takes `read` work."""
        return int(self.factoring_work / (read * (self.cells + 8 * self.width)))

    @property
    def can_factor(self) -> bool:
        return (self.rows if self.has_few_rows else self.width) <= THRESHOLDS.max_factor_width

    @property
    def should_absorb(self) -> bool:
        """Whether absorbing the largest category is affordable and worthwhile."""
        others = self.width - len(self.levels)
        if 3 * len(self.levels) < self.width or others >= self.rows or self.is_narrow:
            return False
        return others * self.width <= THRESHOLDS.max_factor_width**2

    @property
    def working_rows(self) -> int:
        """How many rows to hold at once: enough to settle every coefficient, and few to copy."""
        beside_gram = 0 if self.is_dense else self.width**2 // 20
        return max(4000, 20 * self.width, min(self.rows // 100, 50_000), beside_gram)

    @property
    def suits_path_on_moments(self) -> bool:
        """Whether a whole path of squared-loss fits is cheapest on the Gram matrix."""
        if self.width <= THRESHOLDS.narrow_width or self.is_narrow:
            return True
        widest = THRESHOLDS.max_eigen_width / (2 - self.is_dense)
        return not self.has_few_rows and self.width <= widest
