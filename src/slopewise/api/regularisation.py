"""`path`: the fit at many strengths of penalty."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from slopewise.api.session import Session
from slopewise.core.errors import ConvergenceWarning, InputError, warn
from slopewise.core.numeric import Floats
from slopewise.inputs.dataset import Dataset
from slopewise.io.arrays import as_numbers
from slopewise.model.penalty_paths import RegularisationPath
from slopewise.objective.losses import Loss
from slopewise.objective.penalties import penalty_units
from slopewise.options import Options
from slopewise.options.declarations.objective import is_chosen
from slopewise.options.signatures import FitOptions, lists_options
from slopewise.solvers.clipping import clipping_limits
from slopewise.solvers.constant_columns import into_intercept, out_of_intercept, with_intercept
from slopewise.solvers.penalty_path import plan_grid
from slopewise.solvers.posing import pose
from slopewise.solvers.robust_path import path_solver_for
from slopewise.solvers.start import starting_point
from slopewise.validation.cross_validation import search_for
from slopewise.validation.search import follows_moments, with_some_alpha

# These shape one model's history or errors, of which a path keeps neither.
_FOR_ONE_FIT = ("validation", "patience", "errors", "cluster", "lags", "time", "record", "callback")


@lists_options(FitOptions, without=_FOR_ONE_FIT)
def path(
    X: Any,
    y: Any = None,
    alphas: Any = None,
    *,
    sample_weight: Any = None,
    **options: Unpack[FitOptions],
) -> RegularisationPath:
    """Fit at many strengths of penalty, from the strongest down, each starting at the last.

    Args:
        X: Anything that `fit` takes: an array, a sparse matrix, a dataframe or files.
        y: The target. A table can name its own with `target`.
        alphas: The strengths, in the order that the result should have. By default about a
            hundred, falling from one that leaves nothing of the fit; the penalty is then on the
            standardised coefficients, except for a sparse matrix.
        sample_weight: A relative weight for each row.
        **options: The options of `fit`. `l1_ratio=1` gives the lasso's path, and the default
            ridge's. `alpha="cv"` or `"cv1se"` also scores each strength by cross-validation.

    Examples:
        >>> result = path([[0, 1], [1, 0], [2, 2], [3, 1]], [0, 2, 4, 6], [3, 1, 0.1], l1_ratio=1)
        >>> result.coef.round(2)
        array([[0.  , 0.  ],
               [1.2 , 0.  ],
               [1.92, 0.  ]])
    """
    validates = _check_options(options)
    alphas = None if alphas is None else _as_alphas(alphas)
    with (
        Session({**options, "alpha": options.get("alpha") or "cv"}) as session,
        np.errstate(all="ignore"),
    ):
        dataset, checked = session.load(X, y, sample_weight), session.options
        for limits in clipping_limits(dataset.source, checked):
            result, loss = _follow(limits.clip(dataset), alphas, checked, validates)
            if limits.are_idle(dataset.source, loss, result.params):
                return result
        return _follow(dataset, alphas, checked, validates)[0]


def _check_options(options: Mapping[str, Any]) -> bool:
    """Refuse what a path would ignore, and tell whether cross-validation was asked for."""
    for name in _FOR_ONE_FIT:
        if options.get(name) is not None:
            raise InputError(f"{name} applies to one fit, and has no meaning for a path.")
    alpha = options.get("alpha")
    validates = is_chosen(alpha)
    if alpha is not None and not validates:
        raise InputError(
            "A path takes its strengths from alphas. Its alpha can only be 'cv' or 'cv1se'."
        )
    for name in ("cv", "groups", "alpha_per_target"):
        if options.get(name) is not None and options[name] is not False and not validates:
            raise InputError(f"{name} has no meaning without alpha='cv'.")
    return validates


def _as_alphas(given: Any) -> Floats:
    alphas = as_numbers(given, "alphas").astype(np.float64)
    if alphas.ndim != 1 or not len(alphas):
        raise InputError(f"alphas must be a list of one or more strengths, not {given!r:.60}.")
    is_sound = (alphas >= 0) & (alphas < np.inf)
    if not is_sound.all():
        place = int(is_sound.argmin())
        raise InputError(
            f"alphas must be finite numbers from 0, but item {place} is {alphas[place]}."
        )
    return alphas


def _follow(
    dataset: Dataset, alphas: Floats | None, options: Options, validates: bool
) -> tuple[RegularisationPath, Loss]:
    """Return the path and its loss."""
    if alphas is not None and options.standardize_penalty == "auto":
        options = options.changed(standardize_penalty=False)
    single, curve = with_some_alpha(dataset, options), None
    if validates:
        scoring = search_for(dataset, options)
        dataset = scoring.dataset
        if alphas is None:
            curve = scoring.search()
            alphas = curve.alphas
        else:
            curve = scoring.extend(np.unique(alphas)[::-1])
            scoring.warn_if_rough(curve)
    elif follows_moments(dataset, options):
        dataset = dataset.with_moments()
    problem = pose(dataset, single, finds_delta=False)
    solved = with_intercept(problem)
    if alphas is None:
        grid = plan_grid(solved, single)
        alphas = grid.alphas(0, grid.length)

    order, start = np.argsort(-alphas, kind="stable"), starting_point(problem, single)
    params, (gaps, open_gaps) = np.empty((len(alphas), *start.shape)), np.empty((2, len(alphas)))
    left = order
    for fits in path_solver_for(solved, into_intercept(problem, start), single).follow(
        alphas[order]
    ):
        places, left = np.split(left, [len(fits.gaps)])
        params[places], gaps[places], open_gaps[places] = fits
    if single.tol is not None and len(short := order[~(open_gaps[order] <= single.tol)]):
        warn(
            f"{len(short):,} of the {len(alphas):,} fits on the path stopped short of "
            f"tol={single.tol:g}, from alpha={alphas[short[0]]:.3g} down, with gaps of up to "
            f"{gaps[short].max():.2g}. To get closer, set a larger max_epochs.",
            ConvergenceWarning,
        )
    units = penalty_units(problem.variance, True, dataset.design.binary)[:-1]
    result = RegularisationPath(
        alphas=alphas,
        params=out_of_intercept(problem, params),
        gaps=gaps,
        feature_names=dataset.design.feature_names,
        target_names=dataset.design.target_names,
        spread=np.where(problem.variance > 0, units, 0),
        l1_ratio=single.l1_ratio,
        standardize_penalty=single.standardize_penalty is True,
        validation_curve=curve,
    )
    return result, problem.loss
