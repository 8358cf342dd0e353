"""`compare`: several descents on the same data, from one start, beside the exact solution."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from slopewise import progress, threads, validation
from slopewise.data.loading import Dataset, load
from slopewise.data.source import Source
from slopewise.errors import DivergenceError, InputError
from slopewise.fitting import fit_dataset, split_options
from slopewise.formulas.losses import Huber, Squared
from slopewise.methods import METHOD_OPTIONS, METHODS
from slopewise.model.comparison import EXACT, Comparison
from slopewise.model.model import Model
from slopewise.options import Options
from slopewise.problem.objective import Problem
from slopewise.solvers.automatic import is_narrow
from slopewise.solvers.start import starting_point

DEFAULT_METHODS = ("gd", "minibatch", "momentum", "adam")
# As many as a plot can tell apart.
MAX_RUNS = 30
# On more data than this, loading a compiled kernel is a small part of a run's time.
_WARM_UP_CELLS = 2**22
# The exact solution runs to its end, whatever limits the others have.
_UNLIMITED = {"max_epochs": None, "max_steps": None, "tol": "auto", "callback": None}


def compare(
    X: Any,
    y: Any = None,
    methods: str | Iterable[str] | None = None,
    *,
    sample_weight: Any = None,
    **options: Any,
) -> Comparison:
    """Run several methods, or one at several settings, from one start beside the exact solution.

    The data is read once. A run that diverges or spends its budget is shown as such, and neither
    raises nor warns.

    Args:
        X: Anything that `fit` takes: an array, a sparse matrix, a dataframe or files.
        y: The target. A table can name its own with `target`.
        methods: The methods' names. By default "gd", "minibatch", "momentum" and "adam", or "gd"
            alone if `learning_rate` is a list.
        sample_weight: A relative weight for each row.
        **options: The options of `fit`. Each method takes those that apply to it. A list, for an
            option of the steps such as `learning_rate` or `batch_size`, makes a run for each value.

    Examples:
        >>> X, y = [1, 2, 3, 4], [3, 5, 7, 10]
        >>> result = compare(X, y, learning_rate=[0.05, 0.2], max_steps=100)
        >>> list(result.models), list(result.diverged)
        (['gd (rate 0.05)', 'exact'], ['gd (rate 0.2)'])
    """
    settings = {name: _listed(options.pop(name)) for name in METHOD_OPTIONS if name in options}
    names = _method_names(methods, options.pop("method", None), settings)
    table, shared = split_options(options)
    if not isinstance(shared.random_state, int):  # Every run must hold out the same rows.
        shared = shared.changed(random_state=int(shared.generator().integers(2**31)))
    runs = _plan(names, settings, shared)
    with threads.limit(shared.n_threads), progress.display(shared.progress):
        dataset = load(X, y, sample_weight, table, shared)
        if is_narrow(dataset.source):
            dataset.source.moments()
        start = _common_start(dataset, [*runs.values(), shared])
        exact = _run(dataset, _exact_options(dataset.source, shared).changed(**start))
        outcomes: dict[str, Model | DivergenceError] = {}
        for name, own in runs.items():
            try:
                outcomes[name] = _run(dataset, own.changed(**start, **_settled(exact, shared)))
            except DivergenceError as error:
                outcomes[name] = error.with_traceback(None)  # Its frames hold the data.
    return Comparison(outcomes | {EXACT: exact})


def _listed(value: Any) -> list[Any]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _method_names(methods: Any, method: Any, settings: Mapping[str, list[Any]]) -> list[str]:
    if methods is not None and method is not None:
        raise InputError("Give either methods or method, not both.")
    given = method if methods is None else methods
    if given is None:
        given = "gd" if len(settings.get("learning_rate", ())) > 1 else DEFAULT_METHODS
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names:
        raise InputError("methods is empty, so there is nothing to compare.")
    return [Options({"method": name}).method for name in names]


def _plan(
    methods: list[str], settings: Mapping[str, list[Any]], shared: Options
) -> dict[str, Options]:
    """Name every run and check its options, before any data is read."""
    for name, values in settings.items():
        if not values:
            raise InputError(f"{name} is an empty list, so there is nothing to compare.")
        if not any(name in METHODS[method].options for method in methods):
            raise InputError(f"None of these methods takes {name}: {', '.join(methods)}.")
    runs = {}
    for method in methods:
        taken = [name for name in settings if name in METHODS[method].options]
        for choice in product(*(settings[name] for name in taken)):
            own = dict(zip(taken, choice, strict=True))
            options = shared.for_method(method, **own)
            varied = [_describe(name, own[name]) for name in taken if len(settings[name]) > 1]
            runs[f"{method} ({', '.join(varied)})" if varied else method] = options
            if len(runs) > MAX_RUNS:
                raise InputError(f"A comparison holds at most {MAX_RUNS} runs. Give fewer values.")
    runs.pop(EXACT, None)
    return runs


def _describe(option: str, value: object) -> str:
    word = {"learning_rate": "rate", "batch_size": "batch"}.get(option, option)
    if option == "batch_size" and value is None:
        value = "default"
    return f"{word} {value:.6g}" if isinstance(value, float) else f"{word} {value}"


def _common_start(dataset: Dataset, runs: list[Options]) -> dict[str, Any]:
    """Start where `fit` would. If any run is on raw columns, that run's start goes for all."""
    options = min(runs, key=lambda run: run.precondition != "none")
    source, _ = validation.split(dataset, options)
    start = starting_point(Problem(source, Squared(), options.fit_intercept), options)
    intercept = start[:, -1] if options.fit_intercept else None
    return {"coef_init": start[:, :-1], "intercept_init": intercept}


def _exact_options(source: Source, shared: Options) -> Options:
    """Solve directly where that is cheap and serves the loss, and else by the automatic method."""
    is_direct = METHODS["exact"].serves(shared.loss, shared.has_l1) and is_narrow(source)
    patience = {"patience": 2**62} if shared.patience else {}
    method = "exact" if is_direct and shared.alpha != "cv" else "auto"
    return shared.for_method(method, **_UNLIMITED, **patience)


def _settled(exact: Model, shared: Options) -> dict[str, Any]:
    """Return what the exact fit chose from the data, so that every run has the same objective."""
    settled: dict[str, Any] = {"delta": exact.loss.delta} if isinstance(exact.loss, Huber) else {}
    if shared.alpha == "cv":
        settled |= {"alpha": exact.alpha, "standardize_penalty": exact.standardize_penalty}
        settled["cv"] = Options.cv
    return settled


def _run(dataset: Dataset, options: Options) -> Model:
    """Fit, with the run's seconds and passes unaffected by the runs before it."""
    if options.method not in ("auto", "exact") and dataset.source.cells <= _WARM_UP_CELLS:
        with suppress(DivergenceError):
            _fit_apart(dataset, options.changed(max_steps=1, callback=None))
    return _fit_apart(dataset, options)


def _fit_apart(dataset: Dataset, options: Options) -> Model:
    source = dataset.source
    before = source.passes, source.known_moments
    try:
        return fit_dataset(dataset, options, time.perf_counter())
    finally:
        source.passes, source.known_moments = before
