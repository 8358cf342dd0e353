"""A design with only what it needs to encode new rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from slopewise.design.survey import Filling, Survey
from slopewise.design.table_design import TableDesign


def slimmed(design: TableDesign) -> TableDesign:
    """Forget every count, the order in which levels came, and those of rows that were not fitted.

    The levels' shares stay, since an unseen level stands for their average.
    """
    survey = design.survey
    shares = {
        term: {x: weights[x] / survey.weight for x in sorted(weights, key=repr) if weights[x]}
        for term, weights in survey.levels.items()
    }
    declared = {name: [x for x in design.levels[name] if x is not None] for name in survey.declared}
    fillings = {
        name: Filling(filling.mean, absent=float(filling.absent > 0))
        for name, filling in survey.fillings.items()
    }
    recipe = replace(survey.recipe, where=None)
    kept = Survey(recipe, 0, 0, 1.0, survey.kinds, {}, declared, shares, fillings)
    effects = tuple(replace(effect, rows=np.zeros_like(effect.rows)) for effect in design.effects)
    return replace(design, survey=kept, effects=effects)
