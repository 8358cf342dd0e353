"""Decide whether a fit gets standard errors, and work them out."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from slopewise.core.errors import DataWarning, InputError, warn
from slopewise.core.numeric import EPSILON, Floats
from slopewise.core.thresholds import THRESHOLDS
from slopewise.inference import sandwich
from slopewise.inference.covariance import Whitening
from slopewise.inference.identification import unidentified, unit_null, variance_inflation
from slopewise.inference.results import Inference
from slopewise.inputs.dataset import Dataset
from slopewise.linalg.cholesky import inverse_root
from slopewise.options import Options
from slopewise.problem.absorbed_factor import absorbed_gram
from slopewise.problem.gram_factor import GramFactor, remeasure, whole_gram
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.loop import Iterate
from slopewise.solvers.shape import Shape

# The largest factor, in values, that a model keeps for its intervals without being asked.
MAX_KEPT_UNASKED = 2**20
# With fewer clusters than this, their errors are known to run small.
FEW_CLUSTERS = 30
_TIGHT_GAP = 1e-10
# How far from the optimum, in standard errors, a looser tolerance may leave the coefficients.
_CLOSE_ENOUGH = 0.1
# The relative error of a factor that is worth a pass to mend.
_ROUGH_FACTOR = 1e-8
_ZERO = np.zeros(1)


class _NoErrors(Exception):
    """There are no standard errors. The message ends the sentence "..., since"."""


def refuse_impossible_errors(dataset: Dataset, options: Options) -> None:
    """Refuse, before any work, errors that were asked for and cannot be had."""
    is_too_wide = dataset.source.width > THRESHOLDS.max_factor_width
    if not (is_too_wide and options.asks_for_errors) or options.is_penalised:
        return
    shape = Shape.of(dataset.source, dataset.stats)
    if not (shape.has_few_rows or shape.should_absorb):
        raise InputError(
            f"Standard errors need the Gram matrix of all {shape.width:,} columns, and the limit "
            f"is {THRESHOLDS.max_factor_width:,}, apart from one large category. Leave errors and "
            "cluster out."
        )


def estimate(
    problem: Problem, last: Iterate, factor: GramFactor | None, status: str, options: Options
) -> tuple[Inference | None, str]:
    """Return the inference for a finished fit, or else the reason why there is none."""
    try:
        _check_fit(problem, last, status, options)
        exact = factor or _exact_curvature(problem, options)
        return _infer(problem, last.point, exact, options), ""
    except _NoErrors as reason:
        if options.asks_for_errors:
            warn(f"There are no standard errors, since {reason}.", DataWarning)
        return None, str(reason)


def _check_fit(problem: Problem, last: Iterate, status: str, options: Options) -> None:
    if options.errors is None:
        raise _NoErrors("errors=None turned them off")
    if not problem.is_squared:
        raise _NoErrors("they are given only for the squared loss")
    if problem.alpha:
        raise _NoErrors("the coefficients are penalised, and so biased towards zero")
    if not problem.has_moments and Shape.of(problem.source, problem.stats).has_few_rows:
        raise _NoErrors("there are more columns than rows, so no coefficient is identified")
    if last.bound.gap <= _TIGHT_GAP or last.bound.settled:
        return
    if status != "converged":
        raise _NoErrors("the fit has not converged")
    if last.bound.gap * problem.source.rows > _CLOSE_ENOUGH**2:
        raise _NoErrors(
            "the fit has not converged closely enough for them; use method='auto' with its own tol"
        )


def _exact_curvature(problem: Problem, options: Options) -> GramFactor:
    if not problem.has_moments:
        if not options.asks_for_errors:
            raise _NoErrors("they would cost another pass; errors='classical' asks for them")
        if (shape := Shape.of(problem.source, problem.stats)).should_absorb:
            return absorbed_gram(problem, shape.levels)
    return whole_gram(problem)


def _infer(problem: Problem, point: Evaluation, exact: GramFactor, options: Options) -> Inference:
    null, rows = unit_null(exact), problem.stats.rows
    live = int(np.count_nonzero(problem.scale))
    rank = live - (0 if null is None else len(null))
    if rows <= rank:
        raise _NoErrors("there are no more rows than coefficients, and so no degrees of freedom")
    rounding = EPSILON * exact.amplification**2
    if rounding > _ROUGH_FACTOR and exact.diagonal is None:
        exact = _mended(problem, exact)
    assert exact.whitening is not None
    whitening = Whitening(problem.centre, exact.whitening, exact.diagonal, problem.fit_intercept)
    rounding = min(256 * rounding, 1e-6)

    # With no intercept, this is the share of a constant that the columns can make up.
    at_mean = exact.squared_norm(np.concatenate([problem.mean, _ZERO])[None])
    has_constant = problem.fit_intercept or bool(at_mean[0] >= 1 - rounding)
    total = problem.target_variance
    variances = np.concatenate([exact.inverse_diagonal, at_mean + 1]) / (rows - rank)
    if rank < len(variances):
        variances[unidentified(problem, exact)] = np.nan
    is_kept = options.asks_for_errors or exact.whitening.size <= MAX_KEPT_UNASKED
    classical = Inference(
        "classical",
        np.sqrt(point.data_loss)[:, None] * np.sqrt(variances),
        rows,
        rank,
        has_constant,
        point.data_loss,
        total if has_constant else total + problem.target_mean**2,
        whitening if is_kept else None,
        null if is_kept else None,
        log_weight=0.0 if problem.weight == rows else None,
        vif=variance_inflation(problem, exact),
    )
    if options.errors in ("auto", "classical"):
        return classical
    baseline = problem.target_mean * has_constant
    scoring = sandwich.Scoring.of(
        problem, point, whitening, baseline, df=rows - rank, rounding=max(rounding, 1e-10)
    )
    return _with_sandwich(classical, problem, scoring, str(options.errors))


def _mended(problem: Problem, exact: GramFactor) -> GramFactor:
    """Whiten the faint directions again on the data, which gives the accuracy of a QR factor."""
    whitening = exact.whitening
    assert whitening is not None
    faint = EPSILON * whitening**2 @ exact.scale**2 > _ROUGH_FACTOR / 100 / len(whitening)
    own, products = remeasure(problem, whitening[faint])
    curvature = np.eye(len(whitening))
    curvature[faint] = products @ whitening.T
    curvature[:, faint] = curvature[faint].T
    curvature[np.ix_(faint, faint)] = own
    root = inverse_root(curvature)
    return exact if root is None else replace(exact, whitening=root @ whitening)


def _with_sandwich(
    classical: Inference, problem: Problem, scoring: sandwich.Scoring, kind: str
) -> Inference:
    is_clustered = kind == "clustered"
    covariance, effects, count = (sandwich.clustered if is_clustered else sandwich.robust)(
        problem, scoring
    )
    if is_clustered and count < 2:
        raise _NoErrors("all the rows are in one cluster")
    stderr = np.sqrt(classical.mse)[:, None] * np.sqrt(covariance.of_parameters(scoring.whitening))
    stderr[np.isnan(classical.stderr)] = np.nan
    notes = []
    if is_clustered and (vanished := stderr < 1e-6 * classical.stderr).any():
        stderr[vanished] = np.nan
        notes.append(
            "Some coefficients have no clustered error: they are fitted within clusters, so the "
            "clusters cannot disagree about them."
        )
    if is_clustered and count < FEW_CLUSTERS:
        notes.append(f"With only {count} clusters, the standard errors are likely too small.")
    if count and not is_clustered:
        notes.append(
            f"Rows with a leverage of one, such as the only row of a level: {count:,}. Their "
            "residuals show nothing, so the robust errors give them the average noise."
        )
    wald = np.full(len(effects), np.nan)
    if covariance.cross is None:
        tested = _tested_directions(problem, scoring.whitening, classical.has_constant)
        wald[:] = [_wald(tested, *pair) for pair in zip(effects, covariance.core, strict=True)]
    return classical._replace(
        kind=kind,
        stderr=stderr,
        sandwich=covariance,
        wald=wald,
        clusters=count if is_clustered else None,
        notes=tuple(notes),
    )


def _tested_directions(problem: Problem, whitening: Whitening, has_constant: bool) -> Floats:
    """Return, as columns, the directions in which a fit can differ from the baseline."""
    if problem.fit_intercept or not has_constant:
        return np.eye(len(whitening.root))
    return np.linalg.qr((whitening.root @ problem.mean)[:, None], mode="complete")[0][:, 1:]


def _wald(tested: Floats, effects: Floats, core: Floats) -> float:
    """Return Wald's statistic as an F, or NaN if some direction has no variance to go by."""
    variances, axes = np.linalg.eigh(tested.T @ core[:-2, :-2] @ tested)
    if not len(variances) or variances[0] <= 1e-12 * variances[-1]:
        return np.nan
    return float(np.mean((effects[:-2] @ tested @ axes) ** 2 / variances))
