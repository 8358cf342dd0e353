"""A model's coefficients by name: their table, their covariance, and tests of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.core.errors import InputError, did_you_mean
from slopewise.core.numeric import Floats, Integers
from slopewise.design.base import ArrayDesign
from slopewise.inference.results import Inference, per_target

if TYPE_CHECKING:
    from slopewise.inference.wald import WaldTest
    from slopewise.model.model import Model

INTERCEPT = "(intercept)"
# The most parameters whose whole covariance is written out: 2 GB.
MAX_COVARIANCE_SIDE = 2**14


class Coefficient(NamedTuple):
    """One row of the table, with its 95% interval. NaN stands for a figure that there is not."""

    name: str
    coef: Any
    stderr: Any
    t: Any
    p: Any
    lower: Any
    upper: Any
    identified: bool


class UnknownName(InputError, KeyError):
    """The model has no coefficient of this name."""

    __str__ = Exception.__str__  # A KeyError would put its message in quotes.


def required_inference(model: Model, purpose: str) -> Inference:
    """Return the model's inference, or say why `purpose` cannot be served."""
    if model.inference is None:
        reason = model.why_no_errors
        raise InputError(f"{purpose} needs standard errors. There are none, since {reason}.")
    return model.inference


def table_order(model: Model, shown: Integers | None = None) -> Integers:
    """Return the parameters in the order of the table: any intercept, then the features `shown`."""
    width = model.params.shape[1] - 1
    shown = np.arange(width) if shown is None else shown
    return np.append(width, shown) if model.fit_intercept else shown


def coefficient_table(
    model: Model, target: int, positions: Integers, level: float = 0.95
) -> dict[str, Any]:
    """Return the fields of `Coefficient` as columns, for some of one target's parameters."""
    names = [*model.feature_names, INTERCEPT]
    identified = np.append(model.identified, model.intercept_identified)[positions]
    coef = np.where(identified, model.params[target, positions] + 0.0, np.nan)  # -0 becomes 0.
    errors = [np.full(len(coef), np.nan)] * 5
    if inference := model.inference:
        stderr = inference.stderr[target, positions]
        errors = [stderr, *inference.tests(coef, stderr, level)]
    columns = [names[k] for k in positions], coef, *errors, identified
    return dict(zip(Coefficient._fields, columns, strict=True))


def positions_by_name(model: Model) -> dict[str, int]:
    names = model.feature_names
    intercept = dict.fromkeys(["intercept", INTERCEPT], len(names)) if model.fit_intercept else {}
    return intercept | {name: position for position, name in enumerate(names)}


def coefficient(model: Model, name: str) -> Coefficient:
    """Look a coefficient up."""
    positions = positions_by_name(model)
    if not isinstance(name, str) or name not in positions:
        hint = did_you_mean(name, positions)
        if name in model.design.baselines:
            hint = " That level is the baseline, from which the others are measured."
        raise UnknownName(f"The model has no coefficient {name!r:.60}.{hint}")
    position = np.array([positions[name]])
    tables = [coefficient_table(model, target, position) for target in range(len(model.params))]
    figures = (np.array([one[key][0] for one in tables]) for key in Coefficient._fields[1:-1])
    return Coefficient._make([name, *map(per_target, figures), bool(tables[0]["identified"][0])])


def covariance_matrix(model: Model) -> Floats:
    """Return the covariance in the order of the table, with NaN where there is no error."""
    inference, order = required_inference(model, "A covariance"), table_order(model)
    if len(order) > MAX_COVARIANCE_SIDE:
        raise InputError(
            f"The covariance of {len(order):,} coefficients is too large: the limit is "
            f"{MAX_COVARIANCE_SIDE:,}. Use test() on those that matter."
        )
    matrices = inference.covariance.of(np.eye(model.params.shape[1])[order])
    lacks_error = np.isnan(inference.stderr[:, order])
    matrices[lacks_error[:, :, None] | lacks_error[:, None, :]] = np.nan
    return per_target(matrices)


def criterion(model: Model, name: str) -> Any:
    """Return "aic" or "bic". Older files lack the weights' part, which is zero with no weights."""
    if (inference := model.inference) is None:
        return per_target(np.full(len(model.params), np.nan))
    is_plain = (
        not model.quality.weighted and model.moments and model.moments.weight == inference.rows
    )
    if inference.log_weight is None and is_plain:
        inference = inference._replace(log_weight=0.0)
    return getattr(inference, name)


def test_restrictions(model: Model, restrictions: str | Sequence[str]) -> WaldTest:
    """Do the work of `Model.test`."""
    from slopewise.inference.restrictions import parse
    from slopewise.inference.wald import wald_test

    texts = [restrictions] if isinstance(restrictions, str) else restrictions
    if not (isinstance(texts, list | tuple) and texts and all(isinstance(x, str) for x in texts)):
        raise InputError(
            f"test takes a restriction such as 'a = b', or a list of them, not {texts!r:.60}."
        )
    inference, size = required_inference(model, "A test"), model.params.shape[1]
    named, by_column = positions_by_name(model), features_by_column(model.design)
    positions: dict[str, int | None] = {**dict.fromkeys(model.design.baselines), **named}
    equations = []
    for text in texts:
        name = text.strip().strip("`")
        if features := by_column.get(name) or ([named[name]] if name in named else []):
            rows = np.zeros((len(features), size + 1))
            rows[np.arange(len(features)), features] = 1
            equations.append(rows)
        else:
            equations.append(parse(text, positions, size))
    lacks_error = np.isnan(inference.stderr[0]) & np.append(model.identified, True)
    if inference.whole is not None and np.vstack(equations)[:, :-1][:, lacks_error].any():
        raise InputError("This cannot be tested, as absorbed levels have no standard errors.")
    hypothesis, covariance = ", ".join(texts), inference.covariance
    return wald_test(hypothesis, np.vstack(equations), model.params, covariance, inference.df)


def features_by_column(design: Any) -> dict[str, list[int]]:
    """For each column of a table, and each function of one, the features made from it."""
    found: dict[str, list[int]] = {}
    keys = () if isinstance(design, ArrayDesign) else design.layout.keys
    for position, (term, _) in enumerate(keys):
        names = ((*factor.columns, factor.name, factor.stem) for factor in term)
        for name in set().union(*names) - {""}:
            found.setdefault(name, []).append(position)
    return found
