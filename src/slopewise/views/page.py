"""`report`: one HTML file that explains a fit, and needs nothing but a browser."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

import slopewise
from slopewise.core.atomic import atomic_write
from slopewise.core.errors import DivergenceError, InputError
from slopewise.model.comparison import Comparison
from slopewise.model.summary import Summary, summarise
from slopewise.views import pictures
from slopewise.views.coefficients import draw_coefficients, figure_size
from slopewise.views.film import make_film
from slopewise.views.loss_plot import draw_loss, measure_runs
from slopewise.views.penalty_plots import draw_validation_curve
from slopewise.views.row_plots import draw_residuals
from slopewise.views.scene import Scene
from slopewise.views.slider import slider_data

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ROWS = 1_000
# With these limits the file stays under 3 MB.
_MAX_FRAMES, _CLOUD_POINTS, _PLAYER_NUMBERS = 100, 4_000, 90_000
_WIDE = (6.2, 3.9)

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("slopewise.views"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def report(
    model: Any,
    X: Any = None,
    y: Any = None,
    path: str | os.PathLike[str] = "report.html",
    *,
    truth: Any = None,
    pair: tuple[str | int, str | int] | None = None,
    max_rows: int = MAX_ROWS,
    **data: Any,
) -> Path:
    """Write one offline HTML file: the summary, the plots, a player and a learning-rate slider.

    The file shows the columns' names, the coefficients and up to `max_rows` of the rows.

    Args:
        model: A model, a comparison, a `History` or the result of `descend`.
        X: An array, a sparse matrix, a dataframe or files. Without it, the report has what the
            model alone can tell.
        y: The target. A table can hold its own.
        path: The file to write.
        truth: `(coef, intercept)` of the model that made the data.
        pair: The two parameters for the path's axes, as in `plot.path`.
        max_rows: The most rows to draw, up to 1,000. With 0, the file holds none.
        **data: `target`, `sample_weight` and the other arguments that all plots share.

    Returns:
        The path of the file.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name the file to write, not {path!r:.60}.")
    if max_rows not in range(MAX_ROWS + 1):
        raise InputError(f"max_rows must be from 0 to {MAX_ROWS:,}, not {max_rows!r:.60}.")
    scene = Scene(model, X, y, data)
    max_rows = min(max_rows, _CLOUD_POINTS // len(scene.runs))
    rows = scene.sample(max_rows).rows if scene.has_data else 0
    frames = min(_PLAYER_NUMBERS // max(rows * len(scene.runs), 1), _MAX_FRAMES)
    with pictures.report_look():
        film = make_film(
            scene, lambda n: [pictures.new_axes() for _ in range(n)], frames, max_rows, truth, pair
        )
        backdrops, panels = zip(*(pictures.stage(film, one) for one in film.panels), strict=True)
        plots = [pictures.picture(ax) for ax in _checks(scene, max_rows if rows else 0)]
        coefficients = pictures.picture(_coefficients(scene, truth))
    slider = slider_data(scene) if scene.has_objective else None
    page = _TEMPLATES.get_template("report.html").render(
        summary=_summary(model, scene),
        is_comparison=isinstance(model, Comparison),
        target=scene.target_name if len(scene.target_names) > 1 else None,
        backdrops=backdrops,
        plots=plots,
        coefficients=coefficients,
        rows=rows,
        version=slopewise.__version__,
        data={"captions": film.captions, "panels": panels, "slider": slider},
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="backslashreplace"))
    return Path(path).expanduser()


def _checks(scene: Scene, max_rows: int) -> Iterator[Axes]:
    """Draw how the runs closed in on the optimum, any residuals, and how alpha was chosen."""
    has_gap = not scene.runs[0].is_custom
    measure = "excess" if scene.optimum is not None else "gap" if has_gap else "gradient"
    by = "seconds" if len(scene.runs) > 1 else "step"  # The player has the runs by step.
    ax = pictures.new_axes(_WIDE)
    draw_loss(ax, scene, measure_runs(scene, measure), measure, by, points=3_000)
    yield ax
    if scene.model is not None and scene.model.validation_curve is not None:
        ax = pictures.new_axes(_WIDE)
        draw_validation_curve(ax, scene.model.validation_curve)
        yield ax
    if max_rows:
        ax = pictures.new_axes(_WIDE)
        draw_residuals(ax, scene, scene.sample(max_rows))
        yield ax


def _coefficients(scene: Scene, truth: Any) -> Axes:
    ax = pictures.new_axes((5.6, min(figure_size(scene)[1], 8)))
    draw_coefficients(ax, scene, {}, scene.true_params(truth), standardize=scene.has_objective)
    return ax


def _summary(given: Any, scene: Scene) -> Summary:
    if isinstance(given, Comparison):
        summary = given.describe()
        exact = summarise(given.exact).sections
        named = [
            section._replace(target=f"Exact solution for {section.target}") for section in exact
        ]
        return summary._replace(sections=summary.sections + named)
    if scene.model is not None:
        return summarise(scene.model)
    history = scene.runs[0].history
    facts = [("Steps", f"{history.step[-1]:,}"), ("Epochs", f"{history.epoch[-1]:,.6g}")]
    notes = [str(given)] if isinstance(given, DivergenceError) else []
    return Summary(
        "A descent that diverged" if scene.runs[0].diverged else "A descent", facts, [], notes
    )
