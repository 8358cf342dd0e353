"""Held-out rows, on which a descent is scored as it goes."""

from __future__ import annotations

from collections.abc import Callable

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.inputs.dataset import Dataset
from slopewise.inputs.loading import load_for
from slopewise.objective.losses import Loss
from slopewise.options import Options
from slopewise.problem.problem import Problem
from slopewise.validation.dealing import deal_share
from slopewise.validation.folds import Fold


def split(dataset: Dataset, options: Options) -> tuple[Dataset, Dataset | None]:
    """Return the rows to fit, and any to validate on."""
    validation = options.validation
    if validation is None:
        return dataset, None
    if isinstance(validation, tuple | list):
        try:
            return dataset, load_for(dataset.design, *validation).with_marginals()
        except InputError as error:
            raise InputError(f"In the validation data: {error}") from error
    return Fold.holding_out(dataset, deal_share(dataset, validation, options.generator()), 1)


def mean_loss(held_out: Dataset, loss: Loss) -> Callable[[Floats], float]:
    """Return the function that scores parameters on the held-out rows, with no penalty."""
    problem = Problem.of(held_out.source, held_out.stats, loss)
    return lambda params: float(problem.evaluate(params).loss.mean())
