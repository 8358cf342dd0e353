"""The one place where the way to solve a problem is chosen.

`make_plan` is a pure function of the data's `Shape` and the `Task`. It gives stages, each of which
runs from where the last gave up, until one of them proves the gap small enough. `core/thresholds`
holds its numbers.

Examples:
    >>> plan = make_plan(Shape(rows=100_000, width=2000, cells=200_000_000), Task())
    >>> [(stage.solver, stage.factor) for stage in plan.stages]
    [('cg', 'sampled'), ('newton', 'dense')]
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from slopewise.core.thresholds import THRESHOLDS
from slopewise.matrix.base import SMALL_CELLS
from slopewise.objective.losses import name_of
from slopewise.options.checked import Options
from slopewise.options.methods import SMOOTH_LOSSES
from slopewise.problem.problem import Problem
from slopewise.solvers.shape import Shape

_SOLVER_TITLES = {
    "active_set": "active-set Newton steps",
    "homotopy": "active-set Newton steps under a falling penalty",
    "proximal": "accelerated proximal descent",
    "first_fit": "a step to a first fit",
    "interpolation": "least squares",
    "damped_newton": "damped Newton steps",
    "near_kinks": "Newton's method on a smoothed loss, finished near the kinks,",
    "polishing": "damped Newton steps",
    "interior_point": "a primal-dual interior-point method",
    "column_generation": "exact solutions",
    "dual_ascent": "dual coordinate ascent",
    "lbfgs": "L-BFGS",
    "absorption": "conjugate gradients",
}
_FACTOR_TITLES = {
    "diagonal": "standardised columns",
    "dense": "the whole Gram matrix",
    "features": "the Gram matrix of the features",
    "sampled": "the Gram matrix of sampled rows",
    "absorbed": "the Gram matrix with a large category absorbed",
    "levels": "the levels of the absorbed categories",
    "row_side": "the Gram matrix of the rows",
    "common_columns": "the most common columns, on the rows' side",
    "working_set": "working sets of columns",
}


class Stage(NamedTuple):
    """One solver, with what preconditions it and what bounds its gap.

    Attributes:
        solver: For the squared loss "newton" or "cg", and with L1 or bounds "active_set",
            "homotopy" or "proximal". For a robust loss "first_fit", "interpolation",
            "damped_newton", "near_kinks", "interior_point", "polishing", "column_generation",
            "dual_ascent" or "lbfgs". A named method has its own name. "absorption" takes fixed
            effects out of the columns, and the later stages fit what is left.
        factor: "diagonal", "dense", "sampled", "absorbed", "levels", "row_side",
            "common_columns", "features" (dense, without the targets), "working_set" or "none".
        certificate: "curvature" (a matrix below the Hessian), "ridge" (the ridge term alone),
            "duality", "forest" (a flow on a spanning forest of the levels), "reference" (a fit by
            the automatic method) or "estimate" (no proof).
        max_steps: The steps after which the next stage takes over.
    """

    solver: str
    factor: str
    certificate: str
    max_steps: int | None = None

    def describe(self) -> str:
        """Say in words what a stage of the automatic method does."""
        if self.solver in ("newton", "cg"):
            return f"descent preconditioned by {_FACTOR_TITLES[self.factor]}"
        return f"{_SOLVER_TITLES[self.solver]} on {_FACTOR_TITLES[self.factor]}"


class Plan(NamedTuple):
    """How a fit sets out. Most fits end in their first stage: `Model.stage` says where."""

    stages: tuple[Stage, ...]


class Task(NamedTuple):
    """What the choice of a plan knows of the objective and the options."""

    loss: str = "squared"
    is_penalised: bool = False
    has_l1: bool = False
    method: str = "auto"
    precondition: str = "scale"
    has_tolerance: bool = True
    wants_errors: bool = False
    is_bounded: bool = False
    spares_features: bool = False

    @property
    def has_kinks(self) -> bool:
        return self.has_l1 or self.is_bounded

    @property
    def is_uneven(self) -> bool:
        """Whether some features have limits, or go without the penalty that others have."""
        return self.is_bounded or self.spares_features

    @classmethod
    def of(cls, options: Options) -> Task:
        objective = options.loss, options.is_penalised, options.has_l1
        asked = options.tol is not None, options.asks_for_errors
        return cls(*objective, options.method, options.precondition, *asked, options.is_bounded)

    @classmethod
    def of_problem(cls, problem: Problem) -> Task:
        """Return the task of solving a problem by the automatic method."""
        task = cls(name_of(problem.loss), problem.alpha > 0, problem.has_l1)
        return task._replace(is_bounded=problem.is_bounded, spares_features=problem.spares_features)


NEWTON = Stage("newton", "dense", "curvature")
ABSORPTION = Stage("absorption", "levels", "forest")
_FACTOR_OF_OPTION = {"none": "none", "scale": "diagonal", "full": "dense"}


def starts_with_moments(shape: Shape, task: Task) -> bool:
    """Tell whether the first pass gathers the whole Gram matrix, or only each column's own."""
    if shape.is_narrow:
        return not _keeps_targets_apart(shape, task)
    if shape.width > THRESHOLDS.max_factor_width:
        return False
    is_robust = task.loss != "squared" and not absorbs_first(shape, task)
    if task.precondition == "full" or (is_robust and factors_first(shape, task)):
        return True
    needs_inverse = task.wants_errors and not task.is_penalised
    return needs_inverse and not (shape.has_few_rows or shape.should_absorb)


