"""The options as editors see them, and that none is passed over in silence."""

import inspect

import pytest

import slopewise as sw
from slopewise.options import OPTIONS, declarations, signatures
from slopewise.options.registry import options_of

X, Y = [1, 2, 3, 4, 5, 6], [2, 4, 7, 8, 9, 13]


def declared(options):
    """From Python 3.14, a subclass evaluates its bases' annotations again, into new objects."""
    return {name: (x.default, x.describe_allowed(), x.help, x.alias) for name, x in options.items()}


def test_every_declared_option_reaches_the_registry_and_the_types():
    classes = [one for name, one in vars(declarations).items() if name.endswith("Options")]
    assert options_of(*classes) == OPTIONS
    for typed in signatures.FitOptions, signatures.CompareOptions:
        assert declared(options_of(typed)) == declared(OPTIONS)


@pytest.mark.parametrize(
    ("name", "taken", "refused"),
    [
        ("fit", OPTIONS, ()),
        ("path", ["l1_ratio", "target"], ["validation"]),
        ("Online", ["alpha", "target"], ["tol"]),
        ("compare", OPTIONS, ()),
        ("GDRegressor", OPTIONS, ()),
        ("descend", ["learning_rate", "max_steps"], ["alpha", "tol"]),
        ("stability", ["alpha", "target"], ["method", "l1_ratio"]),
    ],
)
def test_a_signature_lists_the_options(name, taken, refused):
    parameters = inspect.signature(getattr(sw, name)).parameters
    assert all(parameters[option].default == OPTIONS[option].default for option in taken)
    assert not parameters.keys() & {"options", *refused}


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 5},
        {"l1_ratio": 1},
        {"standardize_penalty": True},
        {"sampling": "random", "method": "adam"},
    ],
)
def test_an_option_that_would_do_nothing_is_an_error(options):
    with pytest.raises(sw.InputError, match=f"{next(iter(options))}.* has no meaning without"):
        sw.fit(X, Y, **options)


def test_a_penalty_may_be_turned_off_by_name():
    model = sw.fit(X, Y, alpha=0, l1_ratio=1, standardize_penalty=True)
    assert model.coef == pytest.approx(sw.fit(X, Y).coef)
    assert sw.Online.resume(model).update([7], 14).model.rows_used == 7


def test_a_plot_measures_each_run_against_its_own_optimum():
    figure = sw.plot.loss(sw.compare(X, Y, "cg", alpha=[0, 1]), measure="excess").figure
    ends = [line.get_ydata()[-1] for line in figure.axes[0].lines]
    assert len(ends) >= 2
    assert max(ends) < 1e-6
