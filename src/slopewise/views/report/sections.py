"""The parts of the report that belong to one target."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import ratio
from slopewise.design.table_design import TableDesign
from slopewise.design.terms import plain
from slopewise.inference.distributions import format_p
from slopewise.model.model import Model
from slopewise.model.summary import NOT_IDENTIFIED, printable
from slopewise.views.coefficient_plot import draw_coefficients, figure_size
from slopewise.views.diagnostic_plots import draw_checks, examine
from slopewise.views.effect_plot import draw_effect, effect_of
from slopewise.views.loss_plot import choose_clock, draw_loss, measure_runs
from slopewise.views.penalty_plots import draw_validation_curve
from slopewise.views.report.importance import Ranking, rank_columns
from slopewise.views.report.pictures import SIZE, Picture, new_axes, picture
from slopewise.views.report.player import Player, make_player
from slopewise.views.report.slider import slider_data
from slopewise.views.row_plots import MAX_ROWS, count_rows, draw_residuals
from slopewise.views.scene import Scene
from slopewise.views.variables import Variables

_MAX_RANKED = 100
_FEW_ROWS = 5


class SizeLimits(NamedTuple):
    """What one target may put in the file.

    Attributes:
        rows: The rows of the data in a picture.
        numbers: The numbers for the player's moving curves or clouds.
        effects: The columns whose effect is drawn.
    """

    rows: int
    numbers: int
    effects: int


class RankedRow(NamedTuple):
    """A row of the table of columns, as text. `bar` is its share of the longest bar."""

    name: str
    caveat: str
    bar: float
    loss: str
    share: str
    df: str
    p: str


class TargetSections(NamedTuple):
    """Everything that changes when the reader switches to another target."""

    name: str
    ranking: Ranking | None
    ranked_rows: list[RankedRow]
    effects: list[Picture]
    coefficients: Picture
    checks: list[Picture]
    player: Player
    slider: dict[str, Any] | None


def target_sections(scene: Scene, limits: SizeLimits, truth: Any, pair: Any) -> TargetSections:
    """Draw and work out one target's part of the page."""
    main, ranking, effects = scene.main, None, []
    if main.model is not None and (main.has_objective or main.model.curvature):
        variables = Variables(main, MAX_ROWS)
        ranking = rank_columns(main, variables, scene.output, _MAX_RANKED)
        if limits.rows and _is_one_model(scene) and variables.sample:
            effects = _effects(scene, variables, ranking, limits.effects)
    return TargetSections(
        printable(scene.target_name),
        ranking,
        list(_ranked_rows(scene, ranking)) if ranking else [],
        effects,
        _coefficients(scene, truth),
        [*_checks(scene, limits.rows), *_convergence(scene)],
        make_player(scene, limits.rows, limits.numbers, truth, pair),
        slider_data(scene) if main.has_objective else None,
    )


def _is_one_model(scene: Scene) -> bool:
    return len(scene.runs) == 1 and scene.runs[0].model is not None


def _ranked_rows(scene: Scene, ranking: Ranking) -> Iterator[RankedRow]:
    main = scene.main
    assert main.model is not None
    stats = main.problem.stats if main.has_objective else main.model.curvature
    assert stats is not None
    variance = stats.variance[len(main.feature_names) + scene.output]
    if (within_r2 := main.model.within) is not None:  # That was what the effects leave.
        variance *= ratio(1 - within_r2, 1 - main.model.quality.r2)[scene.output]
    for columns, loss, df, p in ranking.columns:
        is_repeated = ranking.is_refitted and not df
        yield RankedRow(
            printable(", ".join(columns)) + " (together)" * (len(columns) > 1),
            _caveat(main.model, columns[0], scene.output),
            loss / (ranking.columns[0].loss or 1),
            NOT_IDENTIFIED if is_repeated else f"{loss:.4g}",
            "-" if is_repeated or not variance else f"{100 * loss / variance:.3g}%",
            f"{df:,}" if df else "-",
            "-" if np.isnan(p) else format_p(p),
        )


def _caveat(model: Model, column: str, output: int) -> str:
    """Say so if a category owes most of its variance to one level that few rows have."""
    design, term = model.design, plain(column)
    if not isinstance(design, TableDesign) or column not in design.levels or model.quality.weighted:
        return ""
    counts = design.survey.weights_by_level(term)
    keys = enumerate(design.layout.keys)
    own = {level: model.params[output, place] for place, (key, level) in keys if key == term}
    rows, coef = np.array([(counts[level], own.get(level, 0.0)) for level in counts]).T
    parts = rows * (coef - np.average(coef, weights=rows)) ** 2
    if rows[largest := parts.argmax()] > _FEW_ROWS or parts[largest] <= parts.sum() / 2:
        return ""
    (level,), count = list(counts)[largest], round(rows[largest])
    return f"mostly {count_rows(count, count)} of {printable(level or 'no level'):.40}"


def _effects(scene: Scene, variables: Variables, ranking: Ranking, most: int) -> list[Picture]:
    """Draw the most important columns whose effect the data settles."""
    drawn: list[Picture] = []
    for (column, *others), *_ in ranking.columns[: 4 * most]:
        if others or len(drawn) == most:
            continue
        effect = effect_of(scene, 0, variables, column)
        if not np.isnan(effect.prediction).all():
            ax = new_axes((SIZE[0], max(SIZE[1], 0.9 + 0.15 * len(effect.sweep.levels or ()))))
            draw_effect(ax, scene, variables, column, [effect], 0.95)
            drawn.append(picture(ax))
    return drawn


def _coefficients(scene: Scene, truth: Any) -> Picture:
    ax = new_axes((5, min(figure_size(scene)[1] - 0.4, 8)))
    has_spreads = all(reference.has_objective for reference in scene.references)
    draw_coefficients(ax, scene, {}, scene.true_params(truth), standardize=has_spreads)
    return picture(ax)


def _checks(scene: Scene, max_rows: int) -> Iterator[Picture]:
    """Draw the residuals, and how alpha was chosen."""
    if max_rows and _is_one_model(scene):
        axes = [new_axes() for _ in range(4)]
        draw_checks(axes, scene, examine(scene, max_rows))
        yield from map(picture, axes)
    elif max_rows:
        draw_residuals(ax := new_axes(), scene, max_rows)
        yield picture(ax)
    if scene.main.model is not None and scene.main.model.validation_curve is not None:
        draw_validation_curve(ax := new_axes(), scene.main.model.validation_curve)
        yield picture(ax)


def _convergence(scene: Scene) -> Iterator[Picture]:
    """Draw how the runs closed in on the optimum. The player has them by step."""
    has_optima = all(reference.optimum is not None for reference in scene.references)
    is_timed = not any(np.isnan(run.history.seconds[0]) for run in scene.runs)
    measure = "excess" if has_optima else "gradient" if scene.runs[0].is_custom else "gap"
    views = [(scene, measure, "seconds" if len(scene.runs) > 1 and is_timed else "step")]
    if scene.loss_output is not None and scene.recorded[0].history.validation_loss is not None:
        whole = scene.for_target(None)  # Only the mean over the targets was held out.
        views.append((whole, "loss", choose_clock(whole, None)))
    for shown, measure, by in views:
        draw_loss(ax := new_axes(), shown, measure_runs(shown, measure), measure, by, points=3_000)
        yield picture(ax)
