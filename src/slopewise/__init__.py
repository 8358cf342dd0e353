"""Linear regression by gradient descent: untuned, certified and fast.

Each name is imported on first use, so that `import slopewise` costs next to nothing.
"""

import concurrent.futures.thread  # noqa: F401  It cannot be imported once the main thread has ended.
from importlib import import_module
from typing import TYPE_CHECKING, Any

from slopewise.core.errors import ConvergenceWarning, DataWarning, DivergenceError, InputError
from slopewise.core.version import __version__
from slopewise.io import forking  # noqa: F401  It must see every fork.

if TYPE_CHECKING:
    from slopewise import plot
    from slopewise.api.comparing import compare
    from slopewise.api.conditioning import stability
    from slopewise.api.descending import descend
    from slopewise.api.fitting import fit
    from slopewise.api.gradient_check import check_gradient
    from slopewise.api.many.group_fits import GroupFits
    from slopewise.api.many.groups import fit_groups
    from slopewise.api.many.rolling_fits import RollingFits, rolling
    from slopewise.api.regularisation import path
    from slopewise.api.saved_fits import load
    from slopewise.api.synthetic import make_data
    from slopewise.core.history import History
    from slopewise.estimator import GDRegressor
    from slopewise.io.arrays import as_block
    from slopewise.model.comparison import Comparison
    from slopewise.model.model import Model
    from slopewise.model.model_table import table
    from slopewise.model.penalty_paths import RegularisationPath, ValidationCurve
    from slopewise.online.stream import Online
    from slopewise.sources.source import Source
    from slopewise.views.page import report


_HOMES = {
    "stability": "api.conditioning",
    "descend": "api.descending",
    "check_gradient": "api.gradient_check",
    "Comparison": "model.comparison",
    "GDRegressor": "estimator",
    "History": "core.history",
    "Model": "model.model",
    "Source": "sources.source",
    "as_block": "io.arrays",
    "Online": "online.stream",
    "RegularisationPath": "model.penalty_paths",
    "ValidationCurve": "model.penalty_paths",
    "path": "api.regularisation",
    "compare": "api.comparing",
    "fit": "api.fitting",
    "load": "api.saved_fits",
    "fit_groups": "api.many.groups",
    "GroupFits": "api.many.group_fits",
    "rolling": "api.many.rolling_fits",
    "RollingFits": "api.many.rolling_fits",
    "make_data": "api.synthetic",
    "report": "views.page",
    "table": "model.model_table",
}

__all__ = [
    "Comparison",
    "ConvergenceWarning",
    "DataWarning",
    "DivergenceError",
    "GDRegressor",
    "GroupFits",
    "History",
    "InputError",
    "Model",
    "Online",
    "RegularisationPath",
    "RollingFits",
    "Source",
    "ValidationCurve",
    "__version__",
    "as_block",
    "check_gradient",
    "compare",
    "descend",
    "fit",
    "fit_groups",
    "load",
    "make_data",
    "path",
    "plot",
    "report",
    "rolling",
    "stability",
    "table",
]


if not TYPE_CHECKING:  # A type checker would take this to mean that every name exists.

    def __getattr__(name: str) -> Any:
        if name == "plot":
            return import_module(f"{__name__}.plot")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
