"""Give each feature its own limits and penalty factor, from what the options say."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from slopewise.core.errors import InputError, did_you_mean
from slopewise.core.numeric import Floats
from slopewise.design.base import ArrayDesign, Design
from slopewise.options.checked import Options
from slopewise.options.kinds import PAIR


def limits_of(options: Options, design: Design) -> Floats | None:
    """Return `Penalty.limits`, or None if every one is infinite."""
    limits = np.repeat([[-np.inf], [np.inf]], design.width + 1, axis=1)
    lower, upper = limits[:, :-1]
    for features, pair, name in _entries(options.bounds, "bounds", design):
        if not PAIR.accepts(pair.tolist() if isinstance(pair, np.ndarray) else pair):
            raise InputError(f"{name} must be a pair (lower, upper), not {pair!r:.60}.")
        for row, given, absent in zip((lower, upper), pair, (-np.inf, np.inf), strict=True):
            row[features] = _numbers(given, name, len(row[features]), absent)
    if options.positive:
        np.maximum(lower, 0, out=lower)
    for j in np.flatnonzero((lower > upper) | (lower == np.inf) | (upper == -np.inf))[:1]:
        raise InputError(
            f"The bounds of {design.feature_names[j]!r} contradict each other"
            f"{' or positive=True' * bool(options.positive)}: no number is at least {lower[j]:g} "
            f"and at most {upper[j]:g}."
        )
    return limits if np.isfinite(limits).any() else None


def penalty_factors(options: Options, design: Design) -> Floats | None:
    """Return `Penalty.factors`."""
    if options.penalty_factor is None:
        return None
    factors = np.ones(design.width + 1)
    own = factors[:-1]
    for features, given, name in _entries(options.penalty_factor, "penalty_factor", design):
        own[features] = _numbers(given, name, len(own[features]), np.nan)
    for j in np.flatnonzero((own < 0) | (own == np.inf))[:1]:
        raise InputError(
            f"penalty_factor must be finite and at least 0, but that of "
            f"{design.feature_names[j]!r} is {own[j]:g}."
        )
    return factors


def _entries(given: Any, option: str, design: Design) -> Iterator[tuple[Any, Any, str]]:
    """Yield some features, their value and its name. A feature's own overrides its column's."""
    if not hasattr(given, "items"):
        yield from [] if given is None else [(slice(None), given, option)]
        return
    features = {name: [j] for j, name in enumerate(design.feature_names)}
    known = _features_by_column(design) | features
    for key, value in sorted(given.items(), key=lambda item: str(item[0]) in features):
        is_position = isinstance(design, ArrayDesign) and isinstance(key, Integral)
        name = f"x{key}" if is_position else str(key)
        if name not in known:
            hint = did_you_mean(name, known) or f" The features are {list(features)!s:.200}."
            if name in design.baselines:
                hint = " It is a baseline, which has no coefficient."
            raise InputError(f"{option} names {key!r}, which is no feature of the fit.{hint}")
        yield known[name], value, f"{option}[{key!r}]"


def _features_by_column(design: Design) -> dict[str, list[int]]:
    """List the features that are made from one column of a table alone, such as its levels."""
    if isinstance(design, ArrayDesign):
        return {}
    from slopewise.design.terms import columns_of

    table: Any = design
    found: dict[str, list[int]] = {}
    for j, (term, _) in enumerate(table.layout.keys):
        if len(columns := set(columns_of(term))) == 1:
            found.setdefault(columns.pop(), []).append(j)
    return found


def _numbers(given: Any, name: str, count: int, absent: float) -> Floats:
    """Accept one number, or one for each of `count` features. None stands for `absent`."""
    try:
        items = np.asarray(given)
        if items.dtype == object:
            items = np.where(np.equal(items, np.array(None)), absent, items)
        values = items.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, not {given!r:.60}.") from error
    if values.shape not in ((), (count,)):
        raise InputError(
            f"{name} needs one number, or one for each of {count:,} features, not the shape "
            f"{values.shape}. A dict can name the features."
        )
    if np.isnan(values).any():
        raise InputError(f"{name} must hold numbers, but one is missing or NaN.")
    return values
