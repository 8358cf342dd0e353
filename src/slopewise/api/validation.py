"""Held-out rows, on which a descent is scored as it goes."""

from __future__ import annotations

from collections.abc import Callable

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.inputs.dataset import Dataset
from slopewise.model.quality import Quality
from slopewise.objective.losses import Loss, Squared
from slopewise.options import Options
from slopewise.problem.problem import Problem
from slopewise.sources.dealing import deal_share
from slopewise.sources.folds import Fold
from slopewise.sources.source import Source


def split(dataset: Dataset, options: Options) -> tuple[Source, Source | None]:
    """Return the rows to fit, and any to validate on."""
    source, validation = dataset.source, options.validation
    if validation is None:
        return source, None
    if isinstance(validation, tuple | list):
        try:
            held_out = dataset.design.source(*validation)
            held_out.marginals()
        except InputError as error:
            raise InputError(f"In the validation data: {error}") from error
        return source, held_out
    assignment = deal_share(source, validation, dataset.grouping, options.generator())
    return Fold.holding_out(source, assignment, 1)


def quality(held_out: Source, params: Floats) -> Quality:
    """Score parameters by their squared errors on the held-out rows."""
    problem = Problem(held_out, Squared())
    return Quality.of(problem, problem.evaluate(params).data_loss)


def mean_loss(held_out: Source, loss: Loss) -> Callable[[Floats], float]:
    """Return the function that scores parameters on the held-out rows, with no penalty."""
    problem = Problem(held_out, loss)
    return lambda params: float(problem.evaluate(params).loss.mean())
