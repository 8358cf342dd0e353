"""What every public function does around its work."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, Self

from slopewise.core import progress, threads
from slopewise.inputs.dataset import Dataset
from slopewise.inputs.loading import load
from slopewise.options.checked import Options, split_options
from slopewise.sources.source import Source


class Session:
    """A context with checked options, a limit on threads and a progress bar.

    It closes whatever data it has loaded.

    Attributes:
        began: The `time.perf_counter()` at which the call began.
        options: The options that say how to fit.
    """

    def __init__(self, options: Mapping[str, Any], data: object = None) -> None:
        self.began = time.perf_counter()
        self._table, self.options = split_options(options)
        self._limit = threads.limit_for(data, self.options.n_threads)
        self._display = progress.display(self.options.progress)
        self._sources: list[Source] = []

    def __enter__(self) -> Self:
        self._limit.__enter__()
        self._display.__enter__()
        return self

    def load(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        options: Options | None = None,
        labels: Mapping[str, Any] = {},
        may_absorb: bool = False,
    ) -> Dataset:
        """Read the user's data for a fit with these `options`, by default the session's own."""
        dataset = load(
            X, y, sample_weight, self._table, options or self.options, labels, may_absorb
        )
        self._sources.append(dataset.source)
        return dataset

    def __exit__(self, *exception: object) -> None:
        try:
            for source in self._sources:
                source.close()
        finally:
            self._display.__exit__()
            self._limit.__exit__(None, None, None)
