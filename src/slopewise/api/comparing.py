"""`compare`: several descents on the same data, from one start, beside the exact solution."""

from __future__ import annotations

import time
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any, Unpack

import numpy as np

from slopewise.api.fitting import fit_dataset
from slopewise.api.session import Session
from slopewise.core.errors import DivergenceError, InputError, did_you_mean
from slopewise.core.history import History
from slopewise.inputs.dataset import Dataset
from slopewise.model.comparison import EXACT, Comparison
from slopewise.model.model import Model
from slopewise.objective.losses import Huber
from slopewise.options import DEFAULTS, TABLE_OPTIONS, Options, check_value
from slopewise.options.declarations import LossOptions, PenaltyOptions
from slopewise.options.declarations.objective import is_chosen
from slopewise.options.methods import METHOD_OPTIONS, METHODS
from slopewise.options.registry import options_of
from slopewise.options.signatures import CompareOptions, lists_options
from slopewise.problem.problem import Problem
from slopewise.solvers.loop import ENDLESS_PATIENCE
from slopewise.solvers.posing import first_pass
from slopewise.solvers.shape import Shape
from slopewise.solvers.start import starting_point
from slopewise.validation import holdout

DEFAULT_METHODS = ("gd", "minibatch", "momentum", "adam")
# A list for one of these makes a run for each value.
VARIED = ("alpha", *METHOD_OPTIONS)
# These govern the reading of the data or the whole call, so no run can have its own.
_SHARED = (*TABLE_OPTIONS, "cluster", "time", "counts", "groups", "n_threads", "progress")
_OBJECTIVE = (*options_of(LossOptions, PenaltyOptions), "cv", "validation")
_START = ("coef_init", "intercept_init", "fit_intercept", "validation")
# As many as a plot can tell apart.
MAX_RUNS = 30
# On more data than this, loading a compiled kernel is a small part of a run's time.
_WARM_UP_CELLS = 2**22
_REPLAY_STEPS = 1000
# The exact solution runs to its end, whatever limits the others have.
_UNLIMITED = {"max_epochs": None, "max_steps": None, "tol": "auto", "callback": None}


