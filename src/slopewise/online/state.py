"""All that a stream knows, how it moves on with a portion of rows, and the model that it gives."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.core.errors import DivergenceError, InputError
from slopewise.core.numeric import Floats
from slopewise.design.base import ArrayDesign, Omissions
from slopewise.design.growing import GrowingTable
from slopewise.io.arrays import weight_unit
from slopewise.model.assembly import OVERFLOW
from slopewise.model.curvature import MAX_KEPT_WIDTH
from slopewise.model.model import Model
from slopewise.model.stream_record import EXACT, Stream
from slopewise.online import curve
from slopewise.online.exact import MAX_EXACT_WIDTH, Exact
from slopewise.online.learner import Learner, Levels, UnusableRow
from slopewise.online.portions import Columns, Portion, array_portions
from slopewise.online.renewable import Renewable
from slopewise.online.settings import Settings
from slopewise.online.stochastic import Stochastic
from slopewise.online.stochastic_learners import Experts, Filter, Textbook
from slopewise.solvers.start import given_start
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.statistics import LARGEST_VALUE, refuse_bad_values

LEARNERS: dict[str, type[Learner]] = {
    one.name: one for one in (Exact, Renewable, Experts, Filter, Textbook)
}
# Sums of squares must not overflow, so no weight may be this many times the stream's unit.
MAX_WEIGHT = 1e24


class NotExact(InputError):
    """The exact learner cannot take these rows. `width` is their features, if too many."""

    width = 0


def max_width(learner: str) -> int:
    """Return `GrowingTable.max_width` for a learner: only the exact one must miss nothing."""
    return MAX_EXACT_WIDTH if learner == EXACT else 0


@dataclass(frozen=True, eq=False)
class StreamState:
    """A stream that has begun. Only the learner's arrays ever change in place.

    Attributes:
        columns: How the user's data becomes the learner's features.
        learner: What it has learnt.
        weight_unit: What the rows' weights are divided by, or 0 if a fit may have had its own.
        runs: The running loss, as `curve.extended` keeps it.
    """

    columns: Columns
    learner: Learner
    weight_unit: float
    runs: Floats

    @classmethod
    def begin(cls, portion: Portion, block: Block, settings: Settings, name: str) -> StreamState:
        width, n_targets = block.features.shape[1], block.targets.shape[1]
        _check_width(name, width, MAX_EXACT_WIDTH)
        learner = LEARNERS[name](settings, width, n_targets)
        start = given_start(settings.options, n_targets, width)
        if isinstance(learner, Stochastic) and start is not None:
            learner.start_at(start, earlier_rows=1)
        unit = 1.0 if block.weights is None else weight_unit(float(block.weights.max()))
        return cls(portion.columns, learner, unit, curve.NO_RUNS)

    @cached_property
    def levels(self) -> Levels:
        if not isinstance(self.columns, GrowingTable):
            return Levels()
        layout = self.columns.layout
        return Levels(layout.indicators, self.columns.settled_features, layout.binary)

    def with_columns(self, columns: Columns) -> StreamState:
        """Return the state for a table that has grown. Its learner is new if anything moved."""
        old, learner = self.columns, self.learner
        if columns is old or not (isinstance(old, GrowingTable) and type(columns) is GrowingTable):
            return self
        if columns.layout.keys != old.layout.keys:
            _check_width(learner.name, columns.layout.width, MAX_KEPT_WIDTH)
            learner = learner.rearranged(old.positions(columns.layout.keys))
        if isinstance(learner, Exact):
            try:
                moves = columns.refills(old)
            except InputError as error:
                raise NotExact(str(error)) from None
            learner = learner.refilled(moves) if moves else learner
        return replace(self, columns=columns, learner=learner)

    def learn(self, block: Block, predictions: Floats | None) -> StreamState:
        """Learn a block in place. With `predictions` to fill, the running loss goes on too."""
        block = self._in_own_unit(block)
        try:
            self.learner.learn(block, self.levels, predictions)
        except UnusableRow:
            refuse_bad_values(MemorySource(block))
            raise InputError(
                f"The weighted values are too large to square: the limit is {LARGEST_VALUE / 4:g}. "
                "Use larger units."
            ) from None
        if predictions is None:
            return self
        with np.errstate(all="ignore"):
            losses = self.learner.loss().value(block.targets.T - predictions)
            losses = losses[0] if len(losses) == 1 else losses.mean(axis=0)
            return replace(self, runs=curve.extended(self.runs, losses, block.weights))

    def predict_sparse(self, X: Any) -> Floats | None:
        """Predict without making a model, which takes long if it is wide. None if it cannot."""
        columns, learner = self.columns, self.learner
        if isinstance(columns, ArrayDesign) and isinstance(learner, Stochastic) and X.ndim == 2:
            no_targets = np.zeros((X.shape[0], columns.n_targets))
            for portion in array_portions(columns, X, no_targets, None):
                with suppress(UnusableRow):
                    predictions = learner.predict(portion.block)  # type: ignore[arg-type]
                    return predictions[0] if len(predictions) == 1 else predictions.T
        return None

    def _in_own_unit(self, block: Block) -> Block:
        unit = self.weight_unit or 1.0
        if block.weights is None and unit == 1:
            return block
        weights = np.ones(block.rows) if block.weights is None else block.weights
        largest = float(weights.max())
        if not self.weight_unit and weight_unit(largest) != 1:
            raise InputError(
                f"A fit rescales weights as extreme as {largest:g}, so they cannot be compared "
                "with its own. Fit again with weights nearer to 1."
            )
        if largest >= MAX_WEIGHT * unit:
            raise InputError(f"A weight of {largest:g} is too far above those of the first rows.")
        return block._replace(weights=np.asarray(weights, np.float64) / unit)

    def model(self) -> Model:
        """Return the model of the rows so far, which holds this state."""
        learner, columns = self.learner, self.columns
        arrays = learner.snapshot()
        if isinstance(columns, GrowingTable):
            model, table = _table_model(learner, columns), columns.to_dict()
            if columns.survey.recipe.weights is not None:
                model = replace(model, quality=replace(model.quality, weighted=True))
        else:
            model, table = learner.model(columns, Omissions(0, {}, {})), None
        if not np.isfinite(model.params).all():
            raise DivergenceError(OVERFLOW, model.history)
        forget = learner.settings.forget
        stream = Stream(learner.name, forget, self.weight_unit, arrays, self.runs, table)
        return replace(model, stream=stream, root=None)


def _table_model(learner: Learner, table: GrowingTable) -> Model:
    """Return the model with the features that a fit of the rows would have, where it can."""
    options = learner.settings.options
    # While every category has one level, only its own column can stand for the mean.
    with suppress(InputError):
        if isinstance(learner, Renewable) and options.fit_intercept and not options.is_penalised:
            design, omissions = table.features(True, True)
            full = learner.params
            params = full[:, :-1] @ table.in_terms_of(design.layout.keys).T
            params[:, -1] += full[:, -1]
            return learner.model_with(params, design, omissions)
    if table.survey.recipe.baselines and not isinstance(learner, Exact):
        table = table.without_baselines()
    has_baselines = isinstance(learner, Exact) and not options.is_penalised
    try:
        design, omissions = table.features(has_baselines, options.fit_intercept)
    except InputError:
        design, omissions = table.without_baselines().features(False, options.fit_intercept)
    if (keys := design.layout.keys) != table.layout.keys:
        learner = learner.rearranged(table.positions(keys))
    return learner.model(design, omissions)


def _check_width(learner: str, width: int, limit: int) -> None:
    if learner == EXACT and width > limit:
        error = NotExact(
            f"Exact updates serve up to {limit:,} features, and these rows make it {width:,}. Go "
            "on with method='auto'."
        )
        error.width = width
        raise error
