"""Anderson acceleration of many fixed-point iterations at once.

Each iteration maps a point `z` to an image `T(z)` and leaves a residual `f = T(z) - z`, in any
metric. With the changes `dF` and `dT` of those over the last few steps, the next point is

    T(z) - dT' gamma,    where gamma minimises |f - dF' gamma|
"""

from __future__ import annotations

import numpy as np

from slopewise.core.numeric import Floats, Integers, ratio

_MEMORY = 5
# Keeps nearly parallel changes from amplifying their noise.
_RIDGE = 1e-6
# No extrapolation goes further than this many times the plain step.
_FARTHEST = 30


class Anderson:
    """The memory of `count` iterations.

    `root` gives the metric: the length of a change `v` is that of `v @ root`.
    """

    def __init__(self, count: int, root: Floats) -> None:
        self._root = root
        # For each iteration, an image and then its residual.
        self._last = np.full((count, 2, len(root)), np.nan)
        self._changes = np.zeros((count, 2, _MEMORY, len(root)))

    def forget(self, which: Integers) -> None:
        """Start some iterations afresh, because their maps have changed."""
        self._last[which], self._changes[which] = np.nan, 0

    def next_points(self, which: Integers, images: Floats, steps: Floats) -> Floats:
        """Take a row of `images`, and of the `steps` that led to them, for some iterations."""
        residuals = steps @ self._root
        latest, changes = np.stack([images, residuals], 1), np.roll(self._changes[which], 1, axis=2)
        changes[:, :, 0] = np.nan_to_num(latest - self._last[which])
        self._last[which], self._changes[which] = latest, changes
        unit = ratio(np.ones(1), np.linalg.norm(changes[:, 1], axis=2, keepdims=True))
        of_images, of_residuals = changes[:, 0] * unit, changes[:, 1] * unit
        gram = of_residuals @ of_residuals.mT + _RIDGE * np.eye(_MEMORY)
        gamma = np.linalg.solve(gram, of_residuals @ residuals[:, :, None])
        back = (gamma * of_images).sum(axis=1)
        most, distance = (np.linalg.norm(v, axis=1) for v in (residuals, back @ self._root))
        return images - back * np.minimum(ratio(_FARTHEST * most, distance), 1)[:, None]
