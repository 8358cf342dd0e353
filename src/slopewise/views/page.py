"""`report`: one HTML page that explains a fit, and needs nothing but a browser."""

from __future__ import annotations

import os
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from rich.console import Console

from slopewise.core.atomic import atomic_write
from slopewise.core.errors import DivergenceError, InputError
from slopewise.core.history import MAX_ROWS as MAX_STEPS
from slopewise.core.version import __version__
from slopewise.model.comparison import Comparison
from slopewise.model.summary import Section, Summary, coefficient_section, printable, summarise
from slopewise.views.coefficient_plot import strengths
from slopewise.views.report.pictures import report_look
from slopewise.views.report.sections import SizeLimits, target_sections
from slopewise.views.scene import Scene

MAX_ROWS = 1_000
MAX_COEFFICIENTS = 5_000
_MAX_TARGETS = 8
# With these limits the file stays under about 3 MB for one target.
_CLOUD_POINTS, _PLAYER_NUMBERS, _EFFECTS = 4_000, 120_000, 6

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("slopewise.views.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


@dataclass(frozen=True, repr=False)
class Report:
    """A report that is in no file. It shows when it ends a notebook's cell.

    Attributes:
        html: The whole page.
    """

    html: str

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page, and return the path of the file."""
        with atomic_write(path) as file:
            file.write(self.html.encode())
        return Path(path).expanduser()

    def __repr__(self) -> str:
        return f"Report({len(self.html):,} characters)"

    def _repr_html_(self) -> str:
        # In a frame of its own, its styles and its script cannot meet the notebook's.
        look = "width: 100%; height: 760px; border: 0"
        return (
            f'<iframe title="Slopewise report" sandbox="allow-scripts" style="{look}" '
            f'srcdoc="{escape(self.html)}"></iframe>'
        )


def report(
    model: Any,
    X: Any = None,
    y: Any = None,
    path: str | os.PathLike[str] | None = None,
    *,
    truth: Any = None,
    pair: tuple[str | int, str | int] | None = None,
    max_rows: int = MAX_ROWS,
    **data: Any,
) -> Any:
    """Make one offline HTML page: the findings, the descent in a player, and a rate to try.

    It opens on the findings of a default fit, and on the descent of a named method or of several
    runs. It shows the columns' names, the coefficients and up to `max_rows` of the rows.

    Args:
        model: What to report on, as `slopewise.plot` lists.
        X: An array, a sparse matrix, a dataframe or files. Without it, the report has what the
            model alone can tell.
        y: The target. A table can hold its own.
        path: The file to write. By default none in a notebook, and elsewhere "report.html".
        truth: `(coef, intercept)` of the model that made the data.
        pair: The two parameters for the path's axes, as in `plot.path`.
        max_rows: The most rows to draw, up to 1,000. With 0, the file holds none.
        **data: `target`, `sample_weight` and the other arguments that all plots share. `output`
            chooses the target that the page opens on.

    Returns:
        The path of the file or, if none was written, a `Report` that a notebook shows.
    """
    if not isinstance(path, str | os.PathLike | None):
        raise InputError(f"path must name the file to write, not {path!r:.60}.")
    if max_rows not in range(MAX_ROWS + 1):
        raise InputError(f"max_rows must be from 0 to {MAX_ROWS:,}, not {max_rows!r:.60}.")
    page = Report(_render(model, Scene.of(model, X, y, data), max_rows, truth, pair))
    if path is None and Console().is_jupyter:
        return page
    return page.save("report.html" if path is None else path)


def _render(given: Any, whole: Scene, max_rows: int, truth: Any, pair: Any) -> str:
    outputs = list(range(len(whole.main.target_names)))[:_MAX_TARGETS]
    outputs[-1] = max(outputs[-1], whole.output)
    count, runs = len(outputs), len(whole.recorded)
    steps = (MAX_STEPS + 2) // (count * runs)
    scene, max_rows = whole.thinned(steps), min(max_rows, _CLOUD_POINTS // runs)
    rows = scene.main.sample(max_rows).rows if scene.main.has_data else 0
    limits = SizeLimits(rows and max_rows, _PLAYER_NUMBERS // count, _EFFECTS if count <= 2 else 3)
    scenes = [scene.for_target(output) for output in outputs]
    with report_look():
        targets = [target_sections(one, limits, truth, pair) for one in scenes]
    summary = _summary(given, whole)
    tables = [_coefficient_table(one, 2 * MAX_COEFFICIENTS // max(count, 2)) for one in scenes]
    lone = whole.recorded[0].model if runs == 1 and not isinstance(given, Comparison) else None
    page = _TEMPLATES.get_template("report.html").render(
        summary=summary,
        reasons=_reasons(given),
        is_own_model=lone is not None,
        leads_with_findings=lone is not None and lone.method in ("auto", "exact"),
        targets=targets,
        tables=tables,
        chosen=outputs.index(whole.output),
        is_thinned=any(len(run.history) > steps for run in whole.recorded),
        rows=rows,
        version=__version__,
        data=[{"player": one.player.data, "slider": one.slider} for one in targets],
    )
    return page.encode(errors="backslashreplace").decode()


def _summary(given: Any, scene: Scene) -> Summary:
    """Return the page's heading and notes, with the table of any runs as the only section."""
    if isinstance(given, Comparison):
        summary = given.describe()
        return summary._replace(notes=summary.notes[len(given.diverged) :])
    (first, *others), model = scene.recorded, scene.recorded[0].model
    if others:
        rows = [["run", "steps", "epochs", "loss"]]
        for run in scene.runs:
            history = run.history
            loss = "diverged" if run.diverged else f"{history.loss[run.end]:.8g}"
            steps = f"{history.step[-1]:,}", f"{history.epoch[-1]:,.6g}"
            rows.append([printable(run.name), *steps, loss.replace("nan", "-")])
        return Summary(f"{len(scene.runs)} descents", [], [Section("", rows, [])], [])
    if model is not None:
        return summarise(model, 0)._replace(sections=[])
    facts = [
        ("Steps", f"{first.history.step[-1]:,}"),
        ("Epochs", f"{first.history.epoch[-1]:,.6g}"),
    ]
    if isinstance(given, DivergenceError):
        facts = [("Status", str(given))]
    return Summary("A descent that diverged" if first.diverged else "A descent", facts, [], [])


def _reasons(given: Any) -> dict[str, str]:
    """Say why each run diverged, by its name in the table."""
    errors = given.diverged if isinstance(given, Comparison) else given
    named = errors.items() if isinstance(errors, dict) else ()
    return {printable(str(name)): str(x) for name, x in named if isinstance(x, DivergenceError)}


def _coefficient_table(scene: Scene, most: int) -> Section | None:
    """List every coefficient or, of too many, the strongest."""
    if (model := scene.main.model) is None:
        return None
    strongest = np.argsort(-strengths(scene.main, model.params[scene.output, :-1]), kind="stable")
    return coefficient_section(model, scene.output, most, strongest)
