"""The running loss of a stream, in memory that does not grow."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, Integers, ratio

MAX_POINTS = 2**12
NO_RUNS: Floats = np.empty((0, 3))


class RunningLoss(NamedTuple):
    """The loss of predictions that were made before their rows were learnt.

    Each point stands for a run of rows. Runs double in length to keep at most 4,096 points.

    Attributes:
        rows: The number of rows scored by the end of each run.
        loss: The weighted mean loss within each run.
        mean: The weighted mean loss of all the rows up to there: the progressive validation loss.
    """

    rows: Integers
    loss: Floats
    mean: Floats

    @classmethod
    def of(cls, runs: Floats) -> RunningLoss:
        rows, weights, losses = runs.T
        mean = ratio(np.cumsum(losses), np.cumsum(weights))
        return cls(np.cumsum(rows).astype(np.int64), ratio(losses, weights), mean)


def extended(runs: Floats, losses: Floats, weights: Floats | None) -> Floats:
    """Add rows to `runs`, whose columns are each run's rows, weight and total loss."""
    if weights is not None:
        losses, weights = (losses * weights)[weights > 0], weights[weights > 0]
    if not len(losses):
        return runs
    done = int(runs[:, 0].sum())
    length = 1 << ((done + len(losses) - 1) // MAX_POINTS).bit_length()
    starts = np.arange(-(done % length), len(losses), length).clip(0)
    counts = np.diff(starts, append=len(losses))
    sizes = counts if weights is None else np.add.reduceat(weights, starts)
    runs = np.vstack([runs, np.column_stack([counts, sizes, np.add.reduceat(losses, starts)])])
    is_first = (np.cumsum(runs[:, 0]) - runs[:, 0]).astype(np.int64) % length == 0
    return runs if is_first.all() else np.add.reduceat(runs, np.flatnonzero(is_first))
