"""`Online`: a model that learns from rows as they arrive."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, Unpack

import numpy as np

from slopewise.core import progress
from slopewise.core.errors import DataWarning, InputError, KindChanged, did_you_mean, warn
from slopewise.core.numeric import Floats
from slopewise.design.growing import GrowingTable
from slopewise.design.selection import ROW_OPTIONS
from slopewise.io.files.reading import reading_options_for
from slopewise.io.input_kinds import is_file_input, is_sparse
from slopewise.model.model import Model
from slopewise.model.opening import load
from slopewise.model.stream_record import RENEWABLE
from slopewise.online import curve
from slopewise.online.portions import Portion, open_rows, rows_in
from slopewise.online.resuming import has_sandwich, resumed_settings, resumed_state
from slopewise.online.settings import BATCH_OPTIONS, EXPERTS, Settings
from slopewise.online.single_rows import ArrayRows, DictRows, SingleRows
from slopewise.online.state import NotExact, StreamState, max_width
from slopewise.options import READING_OPTIONS
from slopewise.options.signatures import StreamOptions, lists_options

# A renewable step costs work for every feature, so a wider new stream descends stochastically.
_MAX_RENEWABLE_WIDTH = 2**16
_DECLINE = SingleRows()
# Quick predictions work in the learner's buffers. A thread that finds them busy asks the model.
_BUFFERS = threading.Lock()


class Online:
    """A linear model that learns from rows as they arrive, in memory that does not grow.

    With the default method and up to 1,024 features, the model is always the batch fit of all the
    rows so far, whatever their order and chunking. With wider data and the other losses, each
    chunk is fitted against the curvature of the earlier rows, which comes close to that fit.

    Args:
        method: "auto", "nlms", or a stochastic method such as "sgd" or "adam".
        forget: Each row multiplies the weights of all earlier ones by this. Below 1, the model
            follows a changing relation, remembering about `1 / (1 - forget)` rows.
        **options: The options of `fit` that mean something in one pass, those for tables too.

    Examples:
        >>> online = Online()
        >>> for x in (1, 2, 3):
        ...     online = online.update({"x": x}, 2 * x + 1)
        >>> online.predict({"x": 10}).round(6)
        array([21.])
    """

    @lists_options(StreamOptions, without=BATCH_OPTIONS)
    def __init__(
        self, method: str = "auto", forget: float = 1.0, **options: Unpack[StreamOptions]
    ) -> None:
        self._settings = Settings.of(method, forget, options)
        self._begun: StreamState | None = None
        self._model: Model | None = None
        self._single_rows: SingleRows | None = None

    @classmethod
    def resume(
        cls,
        model: Model | str | os.PathLike[str],
        method: str | None = None,
        forget: float | None = None,
        **options: Any,
    ) -> Self:
        """Go on from a model, or from its file, with its own loss and penalty.

        A model that a stream made goes on exactly where it stopped. One that `fit` made goes on
        exactly if its loss is squared and it holds its moments, and otherwise from its curvature.
        """
        model = model if isinstance(model, Model) else load(model)
        online = cls()
        online._settings = resumed_settings(model, method, forget, options)
        online._begun = resumed_state(model, online._settings)
        if has_sandwich(model) and online._settings.had_sandwich:
            warn(
                "The model's clustered or robust standard errors would need its rows again, so an "
                "update has none. To keep them, fit all the rows together.",
                DataWarning,
            )
        return online

    def update(self, X: Any, y: Any = None, sample_weight: Any = None, **table: Any) -> Self:
        """Learn a row or a chunk. If that raises, nothing has changed.

        Args:
            X: A row, as numbers or a dict; or an array, a sparse matrix, a dataframe or files.
            y: The target. A table can hold its own, named by `target`.
            sample_weight: A weight for each row, on one scale for the whole stream.
            **table: `target`, `weights`, `where`, and how to read a file, for this call alone.
        """
        if table or not (self._single_rows or self._for_single_rows()).learn(X, y, sample_weight):
            self._learn(X, y, sample_weight, table, None)
        else:
            self._model = None
        return self

    def run(self, X: Any, y: Any = None, sample_weight: Any = None, **table: Any) -> Floats:
        """Predict each row and then learn it, as `update` would. Adds to `running_loss`.

        Returns:
            The predictions: 0 before anything is known, and NaN for a table's dropped rows.
        """
        parts: list[Floats] = []
        self._learn(X, y, sample_weight, table, parts)
        whole = parts[0] if len(parts) == 1 else np.hstack(parts) if parts else np.empty((1, 0))
        return whole[0] if len(whole) == 1 else whole.T

    def predict(self, X: Any, **reading: Any) -> Floats:
        """Predict each row of `X` without learning it. Before any row, the predictions are 0."""
        if self._begun is None:
            return np.zeros(rows_in(X, reading))
        if not reading and _BUFFERS.acquire(blocking=False):
            try:
                prediction = (self._single_rows or self._for_single_rows()).predict(X)
                if prediction is None and is_sparse(X):
                    prediction = self._begun.predict_sparse(X)
            finally:
                _BUFFERS.release()
            if prediction is not None:
                return prediction
        return self.model._predicted(X, reading.pop("original_scale", False), reading)

    @property
    def model(self) -> Model:
        """The model of the rows so far. It never changes, and `resume` can go on from it."""
        if self._model is None:
            if (state := self._state) is None:
                raise InputError("The stream has no model yet, as it has learnt no row.")
            self._model = state.model()
        return self._model

    @property
    def running_loss(self) -> curve.RunningLoss:
        """The loss of the predictions that `run` has made, which `plot.loss` draws."""
        return curve.RunningLoss.of(self._begun.runs if self._begun else curve.NO_RUNS)

    @property
    def has_begun(self) -> bool:
        """Whether it has learnt a row, and so has a model."""
        return self._begun is not None

    def __repr__(self) -> str:
        settings = self._settings
        return f"Online(method={settings.method!r}, forget={settings.forget:g})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_begun": self._state, "_model": None, "_single_rows": None}

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # Two streams must never share a learner.

    @property
    def _state(self) -> StreamState | None:
        """The state, with the single dicts counted into its table."""
        if self._begun is not None and isinstance(self._single_rows, DictRows):
            return replace(self._begun, columns=self._single_rows.table())
        return self._begun

    def _for_single_rows(self) -> SingleRows:
        state = self._begun
        if state is None or state.learner.n_targets > 1 or state.weight_unit not in (0, 1):
            return _DECLINE
        if not isinstance(table := state.columns, GrowingTable):
            self._single_rows = ArrayRows(state.learner.port(state.levels))
        elif DictRows.serves(table):
            self._single_rows = DictRows(state.learner.port(state.levels), table)
        else:
            self._single_rows = _DECLINE
        return self._single_rows

    def _learn(
        self, X: Any, y: Any, weights: Any, table: Mapping[str, Any], parts: list[Floats] | None
    ) -> None:
        state, settings = self._state, self._settings
        for name in table.keys() - ROW_OPTIONS:
            hint = did_you_mean(name, ROW_OPTIONS)
            raise InputError(f"An update takes no {name!r}. Give it to Online instead.{hint}")
        is_files, unused = is_file_input(X), READING_OPTIONS.keys() - reading_options_for(X)
        own = {k: x for k, x in settings.table.items() if k not in unused}
        read = open_rows(state.columns if state else None, X, y, weights, {**own, **table})
        name = state.learner.name if state else settings.learner
        while True:
            # Reading starts again if a file's column turns out to be of another kind.
            with suppress(KindChanged):
                try:
                    if is_files:  # Its later parts are not checked yet, so a copy learns them.
                        twin = state and replace(state, learner=copy.copy(state.learner))
                        with progress.display(settings.options.progress):
                            after = self._take(twin, read(max_width(name)), name, parts)
                    else:
                        after = self._take(state, list(read(max_width(name))), name, parts)
                    break
                except NotExact as error:
                    if settings.method != "auto":
                        raise
                    if state is None:
                        name = RENEWABLE if error.width <= _MAX_RENEWABLE_WIDTH else EXPERTS
                        continue
                    name, state = RENEWABLE, resumed_state(self.model, settings, RENEWABLE)
        if after is not None:
            is_same = self._begun is not None and after.learner is self._begun.learner
            if not (is_same and isinstance(self._single_rows, ArrayRows)):
                self._single_rows = None
            self._begun, self._model = after, None

    def _take(
        self,
        state: StreamState | None,
        portions: Iterable[Portion],
        name: str,
        parts: list[Floats] | None,
    ) -> StreamState | None:
        """Return the state after the portions, or None if they change nothing."""
        has_changed = False
        if parts is not None:
            parts.clear()
        for portion in portions:
            block = portion.block
            has_weight = block is not None and (block.weights is None or block.weights.any())
            if portion.starts_over:
                state = None
            if state is not None and (has_weight or not isinstance(portion.used, slice)):
                state, has_changed = state.with_columns(portion.columns), True
            elif block is not None and has_weight:
                state, has_changed = StreamState.begin(portion, block, self._settings, name), True
            predictions = (
                None if parts is None or block is None else np.zeros(block.targets.T.shape)
            )
            if block is not None and state is not None and (has_weight or parts is not None):
                state = state.learn(block, predictions)
            if parts is not None:
                parts.append(_aligned(predictions, portion))
        return state if has_changed else None


def _aligned(predictions: Floats | None, portion: Portion) -> Floats:
    """Give NaN to the rows that could not be learnt."""
    if predictions is not None and isinstance(portion.used, slice):
        return predictions
    aligned = np.full((portion.columns.n_targets, portion.rows), np.nan)
    if predictions is not None:
        aligned[:, portion.used] = predictions
    return aligned
