"""What the report's slider needs to re-run plain descent: the loss as a few independent parabolas.

Along each eigenvector of its Hessian, a squared loss is a parabola of its own. Descent on them all,
one number each, is the same descent as on the data.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.core.thresholds import THRESHOLDS
from slopewise.options.methods import LOSS_PARAMETERS
from slopewise.problem.problem import Problem
from slopewise.solvers.classic.coordinates import coordinates
from slopewise.solvers.classic.spectrum import Spectrum
from slopewise.solvers.posing import pose
from slopewise.views.scene import Scene

# Each is a pass over wide data, and gives one more exact step.
LANCZOS_STEPS = 20


def slider_data(scene: Scene) -> dict[str, Any] | None:
    """Describe the squared loss and any ridge term from the runs' start, unless it is flat."""
    main, output = scene.main, scene.output
    problem, best = main.problem, main.optimum
    if problem.is_bounded:  # Projected steps do not follow the parabolas.
        return None
    source, is_own = problem.source, problem.is_squared and not problem.has_l1
    if not is_own:
        ridge = {"alpha": problem.alpha * (1 - problem.penalty.l1_ratio), "l1_ratio": 0.0}
        options = main.options.changed(loss="squared", **ridge, **dict.fromkeys(LOSS_PARAMETERS))
        problem, best = pose(main.rows_of_fit(), options), main.solve(options).params
    assert best is not None
    start = problem.evaluate(main.params_of(scene.runs[0])[0])
    systems = {
        name: _parabolas(problem, name, start.gradient[[output]]) for name in ("none", "scale")
    }
    if not all(curvatures.max(initial=0) > 0 for curvatures, _ in systems.values()):
        return None
    is_narrow = source.width <= THRESHOLDS.narrow_width
    return {
        "isOwnLoss": is_own,
        "startLoss": start.loss[output],
        "bestLoss": problem.evaluate(best).loss[output],
        "stepChoices": [20, 100, 1000, 10_000] if is_narrow else [LANCZOS_STEPS],
        "systems": {
            name: {"curvatures": curvatures.tolist(), "slopes": slopes.tolist()}
            for name, (curvatures, slopes) in systems.items()
        },
    }


def _parabolas(problem: Problem, precondition: str, gradient: Floats) -> tuple[Floats, Floats]:
    """Return the curvature of each parabola, in rising order, and its slope at the start."""
    is_narrow = problem.source.width <= THRESHOLDS.narrow_width
    problem = problem.with_moments() if is_narrow else problem
    system = coordinates(problem, precondition)
    curvature, slope = (
        Spectrum(problem, system),
        system.scale_gradient(system.gradient(problem, gradient))[0],
    )
    if is_narrow:
        basis: Floats = np.eye(len(slope))
        products = curvature.matvec(basis)
    else:
        basis, products = _krylov_basis(curvature, slope)
    values, vectors = np.linalg.eigh(products @ basis.T)
    return np.maximum(values, 0), vectors.T @ (basis @ slope)


def _krylov_basis(curvature: Spectrum, slope: Floats) -> tuple[Floats, Floats]:
    """Lanczos's method: an orthonormal basis of all the places that the first steps can reach."""
    basis, products, vector = np.empty((0, len(slope))), np.empty((0, len(slope))), slope
    for _ in range(LANCZOS_STEPS):
        size = np.linalg.norm(vector)
        for _ in range(2):  # Once leaves rounding errors that grow.
            vector = vector - (basis @ vector) @ basis
        if not np.linalg.norm(vector) > 1e-14 * size:
            break
        basis = np.vstack([basis, vector / np.linalg.norm(vector)])
        products = np.vstack([products, curvature.matvec(basis[-1:])])
        vector = products[-1]
    return basis, products
