"""Decide whether a fit gets standard errors, and work them out."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from slopewise.core.errors import DataWarning, InputError, warn
from slopewise.core.numeric import EPSILON, Floats, on_host, ratio
from slopewise.core.thresholds import THRESHOLDS
from slopewise.inference import newey_west, sandwich
from slopewise.inference.covariance import Whitening
from slopewise.inference.identification import unidentified, unit_null, variance_inflation
from slopewise.inference.results import Inference, Way
from slopewise.inference.scores import Absorbed, SandwichSums, Scoring, log_weights
from slopewise.inputs.dataset import Dataset
from slopewise.io.labels import cluster_ways
from slopewise.linalg.cholesky import inverse_root
from slopewise.options import Options
from slopewise.options.methods import default_tolerance
from slopewise.problem.absorbed_factor import absorbed_gram
from slopewise.problem.gram_factor import GramFactor, remeasure, whole_gram
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.loop import Iterate
from slopewise.solvers.shape import Shape
from slopewise.sources.block import Block
from slopewise.sources.root_source import RootSource

# The largest factor, in values, that a model keeps for its intervals without being asked.
MAX_KEPT_UNASKED = 2**20
# How far from the optimum, in standard errors, a looser tolerance may leave the coefficients.
_CLOSE_ENOUGH = 0.1
# The relative error of a factor that is worth a pass to mend.
_ROUGH_FACTOR = 1e-8
_ZERO = np.zeros(1)
_NO_CLUSTERED_ERROR = (
    "Some coefficients have no clustered error: they are fitted within clusters, so the clusters "
    "cannot disagree about them"
)
_NEGATIVE_VARIANCE = ", or clustering in several ways has made their variance negative"


class _NoErrors(Exception):
    """There are no standard errors. The message ends the sentence "..., since"."""


def refuse_impossible_errors(dataset: Dataset, options: Options) -> None:
    """Refuse, before any work, errors that were asked for and cannot be had."""
    if options.counts is not None:
        for row, count in dataset.source.sum(_first_fraction)[:1]:
            place = dataset.source.place(row)
            raise InputError(f"counts must be whole numbers, but it has {count:g} at {place}.")
    is_too_wide = dataset.source.width > THRESHOLDS.max_factor_width
    if not (is_too_wide and options.asks_for_errors) or options.is_penalised:
        return
    shape, can_absorb = Shape.of(dataset.source, dataset.stats), _can_absorb(options)
    if not (shape.has_few_rows or (shape.should_absorb and can_absorb)):
        raise InputError(
            f"Standard errors need the Gram matrix of all {shape.width:,} columns, and the limit "
            f"is {THRESHOLDS.max_factor_width:,}{', apart from one large category' * can_absorb}. "
            "Leave errors and cluster out."
        )


def _first_fraction(block: Block) -> list[tuple[int, float]]:
    counts = _ZERO if block.weights is None else on_host(block.weights)
    return [(block.start + int(row), float(counts[row])) for row in np.flatnonzero(counts % 1)[:1]]


def _can_absorb(options: Options) -> bool:
    """Tell whether these errors can be had with a category's levels held as a diagonal."""
    return options.loss == "squared" and options.errors != "hac"


def observations(problem: Problem, options: Options) -> int:
    """Return the number of rows with positive weight, or that of the rows which they stand for."""
    return problem.stats.rows if options.counts is None else round(problem.weight)


def estimate(
    problem: Problem,
    last: Iterate,
    factor: GramFactor | None,
    status: str,
    options: Options,
    absorbed: Absorbed = Absorbed(),  # noqa: B008
) -> tuple[Inference | None, str]:
    """Return the inference for a finished fit, or else the reason why there is none.

    `factor` is the exact inverse of the columns' Gram matrix, if it is at hand.
    """
    try:
        _check_fit(problem, last, status, options)
        exact = _exact_curvature(problem, factor, options)
        return _infer(problem, last.point, exact, options, absorbed), ""
    except _NoErrors as reason:
        if options.asks_for_errors:
            warn(f"There are no standard errors, since {reason}.", DataWarning)
        return None, str(reason)


def _check_fit(problem: Problem, last: Iterate, status: str, options: Options) -> None:
    if options.errors is None:
        raise _NoErrors("errors=None turned them off")
    if options.loss == "epsilon_insensitive":
        raise _NoErrors("they are given only for the squared, Huber and quantile losses")
    if problem.alpha:
        raise _NoErrors("the coefficients are penalised, and so biased towards zero")
    if problem.is_bounded:
        raise _NoErrors("the coefficients have bounds, which the usual formulas ignore")
    if not (problem.is_squared or options.asks_for_errors):
        raise _NoErrors("they would cost further passes; errors='robust' asks for them")
    if not problem.has_moments and Shape.of(problem.source, problem.stats).has_few_rows:
        raise _NoErrors("there are more columns than rows, so no coefficient is identified")
    if last.bound.gap <= default_tolerance("auto", options.loss, False) or last.bound.settled:
        return
    if status != "converged":
        raise _NoErrors("the fit has not converged")
    if last.bound.gap * max(problem.source.rows, observations(problem, options)) > _CLOSE_ENOUGH**2:
        raise _NoErrors(
            "the fit has not converged closely enough for them; use method='auto' with its own tol"
        )