def _keeps_targets_apart(shape: Shape, task: Task) -> bool:
    is_plain = task.loss == "squared" and task.method == "auto" and not task.has_kinks
    return is_plain and not task.wants_errors and shape.has_many_targets


def categories_to_absorb(
    shape: Shape, task: Task, categories: Sequence[range], absorbs_others: bool
) -> list[range]:
    """Choose the categories among the features that `ABSORPTION` takes, as if `absorb` had them.

    Their levels then get no standard errors, so it takes none while a direct factor is cheap.
    """
    if task.loss != "squared" or task.is_penalised or task.method not in ("auto", "exact"):
        return []
    is_direct = shape.is_narrow or (
        shape.width - len(shape.levels) <= THRESHOLDS.max_direct_levels
        and (shape.should_absorb or shape.can_factor)
    )
    if shape.width <= THRESHOLDS.narrow_width if absorbs_others else is_direct:
        return []
    large = [levels for levels in categories if len(levels) >= THRESHOLDS.large_category]
    return large if shape.width - sum(map(len, large)) <= THRESHOLDS.narrow_width else []


def make_plan(shape: Shape, task: Task) -> Plan:
    """Choose the stages."""
    # On the rows' side, every column is weighed by one over its penalty.
    lacks_row_side = task.spares_features and shape.has_few_rows
    if task.method == "exact":
        return Plan((NEWTON if lacks_row_side else _direct(shape),))
    if task.method != "auto":
        factor = _FACTOR_OF_OPTION[task.precondition]
        return Plan((Stage(task.method, factor, _side_certificate(shape, task)),))
    if task.loss != "squared":
        return Plan(tuple(_robust(shape, task)))
    if lacks_row_side and not task.has_kinks:
        return Plan(tuple(_ridge_on_columns(shape)))
    return Plan(tuple(_lasso(shape) if task.has_kinks else _least_squares(shape, task)))


def _direct(shape: Shape) -> Stage:
    """Newton's method, on whichever exact factor is smallest."""
    if shape.should_absorb:
        return Stage("newton", "absorbed", "curvature")
    if shape.has_few_rows and shape.can_factor:
        return Stage("newton", "row_side", "duality")
    return NEWTON


def _least_squares(shape: Shape, task: Task) -> Iterator[Stage]:
    """Factor at once if that is cheap, and else once cheaper steps have cost as much."""
    if shape.has_moments:
        yield NEWTON
        return
    if _keeps_targets_apart(shape, task):
        yield Stage("newton", "features", "curvature")
        return
    if task.is_penalised and _has_short_columns(shape):
        steps = min(THRESHOLDS.row_side_steps, shape.passes_for_factoring(THRESHOLDS.sparse_read))
        if steps > THRESHOLDS.min_scaled_steps:
            yield Stage("cg", "common_columns", "duality", steps)
    if not (shape.can_factor or shape.should_absorb):
        yield Stage("cg", "diagonal", _matrix_free_certificate(task))
        return
    if not (shape.is_narrow or shape.should_absorb):
        affordable = shape.passes_for_factoring(THRESHOLDS.sparse_read * shape.targets)
        is_sparse = not shape.is_dense and affordable > THRESHOLDS.min_scaled_steps
        if shape.is_dense and not shape.has_few_rows:
            yield Stage("cg", "sampled", "curvature", THRESHOLDS.sampled_steps)
        elif is_sparse and task.is_penalised:
            yield Stage("cg", "diagonal", "ridge", affordable)
        elif is_sparse and _proves_without_inverse(shape):
            yield Stage("cg", "diagonal", "curvature", affordable)
    yield (direct := _direct(shape))
    is_narrow_enough = shape.width <= THRESHOLDS.max_factor_width
    if direct.factor == "row_side" and task.is_penalised and is_narrow_enough:
        # A penalty fixes the columns' units, so on the rows' side a huge one can swamp the rest.
        yield NEWTON


