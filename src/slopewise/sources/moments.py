"""Weighted means and covariances that can be gathered block by block and merged."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from slopewise.core.numeric import Floats, Integers


@dataclass(frozen=True, eq=False)
class _Centred:
    """Means, and sums of products about them, of the features followed by the targets.

    Attributes:
        rows: The number of rows with positive weight.
        weight: Their total weight.
        shift: A typical value of each column.
        offset: The mean less `shift`. Kept apart, the two hold more digits than their sum.
        products: Weighted sums of products of the centred columns.
        n_targets: How many of the columns, at the end, are targets.
    """

    rows: int
    weight: float
    shift: Floats
    offset: Floats
    products: Floats
    n_targets: int

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.shift) - self.n_targets

    @property
    def mean(self) -> Floats:
        return self.shift + self.offset

    @property
    def squares(self) -> Floats:
        """Each column's weighted sum of squares about its mean."""
        raise NotImplementedError

    @property
    def variance(self) -> Floats:
        return np.maximum(self.squares, 0) / self.weight

    def _pairs(self, values: Floats) -> Floats:
        """Multiply `values` by itself, for the pairs of columns that `products` keeps."""
        raise NotImplementedError

    def products_about(self, mean_less_origin: Floats) -> Floats:
        """Return `products` with the columns measured from another origin than their mean."""
        return self.products + self.weight * self._pairs(mean_less_origin)

    def of_targets(self, targets: Integers) -> Self:
        raise NotImplementedError

    def of_target(self, target: int) -> Self:
        """Keep every feature, and one target."""
        return self.of_targets(np.array([target]))

    def __add__(self, other: Self) -> Self:
        """Merge two sets of rows by Chan's update, which never subtracts large sums."""
        if not (self.weight and other.weight):
            kept, empty = (self, other) if self.weight else (other, self)
            return kept if np.isfinite(empty.products).all() else empty
        weight = self.weight + other.weight
        share = other.weight / weight
        distance = (other.shift - self.shift) + (other.offset - self.offset)
        products = self._pairs(distance * np.sqrt(self.weight * share))
        products += self.products
        products += other.products
        offset = self.offset + share * distance
        return replace(
            self, rows=self.rows + other.rows, weight=weight, offset=offset, products=products
        )


class Moments(_Centred):
    """All that a squared loss needs of the rows: `products` is the whole centred Gram matrix."""

    @classmethod
    def from_gram(cls, gram: Floats, shift: Floats, rows: int, n_targets: int) -> Moments:
        """Centre the result of `Matrix.gram`."""
        weight = float(gram[-1, -1])
        offset = gram[-1, :-1] / (weight or 1)
        products = np.multiply.outer(offset, -gram[-1, :-1])
        products += gram[:-1, :-1]
        return cls(rows, weight, shift, offset, products, n_targets)

    def _pairs(self, values: Floats) -> Floats:
        return np.multiply.outer(values, values)

    @property
    def squares(self) -> Floats:
        return self.products.diagonal()

    def of_targets(self, targets: Integers) -> Moments:
        """Keep every feature, and some targets."""
        kept = np.append(np.arange(self.width), self.width + targets)
        products = self.products[np.ix_(kept, kept)]
        return Moments(
            self.rows, self.weight, self.shift[kept], self.offset[kept], products, len(targets)
        )

    def select(self, features: Integers) -> Moments:
        """Keep some features, in the given order, and every target."""
        kept = np.concatenate([features, np.arange(self.width, len(self.shift))]).astype(np.intp)
        products = self.products[np.ix_(kept, kept)]
        return replace(self, shift=self.shift[kept], offset=self.offset[kept], products=products)

    def widened(self, width: int) -> Moments:
        """Append features that were zero in all these rows, such as levels seen only later."""
        places = [self.width] * (width - self.width)
        if not places:
            return self
        return replace(
            self,
            shift=np.insert(self.shift, places, 0),
            offset=np.insert(self.offset, places, 0),
            products=np.insert(np.insert(self.products, places, 0, axis=0), places, 0, axis=1),
        )


class Marginals(_Centred):
    """What is affordable of very many columns, or of very many targets.

    The first row of `products` holds each feature's square. Then each target has a row: its
    product with each feature, and last its own square.
    """

    def _pairs(self, values: Floats) -> Floats:
        features, targets = values[: self.width], values[self.width :]
        pairs = np.zeros(self.products.shape)
        pairs[0, :-1], pairs[1:, -1] = features * features, targets * targets
        np.multiply.outer(targets, features, out=pairs[1:, :-1])
        return pairs

    @property
    def squares(self) -> Floats:
        return np.concatenate([self.products[0, :-1], self.products[1:, -1]])

    def of_targets(self, targets: Integers) -> Marginals:
        """Keep every feature, and some targets."""
        kept = np.append(np.arange(self.width), self.width + targets)
        products = self.products[np.append(0, 1 + targets)]
        return Marginals(
            self.rows, self.weight, self.shift[kept], self.offset[kept], products, len(targets)
        )


# What is known of some rows as a whole. It is passed as a value, and never kept on a source.
Stats: TypeAlias = Moments | Marginals
