"""The tails of Student's t and of F.

They are written out because importing `scipy.special` takes 0.13 s, which would add a third
to a small fit from the shell. The tests hold them to SciPy's values.
"""

from __future__ import annotations

import math
from functools import lru_cache

_MAX_TERMS = 10_000
# From here on, Stirling's series is exact to rounding.
_STIRLING_FROM = 100
# Smaller chances soon round to zero.
_LEAST_P = 1e-300


def format_p(p: float) -> str:
    """Write a p value, never as 0."""
    return f"<{_LEAST_P:g}" if p < _LEAST_P else f"{p:.3g}"


def f_tail(value: float, numerator_df: int, denominator_df: int) -> float:
    """Return the chance that an F statistic exceeds `value`."""
    odds = float(value) * numerator_df / denominator_df
    if not 0 < odds < math.inf:
        return math.nan if math.isnan(odds) else float(odds <= 0)
    a, b = denominator_df / 2, numerator_df / 2
    if odds > (b + 1) / (a + 1):
        return _beta_tail(a, b, -math.log1p(odds), -math.log1p(1 / odds))
    return 1 - _beta_tail(b, a, -math.log1p(1 / odds), -math.log1p(odds))


def t_tails(value: float, df: int) -> float:
    """Return the chance that a t statistic is further from zero than `value`, on either side."""
    return f_tail(float(value) * float(value), 1, df)


@lru_cache
def t_margin(level: float, df: int) -> float:
    """Return the distance from zero within which a t statistic falls with chance `level`."""
    low, high = 1e-20, 1e20
    for _ in range(60):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if t_tails(middle, df) > 1 - level else (low, middle)
    return high


def _beta_tail(a: float, b: float, log_x: float, log_y: float) -> float:
    """The regularised incomplete beta function, for `x` below its mean and `y = 1 - x`.

    This is DiDonato and Morris's continued fraction, which keeps its digits at a billion degrees
    of freedom, evaluated by Lentz's method.
    """
    x, y = math.exp(log_x), math.exp(log_y)
    lead = a * y - b * x + 1
    fraction = upper = a * lead / (a + 1)
    lower = 0.0
    for m in range(1, _MAX_TERMS):
        inner = m * (b - m) * x / (a + 2 * m - 1)
        numerator = inner * x * (a + m - 1) * (a + b + m - 1) / (a + 2 * m - 1)
        denominator = m + inner + (a + m) * (lead + m * (1 + y)) / (a + 2 * m + 1)
        upper, lower = denominator + numerator / upper, 1 / (denominator + numerator * lower)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    return math.exp(a * log_x + b * log_y - _log_beta(a, b)) / fraction


def _log_beta(a: float, b: float) -> float:
    small, large = sorted((a, b))
    total = a + b
    if large < _STIRLING_FROM:
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(total)
    # The difference of two huge logarithms, written so that they never meet.
    rise = (large - 0.5) * math.log1p(small / large) + small * (math.log(total) - 1)
    return math.lgamma(small) - rise - _stirling_rest(total) + _stirling_rest(large)


def _stirling_rest(x: float) -> float:
    return 1 / (12 * x) - 1 / (360 * x**3) + 1 / (1260 * x**5)