def _ridge_on_columns(shape: Shape) -> Iterator[Stage]:
    """Solve with few rows, but without their Gram matrix."""
    if shape.width > THRESHOLDS.max_factor_width:
        yield Stage("cg", "diagonal", "ridge")
        return
    if shape.width > THRESHOLDS.narrow_width:
        yield Stage("cg", "diagonal", "ridge", THRESHOLDS.row_side_steps)
    yield NEWTON


def _has_short_columns(shape: Shape) -> bool:
    """Tell whether vectors as long as a row would cost more than the passes do."""
    is_matrix = shape.has_few_rows and not (shape.is_dense or shape.levels)
    is_wide = shape.width > THRESHOLDS.columns_per_row * shape.rows
    return is_matrix and is_wide and shape.cells < THRESHOLDS.short_column * shape.width


def _proves_without_inverse(shape: Shape) -> bool:
    is_matrix = shape.is_in_memory and not shape.levels
    return is_matrix and THRESHOLDS.max_sparse_inverse < shape.width < shape.rows


def _matrix_free_certificate(task: Task) -> str:
    return "ridge" if task.is_penalised else "estimate"


def _side_certificate(shape: Shape, task: Task) -> str:
    """A named method cannot tell how close it is, so that is measured on the side."""
    if task.loss == "squared" and not task.has_kinks:
        if shape.is_narrow:
            return "curvature"
        if not (task.has_tolerance or shape.can_factor):
            return _matrix_free_certificate(task)
    return "reference"


def _lasso(shape: Shape) -> Iterator[Stage]:
    """Sparse rows make passes cheap, so they get as many as a Gram matrix would have cost."""
    if shape.has_moments:
        yield Stage("active_set", "dense", "duality")
        return
    if shape.is_mostly_zeros:
        yield Stage("proximal", "diagonal", "duality", THRESHOLDS.proximal_steps)
    elif shape.rows < shape.width:
        yield Stage("homotopy", "working_set", "duality")
    yield Stage("active_set", "working_set", "duality")
    yield Stage("proximal", "diagonal", "duality")  # If the support outgrows a working set.


def absorbs_first(shape: Shape, task: Task) -> bool:
    """Tell whether a robust loss has the largest category eliminated from every Hessian."""
    levels, others = len(shape.levels), shape.width - len(shape.levels)
    if task.has_l1 or task.is_uneven or levels < max(THRESHOLDS.min_absorbed_levels, others):
        return False
    fits = others * shape.width <= THRESHOLDS.max_factor_width**2
    return fits and others <= THRESHOLDS.max_unabsorbed_width and shape.width < shape.rows


def working_rows(shape: Shape, factor: str) -> int:
    """Return how many rows a robust loss may hold at once, to finish on those near a kink."""
    if factor == "absorbed":
        others = shape._replace(width=shape.width - len(shape.levels))
        return max(others.working_rows, THRESHOLDS.held_rows_per_level * shape.width)
    return shape.working_rows


def path_solver(shape: Shape, is_sparse_matrix: bool) -> str:
    """Name what solves a squared loss at many strengths of an L1 penalty."""
    if shape.has_moments:
        return "gram"
    return "coordinates" if is_sparse_matrix else "working_sets"


def compiles_path(shape: Shape) -> bool:
    """Tell whether such a path changes its signs often enough to be worth loading Numba."""
    most_non_zero = min(shape.rows, shape.width)
    return most_non_zero > THRESHOLDS.max_uncompiled_width or shape.cells > SMALL_CELLS


def sweeps_for_working_set(shape: Shape, columns: int) -> float:
    """Count the passes over sparse rows that cost as much as solving on this many columns."""
    if columns >= THRESHOLDS.max_working_set:
        return math.inf
    return THRESHOLDS.proximal_steps + columns**3 / (10 * (shape.cells + 8 * shape.width))