@lists_options(CompareOptions)
def compare(
    X: Any,
    y: Any = None,
    methods: str | Iterable[str] | Mapping[str, Mapping[str, Any]] | None = None,
    *,
    sample_weight: Any = None,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """Run several methods, or one at several settings, from one start beside the exact solution.

    A run that diverges or spends its budget is shown as such, and neither raises nor warns. Runs
    that differ in their objective have an exact solution each.

    Args:
        X: Anything that `fit` takes: an array, a sparse matrix, a dataframe or files.
        y: The target. A table can name its own with `target`.
        methods: The methods' names. By default "gd", "minibatch", "momentum" and "adam", or "gd"
            alone if `learning_rate` is a list. A dict makes a run for each key, with its own
            options. The key is the method, unless those name one.
        sample_weight: A relative weight for each row.
        **options: The options of `fit`. Each method takes those that apply to it. A list, for
            `alpha` or an option of the steps such as `learning_rate`, makes a run for each value.

    Examples:
        >>> X, y = [1, 2, 3, 4], [3, 5, 7, 10]
        >>> result = compare(X, y, learning_rate=[0.05, 0.2], max_steps=100)
        >>> list(result.models), list(result.diverged)
        (['gd (rate 0.05)', 'exact'], ['gd (rate 0.2)'])
    """
    for_runs = DEFAULTS.keys() - {"n_threads", "progress"}
    session = Session({name: x for name, x in options.items() if name not in for_runs})
    runs = _plan(methods, {name: x for name, x in options.items() if name in DEFAULTS})
    outcomes: dict[str, Model | DivergenceError] = {}
    references: dict[str, str] = {}
    with session:
        datasets = _datasets(session, X, y, sample_weight, runs)
        for group in _by_objective(runs):
            leader, shared = next(iter(group.items()))
            dataset = datasets[leader]
            beside = [run for name, run in runs.items() if datasets[name] is dataset]
            direct = _exact_options(dataset, shared)
            exact = _run(dataset, direct.changed(**_common_start(dataset, beside, shared)))
            for name, run in group.items():
                if name != EXACT:
                    settled = _common_start(dataset, beside, run) | _settled(exact, run)
                    outcomes[name] = _outcome(dataset, run.changed(**settled))
            reference = f"{EXACT} for {leader}" if references else EXACT
            outcomes[reference] = exact
            references |= dict.fromkeys([*group, reference], reference)
    return Comparison(outcomes, references)


def _listed(value: Any) -> list[Any]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _named_runs(methods: Any, method: Any, shared: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return each name's own options, its method among them."""
    if methods is not None and method is not None:
        raise InputError("Give either methods or method, not both.")
    given = method if methods is None else methods
    if given is None:
        given = "gd" if len(_listed(shared.get("learning_rate"))) > 1 else DEFAULT_METHODS
    if not isinstance(given, Mapping):
        names = (
            list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        )
        given = {Options({"method": name}).method: {} for name in names}
    if not given:
        raise InputError("methods is empty, so there is nothing to compare.")
    for name, own in given.items():
        if not (isinstance(name, str) and isinstance(own, Mapping)):
            raise InputError(
                f"methods must map each run's name to a dict of its options, not {name!r:.60} to "
                f"{own!r:.60}."
            )
        if own and (name == EXACT or name.startswith(f"{EXACT} for ")):
            raise InputError(f"{name!r} is the name of an exact solution. Give that run another.")
        if "method" not in own and name not in METHODS:
            hint = did_you_mean(name, METHODS)
            raise InputError(f"The run {name!r} is no method, so its options must name one.{hint}")
        check_value("method", own.get("method", name))
        for option in own:
            if option in _SHARED:
                raise InputError(f"All runs share {option}. Give it to compare, not to {name!r}.")
    return {name: {"method": name, **own} for name, own in given.items()}


def _plan(methods: Any, shared: dict[str, Any]) -> dict[str, Options]:
    """Name every run and check its options, before any data is read."""
    named = _named_runs(methods, shared.pop("method", None), shared)
    if "random_state" in shared:  # Every run must hold out the same rows.
        shared["random_state"] = _seed(shared["random_state"])
    runs, unused = {}, dict.fromkeys(shared)
    for name, own in named.items():
        for label, options in _variants(name, own, shared):
            if "random_state" in own:
                options["random_state"] = _seed(own["random_state"])
            runs[label] = options
            unused = {option: None for option in unused if option in own or option not in options}
            if len(runs) > MAX_RUNS + (EXACT in runs):
                raise InputError(f"A comparison holds at most {MAX_RUNS} runs. Give fewer values.")
    for option in unused:
        if any(option in own for own in named.values()):
            raise InputError(
                f"Every run that takes {option} has its own. Leave the shared one out."
            )
        if option == "cv":
            raise InputError("cv has no meaning without alpha='cv'.")
        raise InputError(f"None of these methods takes {option}: {', '.join(named)}.")
    return {name: Options(options) for name, options in runs.items()}


def _variants(
    name: str, own: Mapping[str, Any], shared: Mapping[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a name and options for each combination of the listed values that apply to a run."""
    given = {**shared, **own}
    method = METHODS[own["method"]]
    foreign = set(METHOD_OPTIONS) - set(method.options)
    if not (method.batch_size or ("batch_size" in given and "batch_size" not in foreign)):
        foreign.add("sampling")
    given = {option: x for option, x in given.items() if option in own or option not in foreign}
    lists = {option: _listed(given[option]) for option in VARIED if option in given}
    for option, values in lists.items():
        if not values:
            raise InputError(f"{option} is an empty list, so there is nothing to compare.")
    for choice in product(*lists.values()):
        options = given | dict(zip(lists, choice, strict=True))
        check_value("alpha", alpha := options.get("alpha", 0))
        if not is_chosen(alpha) and "cv" not in own:
            options.pop("cv", None)
        varied = [_describe(option, options[option]) for option in lists if len(lists[option]) > 1]
        yield f"{name} ({', '.join(varied)})" if varied else name, options


def _seed(random_state: Any) -> int:
    options = Options({"random_state": random_state})
    is_seed = isinstance(options.random_state, int)
    return options.random_state if is_seed else int(options.generator().integers(2**31))


def _describe(option: str, value: object) -> str:
    word = {"learning_rate": "rate", "batch_size": "batch"}.get(option, option)
    if option == "batch_size" and value is None:
        value = "default"
    return f"{word} {value:.6g}" if isinstance(value, float) else f"{word} {value}"


def _datasets(
    session: Session, X: Any, y: Any, sample_weight: Any, runs: Mapping[str, Options]
) -> dict[str, Dataset]:
    """Load the data for each run: once, unless they encode a category in different ways."""
    encodings = {name: (run.is_penalised, run.fit_intercept) for name, run in runs.items()}
    loaded: dict[tuple[bool, bool], Dataset] = {}
    for name, encoding in encodings.items():
        if encoding in loaded:
            continue
        first = next(iter(loaded.values()), None)
        if first and not getattr(first.design, "levels", None):
            loaded[encoding] = first
            continue
        if first and first is X:
            raise InputError(
                "A penalty and an intercept change how categories are encoded, but this data was "
                "read only once. Compare these runs separately."
            )
        dataset = session.load(X, y, sample_weight, runs[name])
        loaded[encoding] = dataset._replace(stats=first_pass(dataset, Options({})))
    return {name: loaded[encoding] for name, encoding in encodings.items()}


def _values(run: Options, names: Iterable[str]) -> Hashable:
    """Return a key to these options' values, which knows an array or a splitter by its identity."""
    values = (getattr(run, name) for name in names)
    return tuple(x if isinstance(x, str | int | float) else (id(x),) for x in values)


def _by_objective(runs: Mapping[str, Options]) -> Iterable[dict[str, Options]]:
    """Group the runs that minimise the same function on the same rows."""
    groups: dict[Hashable, dict[str, Options]] = {}
    for name, run in runs.items():
        key = _values(run, _OBJECTIVE), run.splits_rows and run.random_state
        groups.setdefault(key, {})[name] = run
    return groups.values()


def _common_start(dataset: Dataset, runs: list[Options], own: Options) -> dict[str, Any]:
    """Start where `fit` would. A raw-column run's start goes for all that ask for the same."""
    alike = [run for run in runs if _values(run, _START) == _values(own, _START)]
    options = min(alike, key=lambda run: run.precondition != "none")
    training, _ = holdout.split(dataset, options)
    problem = Problem.of(training.source, training.stats, fit_intercept=options.fit_intercept)
    start = starting_point(problem, options)
    intercept = start[:, -1] if options.fit_intercept else None
    return {"coef_init": start[:, :-1], "intercept_init": intercept}


def _exact_options(dataset: Dataset, shared: Options) -> Options:
    """Solve directly where that is cheap and serves the loss, and else by the automatic method."""
    is_narrow = Shape.of(dataset.source, dataset.stats).is_narrow
    is_direct = is_narrow and METHODS["exact"].serves(shared.loss, shared.has_kinks)
    patience = {"patience": ENDLESS_PATIENCE} if shared.patience else {}
    method = "exact" if is_direct and shared.alpha != "cv" else "auto"
    return shared.for_method(method, **_UNLIMITED, **patience)


def _settled(exact: Model, shared: Options) -> dict[str, Any]:
    """Return what the exact fit chose from the data, so that every run has the same objective."""
    settled: dict[str, Any] = {"delta": exact.loss.delta} if isinstance(exact.loss, Huber) else {}
    if shared.alpha == "cv":
        settled |= {"alpha": exact.alpha, "standardize_penalty": exact.standardize_penalty}
    return settled


def _outcome(dataset: Dataset, options: Options) -> Model | DivergenceError:
    try:
        return _run(dataset, options)
    except DivergenceError as error:
        error.history = _whole_blow_up(dataset, options, error)
        return error.with_traceback(None)  # Its frames hold the data.


def _whole_blow_up(dataset: Dataset, options: Options, error: DivergenceError) -> History:
    """Replay a run step by step if it blew up so soon that its epochs show nothing of how."""
    is_unseen = len(error.history) <= 3 and options.batch_size and options.record != "step"
    if not is_unseen or dataset.source.cells > _WARM_UP_CELLS:
        return error.history
    replay = options.changed(record="step", callback=lambda row: row.step >= _REPLAY_STEPS)
    try:
        history = _fit_apart(dataset, replay).history
    except DivergenceError as again:
        history = again.history
    return history if history.loss[-1] > history.loss[0] else error.history


def _run(dataset: Dataset, options: Options) -> Model:
    """Fit, with the run's seconds and passes unaffected by the runs before it."""
    if options.method not in ("auto", "exact") and dataset.source.cells <= _WARM_UP_CELLS:
        with suppress(DivergenceError):
            _fit_apart(dataset, options.changed(max_steps=1, callback=None))
    return _fit_apart(dataset, options)


def _fit_apart(dataset: Dataset, options: Options) -> Model:
    source = dataset.source
    before = source.passes
    try:
        return fit_dataset(dataset, options, time.perf_counter())
    finally:
        source.passes = before
