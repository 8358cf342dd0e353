"""Wald's test of linear restrictions."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.inference.covariance import Covariance
from slopewise.inference.distributions import f_tail, format_p
from slopewise.inference.results import per_target

# A variance below this share of the classical one, or of the largest, is rounding.
_NO_VARIANCE = 1e-12


class WaldTest(NamedTuple):
    """The test of some restrictions. With several targets, each figure has a value for each.

    Attributes:
        hypothesis: The restrictions, as they were written.
        statistic: Wald's statistic divided by `numerator_df`, which is an F.
        p: The chance of a larger one, if the restrictions hold.
        numerator_df: The number of independent restrictions.
        denominator_df: The degrees of freedom of the standard errors.
        estimate: For one restriction, its left side less its right. Otherwise None.
        stderr: The standard error of that.
    """

    hypothesis: str
    statistic: Any
    p: Any
    numerator_df: int
    denominator_df: int
    estimate: Any = None
    stderr: Any = None

    def __str__(self) -> str:
        lines = [f"Wald test of {self.hypothesis}"]
        freedom = f"{self.numerator_df:,} and {self.denominator_df:,} degrees of freedom"
        for target, (value, p) in enumerate(np.broadcast(self.statistic, self.p)):
            lines.append(f"F {value:.6g} on {freedom}, p {format_p(p)}")
            if self.estimate is not None:
                estimate, stderr = (np.ravel(x)[target] for x in (self.estimate, self.stderr))
                lines[-1] += f"; estimate {estimate:.6g}, standard error {stderr:.6g}"
        return "\n".join(lines)


def wald_test(
    hypothesis: str, equations: Floats, params: Floats, covariance: Covariance, df: int
) -> WaldTest:
    """Test `R params = q` by `F = d' inverse(R V R') d / len(R)`, where `d = R params - q`.

    `equations` has a row `[R, -q]` for each restriction, and `params` one for each target.
    """
    refusal = f"The data cannot test {hypothesis!r:.100}, since"
    equations = _independent(hypothesis, equations)
    restrictions, count = equations[:, :-1], len(equations)
    if not covariance.identifies(restrictions).all():
        raise InputError(
            f"{refusal} it is not identified: it involves columns that are constant or collinear, "
            "and other values of their coefficients would fit as well."
        )
    misses = params @ restrictions.T + equations[:, -1]
    # Restrictions that are orthonormal under classical errors keep every digit of the statistic.
    triangle = np.transpose(np.linalg.qr(covariance.classical_root(restrictions), mode="r"))
    variances = covariance.of(np.linalg.solve(triangle, restrictions))
    if np.isnan(variances).any():
        raise InputError(
            f"{refusal} the clustered covariance of two levels of so large a category is not kept."
        )
    spectra, axes = np.linalg.eigh(variances)
    if (spectra[:, 0] <= _NO_VARIANCE * np.maximum(spectra[:, -1], covariance.unit / df)).any():
        raise InputError(
            f"{refusal} the errors leave it no variance to go by. That comes of an exact fit, of "
            "fewer clusters than restrictions, or of coefficients fitted within clusters."
        )
    along = np.einsum("ki,kij->kj", np.linalg.solve(triangle, misses.T).T, axes)
    values = np.mean(along**2 / spectra, axis=1)
    p = np.array([f_tail(value, count, df) for value in values])
    result = WaldTest(hypothesis, per_target(values), per_target(p), count, df)
    if count > 1:
        return result
    stderr = np.sqrt(spectra[:, 0]) * abs(triangle[0, 0])
    return result._replace(estimate=per_target(misses[:, 0]), stderr=per_target(stderr))


def _independent(hypothesis: str, equations: Floats) -> Floats:
    """Leave out the equations that follow from the others."""
    sizes = np.abs(equations[:, :-1]).max(axis=1, keepdims=True)
    if not sizes.all():
        raise InputError(f"{hypothesis!r:.100} has an equation that restricts no coefficient.")
    scaled = (equations / sizes)[:, np.append(equations[:, :-1].any(axis=0), True)]
    if np.linalg.matrix_rank(scaled[:, :-1]) == len(scaled):
        return equations
    from scipy.linalg import qr

    rank = np.linalg.matrix_rank(scaled[:, :-1])
    kept = np.sort(qr(scaled[:, :-1].T, mode="r", pivoting=True)[1][:rank])
    solution = np.linalg.lstsq(scaled[kept, :-1], scaled[kept, -1])[0]
    rounding = 1e-12 * np.abs(scaled[:, -1]).max()
    if not np.allclose(scaled[:, :-1] @ solution, scaled[:, -1], 1e-9, rounding):
        raise InputError(f"The restrictions {hypothesis!r:.100} contradict each other.")
    return equations[kept]
