"""The descent as an animated GIF."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from slopewise.core.atomic import atomic_write
from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.views import style
from slopewise.views.film import Film, make_film
from slopewise.views.loss_plot import CLOCKS
from slopewise.views.motion import Trail
from slopewise.views.scene import Scene

MAX_FRAMES = 600
_LAST_FRAME_MILLISECONDS = 1500


@dataclass(frozen=True, repr=False)
class Animation:
    """An animated GIF, which plays when it ends a notebook's cell.

    Attributes:
        gif: The file's contents.
    """

    gif: bytes

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the GIF."""
        with atomic_write(_gif_path(path)) as file:
            file.write(self.gif)

    def __repr__(self) -> str:
        return f"Animation({len(self.gif):,} bytes)"

    def _repr_html_(self) -> str:
        source = f"data:image/gif;base64,{base64.b64encode(self.gif).decode()}"
        return f'<img src="{source}" alt="The fit, its path and its loss as the descent goes on">'


def animate(
    model: Any,
    X: Any = None,
    y: Any = None,
    path: str | os.PathLike[str] | None = None,
    *,
    truth: Any = None,
    pair: tuple[str | int, str | int] | None = None,
    by: str | None = None,
    frames: int = 48,
    fps: float = 10,
    max_rows: int = 1_000,
    **data: Any,
) -> Animation:
    """Animate the fitted line, the path and the loss together.

    A mini-batch descent moves more smoothly if it was fitted with `record="step"`.

    Args:
        model: What to draw, as `slopewise.plot` lists.
        X: An array, a sparse matrix, a dataframe or files.
        y: The target. A table can hold its own.
        path: The GIF file to write, if any.
        truth: `(coef, intercept)` of the model that made the data.
        pair: The two parameters for the path's axes, as in `path`.
        by: What keeps time: "step", "epoch", "passes" or "seconds".
        frames: The most frames to draw, up to 600. The start gets more of them than the end.
        fps: Frames a second, up to 50.
        max_rows: The most rows to draw. Of more, a random sample is drawn.
        **data: `target`, `sample_weight` and the other arguments that all plots share.
    """
    if not (isinstance(frames, Integral) and 2 <= int(frames) <= MAX_FRAMES):
        raise InputError(
            f"frames must be a whole number from 2 to {MAX_FRAMES}, not {frames!r:.60}."
        )
    if not (isinstance(fps, Real) and 0.1 <= float(fps) <= 50):
        raise InputError(f"fps must be a number from 0.1 to 50, not {fps!r:.60}.")
    destination = None if path is None else _gif_path(path)
    figure = Figure(dpi=90, layout="constrained")

    def new_axes(count: int) -> Any:
        figure.set_size_inches(np.array([4.4 * count, 4.3]) * max(style.text_scale(), 1) ** 0.8)
        return figure.subplots(1, count, squeeze=False)[0]

    scene = Scene.of(model, X, y, {"output": 0} | data)
    film = make_film(scene, new_axes, max_rows, truth, pair, by)
    first, *rest = _render(figure, film, _moments(np.unique(np.concatenate(film.clocks)), frames))
    durations, gif = [1000 / fps] * len(rest) + [_LAST_FRAME_MILLISECONDS], io.BytesIO()
    timing = {"duration": durations if rest else durations[0], "loop": 0}
    first.save(gif, "GIF", save_all=True, append_images=rest, **timing)
    animation = Animation(gif.getvalue())
    if destination is not None:
        animation.save(destination)
    return animation


def _gif_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() != ".gif":
        raise InputError(f"An animation is a GIF, so path must end in .gif, not {path!r:.200}.")
    return Path(path)


def _moments(times: Floats, most: int) -> Floats:
    """Keep at most this many of the recorded times, most densely at the start."""
    if len(times) <= most:
        return times
    wanted = times[0] + (times[-1] - times[0]) * np.linspace(0, 1, 8 * most) ** 2.5
    times = np.unique(times[np.minimum(np.searchsorted(times, wanted), len(times) - 1)])
    return times[np.linspace(0, len(times) - 1, min(most, len(times))).round().astype(int)]


def _captions(film: Film, times: Floats) -> list[str]:
    captions = [f"{CLOCKS[film.by]} {time:,.6g} of {times[-1]:,.6g}" for time in times]
    if len(film.clocks) > 1:
        return captions
    values = film.readings[0][film.rows(0, times)]
    return [f"{text}, {film.measure} {x:.6g}" for text, x in zip(captions, values, strict=True)]


def _render(figure: Figure, film: Film, times: Floats) -> Iterator[Image.Image]:
    """Draw what stands still once, and for each frame only what moves."""
    canvas = FigureCanvasAgg(figure)
    captions, poses = _captions(film, times), dict(_poses(film, times))
    caption = figure.supxlabel(captions[-1], fontsize="medium")
    # The legends are drawn last in every frame, so that no line crosses them.
    legends = [legend for ax, _ in film.panels if (legend := ax.get_legend())]
    canvas.draw()
    palette = _picture(canvas).quantize(255, Image.Quantize.MEDIANCUT)
    # Averaging near-whites would tint the paper.
    palette.putpalette([255 if level >= 249 else level for level in palette.getpalette() or []])
    figure.set_layout_engine("none")
    for artist in (*poses, *legends, caption):
        artist.set_visible(False)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    for frame, text in enumerate(captions):
        canvas.restore_region(background)
        caption.set_text(text)
        for line, points in poses.items():
            line.set_data(*points[frame])
        for artist in (*poses, *legends, caption):
            artist.set_visible(True)
            figure.draw_artist(artist)
        yield _picture(canvas).quantize(palette=palette, dither=Image.Dither.NONE)


def _picture(canvas: FigureCanvasAgg) -> Image.Image:
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _poses(film: Film, times: Floats) -> Iterator[tuple[Line2D, list[tuple[Floats, Floats]]]]:
    """Yield each line that moves, with its points in every frame. A trail gets a head."""
    for ax, parts in film.panels:
        ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
        for part in parts:
            x, y = np.asarray(part.line.get_xydata()).T
            rows = film.rows(part.run, times)
            if isinstance(part, Trail):
                lengths = np.maximum(np.searchsorted(part.rows, rows, side="right"), 1)
                (head,) = ax.plot(
                    [], "o", color=part.line.get_color(), mec=style.ink(ax), ms=style.marker_size(7)
                )
                yield part.line, [(x[:end], y[:end]) for end in lengths]
                yield head, [(x[[end - 1]], y[[end - 1]]) for end in lengths]
            else:
                yield part.line, [(x, heights) for heights in part.drawable(rows)]
