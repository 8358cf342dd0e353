"""Held-out rows, on which a descent is scored as it goes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from slopewise.data.block import Block
from slopewise.data.loading import Dataset
from slopewise.data.source import MappedSource, Source
from slopewise.errors import InputError
from slopewise.formulas.losses import Loss
from slopewise.numeric import GOLDEN_RATIO, Floats
from slopewise.options import Options
from slopewise.problem.objective import Problem


def split(dataset: Dataset, options: Options) -> tuple[Source, Source | None]:
    """Return the rows to fit, and any to validate on."""
    source, validation = dataset.source, options.validation
    if validation is None:
        return source, None
    if isinstance(validation, tuple | list):
        try:
            held_out = dataset.schema.source(*validation)
            held_out.marginals()
        except InputError as error:
            raise InputError(f"In the validation data: {error}") from error
        return source, held_out
    phase = options.generator().random()
    sides = [
        MappedSource(source, partial(_side, validation, phase, held)) for held in (False, True)
    ]
    if not all(side.sum(lambda block: block.weight) for side in sides):
        raise InputError(
            f"validation={validation} leaves no rows on one side, of {source.rows:,} in all."
        )
    return sides[0], sides[1]


def _side(share: float, phase: float, held: bool, block: Block) -> Block:
    """Zero the weights of the other side. Golden-ratio steps spread both through any order."""
    positions = block.positions
    return block.reweighted(1.0 * (((phase + positions * GOLDEN_RATIO) % 1 < share) == held))


def mean_loss(held_out: Source, loss: Loss) -> Callable[[Floats], float]:
    """Return the function that scores parameters on the held-out rows, with no penalty."""
    problem = Problem(held_out, loss)
    return lambda params: float(problem.evaluate(params).loss.mean())
