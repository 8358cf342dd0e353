"""Linear regression by gradient descent: untuned, certified and fast.

Each name is imported on first use, so that `import slopewise` costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from slopewise.errors import ConvergenceWarning, DataWarning, DivergenceError, InputError

if TYPE_CHECKING:
    from slopewise.estimator import GDRegressor
    from slopewise.fitting import fit
    from slopewise.history import History
    from slopewise.model.model import Model
    from slopewise.model.storage import load

__version__ = "0.1.0"

_HOMES = {
    "GDRegressor": "estimator",
    "History": "history",
    "Model": "model.model",
    "fit": "fitting",
    "load": "model.storage",
}

__all__ = [
    "ConvergenceWarning",
    "DataWarning",
    "DivergenceError",
    "GDRegressor",
    "History",
    "InputError",
    "Model",
    "fit",
    "load",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
