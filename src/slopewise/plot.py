"""Pictures of a fit and of how it got there.

Each takes a model, a comparison, a `History` or the result of `descend`, draws on `ax=` or on a
new figure, and returns the Matplotlib axes. They share these arguments:

- `target`, `weights` and the options for reading files, if `X` is a table;
- `sample_weight`, if the fit had one;
- `output`: the name or position of the target to draw, if there are several;
- for a `History` or a `descend` result, which do not know their objective: `loss`, `alpha` and the
  other options of `fit` that state it, and those that choose a table's columns;
- `intercept_first`, for a `descend` result with one more parameter than `X` has columns. By
  default the intercept is taken to be at whichever end fits the data better.

`regularisation_path` and `validation_curve` need no data. They take the result of `slopewise.path`
and a fit with `alpha="cv"`. `running_loss` takes an `Online`, and `rolling` the result
of `slopewise.rolling`.
"""

from slopewise.views.animation import animate
from slopewise.views.coefficients import coefficients
from slopewise.views.loss_plot import loss
from slopewise.views.path_plot import path
from slopewise.views.penalty_plots import regularisation_path, validation_curve
from slopewise.views.rolling_plot import rolling
from slopewise.views.row_plots import fit, residuals
from slopewise.views.running_loss import running_loss

__all__ = [
    "animate",
    "coefficients",
    "fit",
    "loss",
    "path",
    "regularisation_path",
    "residuals",
    "rolling",
    "running_loss",
    "validation_curve",
]
