"""`make_data`: rows drawn from a known linear model, for lessons and experiments."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.io.arrays import as_numbers


def make_data(
    n: int,
    coef: Any,
    intercept: Any = 0.0,
    noise: Any = 1.0,
    *,
    x_range: tuple[float, float] | None = None,
    scales: Any = 1.0,
    correlation: float = 0.0,
    random_state: int | np.random.Generator | np.random.RandomState | None = 0,
) -> tuple[Floats, Floats]:
    """Draw `X`, and then `y = X @ coef + intercept + noise * normal`.

    Args:
        n: The number of rows.
        coef: One coefficient for each column, or a row of them for each of several targets.
        intercept: One number, or one for each target.
        noise: The standard deviation of the errors: one number, or one for each target.
        x_range: Draw the columns uniformly from `(low, high)`. By default they are standard normal.
        scales: Multiply the columns by this number, or by one each. Unequal scales slow descent.
        correlation: The correlation of every pair of columns. Near 1, it slows descent too.
        random_state: A seed or a NumPy generator. A seed gives the same rows in every release.

    Returns:
        `X`, with a column for each coefficient, and `y`.

    Examples:
        >>> X, y = make_data(500, [0.1], intercept=1.2, noise=0.2, x_range=(-10, 10))
        >>> X.shape, y.shape
        ((500, 1), (500,))
    """
    if not isinstance(n, Integral) or n < 1:
        raise InputError(f"n must be a whole number from 1, not {n!r:.60}.")
    coef = np.atleast_1d(as_numbers(coef, "coef"))
    if coef.ndim > 2 or not coef.size or not np.isfinite(coef).all():
        raise InputError(
            "coef must hold a finite number for each column, or a row for each target."
        )
    *targets, width = coef.shape
    intercept, noise = _finite(intercept, "intercept", targets), _finite(noise, "noise", targets)
    if (noise < 0).any():
        raise InputError("noise is a standard deviation, so it cannot be negative.")
    scales, shared = _finite(scales, "scales", [width]), float(_finite(correlation, "correlation"))
    lowest = -1 / max(width - 1, 1)
    if not lowest <= shared <= 1:
        raise InputError(
            f"The correlation of {width} columns must be from {lowest:.3g} to 1, not {shared:g}."
        )
    random = _stream(random_state)
    if x_range is None:
        X = _correlated(random.standard_normal((n, width)), shared)
    else:
        low, high = _finite(x_range, "x_range", [2])
        if not low < high:
            raise InputError(f"x_range must be (low, high) with low below high, not {x_range}.")
        X = low + (high - low) * _uniform(random, (n, width), shared)
    X *= scales
    return X, X @ coef.T + intercept + noise * random.standard_normal((n, *targets))


def _finite(given: Any, name: str, shape: list[int] | None = None) -> Floats:
    """Accept one finite number, or one for each place in `shape`."""
    values, wanted = as_numbers(given, name), tuple(shape or ())
    if values.shape not in ((), wanted) or not np.isfinite(values).all():
        several = f", or {wanted[0]} of them" if wanted else ""
        raise InputError(f"{name} must be a finite number{several}, not {given!r:.60}.")
    return np.broadcast_to(values.astype(np.float64), wanted)


def _stream(random_state: Any) -> Any:
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return random_state
    try:
        return np.random.RandomState(random_state)  # NumPy promises never to change its stream.
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state must be a seed from 0 to 2**32 - 1 or a NumPy generator, not "
            f"{random_state!r:.60}."
        ) from error


def _correlated(normal: Floats, correlation: float) -> Floats:
    """Stretch each row along the direction (1, ..., 1), and shrink it across."""
    if not correlation:
        return normal
    common = normal.mean(axis=1, keepdims=True)
    along = max(1 + (normal.shape[1] - 1) * correlation, 0)
    return np.sqrt(1 - correlation) * (normal - common) + np.sqrt(along) * common


def _uniform(random: Any, shape: tuple[int, int], correlation: float) -> Floats:
    if not correlation:
        return random.uniform(size=shape)
    from scipy.special import ndtr

    # The normal correlation that becomes the wanted one on the way through the normal CDF.
    return ndtr(_correlated(random.standard_normal(shape), 2 * np.sin(np.pi * correlation / 6)))
