"""Schedules: the share of the learning rate that an update uses."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class Schedule(NamedTuple):
    """A named schedule, over a run of `horizon` steps."""

    name: str
    decay: float
    steps_per_epoch: int
    horizon: float

    @property
    def varies_by_step(self) -> bool:
        return self.name in ("inverse", "cosine")

    def factor(self, done: Any) -> Any:
        """Return the share for the update that follows `done` others, or for an array of them."""
        match self.name:
            case "exponential":
                return self.decay ** (done // self.steps_per_epoch)
            case "inverse":
                return 1 / (done + 1.0) ** self.decay
            case "cosine":
                return (1 + np.cos(np.pi * done / max(self.horizon, 1))) / 2
            case _:
                return 1.0
