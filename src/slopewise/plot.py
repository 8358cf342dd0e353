"""Pictures of a fit and of how it got there.

Each draws on `ax=` or on a new figure, and returns the Matplotlib axes. The first argument is:

- a model, a comparison, a `History`, a `DivergenceError` or the result of `descend`;
- an array of iterates, with a row of parameters for each step;
- a dict of any of those, by name;
- or None, to draw the data alone. `fit(X, y)` means the same as `fit(None, X, y)`.

They share these arguments:

- `target`, `weights` and the options for reading files, if `X` is a table;
- `sample_weight`, if the fit had one;
- `output`: the name or position of the target to draw, if there are several;
- where there is no model to tell the objective: `loss`, `alpha` and the other options of `fit`
  that state it, and those that choose a table's columns;
- `intercept_first`, for iterates or a `descend` result with one more parameter than `X` has
  columns. By default the intercept is taken to be at whichever end fits the data better.

`regularisation_path` and `validation_curve` need no data. They take the result of `slopewise.path`
and a fit with `alpha="cv"`. `running_loss` takes an `Online`, `rolling` takes the result of
`slopewise.rolling`, and `learning_curve` makes its own fits.
"""

from slopewise.views.animation import animate
from slopewise.views.coefficient_plot import coefficients
from slopewise.views.diagnostic_plots import diagnostics
from slopewise.views.effect_plot import effect
from slopewise.views.learning_plot import learning_curve
from slopewise.views.loss_plot import loss
from slopewise.views.path_plot import path
from slopewise.views.penalty_plots import regularisation_path, validation_curve
from slopewise.views.rolling_plot import rolling
from slopewise.views.row_plots import fit, residuals
from slopewise.views.running_loss import running_loss
from slopewise.views.surface_plot import surface

__all__ = [
    "animate",
    "coefficients",
    "diagnostics",
    "effect",
    "fit",
    "learning_curve",
    "loss",
    "path",
    "regularisation_path",
    "residuals",
    "rolling",
    "running_loss",
    "surface",
    "validation_curve",
]