def has_cheap_gram(shape: Shape, columns: int) -> bool:
    """Tell whether the Gram matrix of some sparse columns costs less than proximal steps would."""
    per_row = shape.cells / shape.rows
    work = shape.rows * min(per_row, columns) ** 2 / 2 + columns**3 / THRESHOLDS.sparse_read
    return columns <= THRESHOLDS.narrow_width and work < THRESHOLDS.proximal_steps * shape.cells / 2


def stacks_strengths(shape: Shape, task: Task, proves: bool) -> bool:
    """Tell whether a robust loss fits the strengths of a path as one stack, by shared products.

    A stack only smooths a kink, which will do for a fit that is scored and not returned.
    """
    is_narrow = shape.has_moments and shape.width <= THRESHOLDS.max_stacked_width
    if task.loss == "squared" or not is_narrow:
        return False
    rows_per_column = (shape.rows - shape.idle_rows) / (shape.width + 1)
    if task.loss in SMOOTH_LOSSES:
        return rows_per_column >= THRESHOLDS.stacked_rows
    return not proves and rows_per_column >= THRESHOLDS.stacked_rows_at_kinks


def factors_first(shape: Shape, task: Task) -> bool:
    """Tell whether a robust loss has the columns' Gram matrix factored from the start."""
    if shape.width <= THRESHOLDS.narrow_width or shape.has_moments:
        return True
    if shape.has_few_rows or not shape.can_factor:
        return False
    return not task.is_penalised or (shape.is_dense and not task.has_l1)


def _robust(shape: Shape, task: Task) -> Iterator[Stage]:
    """On wide data, do without a matrix for as long as an exact method would take."""
    if absorbs_first(shape, task):
        yield from _robust_on_gram(shape, task, "absorbed")
        return
    if factors_first(shape, task):
        yield from _robust_on_gram(shape, task)
        return
    is_smooth = task.loss in SMOOTH_LOSSES
    # On the rows' side every column needs a penalty, unless none has one or a limit.
    suits_rows = not (task.spares_features if task.is_penalised else task.is_bounded)
    has_row_side = shape.has_few_rows and shape.can_factor and suits_rows
    can_factor = has_row_side or shape.width <= THRESHOLDS.max_factor_width
    has_zeros = task.has_l1 or (task.is_bounded and not task.is_penalised)
    if shape.has_few_rows and shape.can_factor and not task.is_penalised:
        yield Stage("interpolation", "row_side", "duality")
    is_dual = shape.has_random_access and not (is_smooth or task.is_uneven)
    solver = "dual_ascent" if is_dual else "lbfgs"
    matrix_free = Stage(solver, "diagonal", "duality" if task.is_penalised else "estimate")
    patience = shape.passes_for_factoring(THRESHOLDS.robust_read)
    if has_zeros:
        patience = min(patience, THRESHOLDS.support_steps)
    if patience and (has_zeros or can_factor):
        yield matrix_free._replace(max_steps=patience * (5 if is_smooth else 1))
    if has_zeros:
        yield Stage("column_generation", "working_set", "duality")
    if has_row_side:
        yield Stage("interior_point", "row_side", matrix_free.certificate)
    elif can_factor:
        yield from _robust_on_gram(shape, task)
    else:
        yield matrix_free


def _robust_on_gram(shape: Shape, task: Task, factor: str = "dense") -> Iterator[Stage]:
    """Follow a smoothed loss by Newton's method, and leave what is hard to interior points."""
    stage = partial(Stage, factor=factor, certificate="duality")
    rows, is_smooth = shape.rows - shape.idle_rows, task.loss in SMOOTH_LOSSES
    are_long = shape.is_in_memory and shape.cells > THRESHOLDS.long_row * shape.rows
    are_many = rows > (5 if are_long else 2) * working_rows(shape, factor)
    can_copy = shape.is_in_memory or shape.cells <= THRESHOLDS.max_held_cells
    steps = THRESHOLDS.newton_steps + rows // THRESHOLDS.rows_per_newton_step
    yield stage("first_fit")
    if are_many and not (can_copy and shape.rows <= THRESHOLDS.max_held_rows):
        yield stage("near_kinks")
        return
    if are_many:
        yield stage("near_kinks", max_steps=steps)
    elif is_smooth and not (task.has_l1 and rows < 3 * shape.width):
        # With fewer rows for each column, most of the steps would go on guessing the zeros.
        yield stage("damped_newton", max_steps=steps)
    yield stage("interior_point")
    if is_smooth:
        yield stage("polishing", max_steps=THRESHOLDS.polishing_steps)