def _exact_curvature(problem: Problem, known: GramFactor | None, options: Options) -> GramFactor:
    if known is not None and (known.diagonal is None or _can_absorb(options)):
        return known
    if not problem.has_moments:
        if not options.asks_for_errors:
            raise _NoErrors("they would cost another pass; errors='classical' asks for them")
        shape = Shape.of(problem.source, problem.stats)
        if shape.should_absorb and _can_absorb(options):
            return absorbed_gram(problem, shape.levels)
    return whole_gram(problem)


def _infer(
    problem: Problem, point: Evaluation, exact: GramFactor, options: Options, absorbed: Absorbed
) -> Inference:
    null, rows = unit_null(exact), observations(problem, options) - absorbed.singletons
    live = int(np.count_nonzero(problem.scale))
    rank = live - (0 if null is None else len(null)) + absorbed.rank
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
    if rank - absorbed.rank < len(variances):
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
        vif=variance_inflation(problem, exact),
        absorbed=absorbed.rank,
        singletons=absorbed.singletons,
    )
    if options.errors in ("auto", "classical"):
        return classical
    scoring = Scoring(
        whitening,
        whitening.basis(),
        problem.centred(point.params),
        baseline=problem.target_mean * has_constant,
        unit=ratio(np.ones(1), np.sqrt(point.data_loss)),
        weight=problem.weight,
        rows=rows,
        df=rows - rank,
        rounding=max(rounding, 1e-10),
        has_counts=options.counts is not None,
        absorbed=absorbed,
    )
    return _with_sandwich(classical, variances, problem, point, scoring, options)


def with_likelihood(
    inference: Inference, problem: Problem, is_weighted: bool, options: Options
) -> Inference:
    """Fill in `log_weight`, unless that would take a pass which nobody asked for."""
    source = problem.source
    if inference.log_weight is not None:
        return inference
    if options.counts is not None or (not is_weighted and problem.weight == problem.stats.rows):
        return inference._replace(log_weight=0.0)
    if isinstance(source, RootSource) or not (source.is_in_memory or options.asks_for_errors):
        return inference
    whole = source.in_memory()
    logs = source.sum(log_weights) if whole is None else log_weights(whole)
    return inference._replace(log_weight=_mean_log_weight(problem, logs))


def _mean_log_weight(problem: Problem, logs: float) -> float:
    rows = problem.stats.rows
    return logs / rows - float(np.log(problem.weight / rows))


def _with_sandwich(
    classical: Inference,
    classical_variances: Floats,
    problem: Problem,
    point: Evaluation,
    scoring: Scoring,
    options: Options,
) -> Inference:
    """`classical_variances` are in units of the mean squared error, as the sandwich's are."""
    result, kind, bread = classical, str(options.errors), None
    if not problem.is_squared:
        from slopewise.inference.robust_losses import linearise

        if (linear := linearise(problem, point, scoring, kind in ("robust", "hc1"))) is None:
            raise _NoErrors("the residuals near zero are tied, or too few, to show their density")
        scoring, mse, bread = linear
        result = result._replace(mse=mse, total=mse, is_least_squares=False)
    sums, lags = _sum_scores(problem, scoring, classical.null, options)
    covariance, (effects, logs), clusters, notes = sums
    if min(clusters, default=2) < 2:
        raise _NoErrors("all the rows are in one cluster")
    if bread is not None:
        covariance = covariance._replace(core=bread @ covariance.core @ bread)
        effects = effects * ratio(np.ones(1), np.sqrt(result.mse) * scoring.unit)[:, None]
    variances = covariance.of_parameters(scoring.whitening)
    variances[:, np.isnan(classical_variances)] = np.nan
    is_lost = (variances < 1e-12 * classical_variances) & (result.mse > 0)[:, None]
    if clusters and is_lost.any():
        variances[is_lost] = np.nan
        notes = (_NO_CLUSTERED_ERROR + _NEGATIVE_VARIANCE * (len(clusters) > 1) + ".", *notes)
    wald = np.full(len(effects), np.nan)
    if covariance.cross is None:
        tested = _tested_directions(problem, scoring.whitening, classical.has_constant)
        wald[:] = [_wald(tested, *pair) for pair in zip(effects, covariance.core, strict=True)]
    ways = cluster_ways(options.cluster).values()
    names = (given if isinstance(given, str) else "" for given in ways)
    return result._replace(
        kind=kind,
        stderr=np.sqrt(result.mse)[:, None] * np.sqrt(variances),
        sandwich=covariance,
        wald=wald,
        clusters=min(clusters, default=None),
        ways=tuple(map(Way, names, clusters)),
        lags=lags,
        log_weight=0.0 if scoring.has_counts else _mean_log_weight(problem, logs),
        notes=notes,
    )


def _sum_scores(
    problem: Problem, scoring: Scoring, null: Floats | None, options: Options
) -> tuple[SandwichSums, int | None]:
    """Make the pass for the kind of errors that the options name. Returns any lags too."""
    source = problem.source
    if options.errors == "hac":
        over_periods = newey_west.over_rows if options.time is None else newey_west.over_time
        return over_periods(source, scoring, options.lags)
    if options.errors == "clustered":
        return sandwich.clustered(source, scoring, [*cluster_ways(options.cluster)], null), None
    # Leverage does not shrink a quantile's scores, which have one size whatever the residual.
    leaves_out = options.errors == "robust" and options.loss != "quantile"
    return sandwich.robust(source, scoring, leaves_out), None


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
