"""The training and the held-out loss against the number of rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.api.fitting import fit_dataset
from slopewise.api.session import Session
from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers
from slopewise.inputs.dataset import Dataset
from slopewise.inputs.loading import source_of
from slopewise.objective.losses import NAMED_LOSSES
from slopewise.options import Options
from slopewise.options.registry import FIT_GROUPS
from slopewise.sources.block import Block
from slopewise.sources.source import MappedSource
from slopewise.validation import holdout
from slopewise.validation.folds import repeated_rows
from slopewise.views import lettering, style
from slopewise.views.loss_plot import log_scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HELD_OUT, _SIZES = 0.25, 12
# The rows are dealt afresh up to this many times, as long as that reads no more values than this.
_REPEATS, _WORK = 15, 3e6


def learning_curve(
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    sizes: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot the loss on the rows that were fitted, and on held-out ones, as the rows grow in number.

    Curves that stay apart show over-fitting, which more rows would cure. Curves that meet at a high
    loss show a model that is too simple. The loss has no penalty in it. Small data is dealt up to
    15 times, and the plot has the median and the middle half of those.

    Args:
        X: Anything that `fit` takes.
        y: The target. A table can name its own with `target`.
        sample_weight: A relative weight for each row.
        sizes: The numbers of rows to fit. By default twelve, evenly spaced on a log scale.
        ax: The axes to draw on. By default those of a new figure.
        **options: The options of `fit`. A random quarter of the rows is held out, unless
            `validation` says which or `groups` must stay together.
    """
    if options.get("groups") is not None or options.get("cluster") is not None:
        options.setdefault("validation", _HELD_OUT)
    with Session(options, X) as session:
        dataset, given = session.load(X, y, sample_weight), session.options
        repeats = int(np.clip(_WORK // max(dataset.source.cells, 1), 1, _REPEATS))
        deals = list(_deals(dataset, given, 3 if given.alpha == "cv" and repeats > 3 else repeats))
        sizes = _checked_sizes(sizes, min(len(rows) for _, rows, _ in deals), dataset, given)
        # The held-out rows only score a fit. They must not stop it too.
        unused = {"validation", "patience", "groups", *FIT_GROUPS["Standard errors"]} - {"counts"}
        plain = Options(
            {name: x for name, x in given.given.items() if name not in unused} | {"errors": None}
        )
        losses = np.array(
            [
                [_losses(_subset(pool, rows[:size]), held_out, plain, session) for size in sizes]
                for pool, rows, held_out in deals
            ]
        )
    ax = style.prepare(ax)
    _draw(ax, sizes, losses, f"mean {NAMED_LOSSES[given.loss].title}")
    return ax


def _deals(
    dataset: Dataset, options: Options, count: int
) -> Iterator[tuple[Dataset, Integers, Dataset]]:
    """Yield the data, the positions of its rows to fit in a random order, and the held-out rows."""
    generator = options.generator()
    training, held_out = holdout.split(dataset, options)
    usable = np.concatenate(training.source.sum(_usable_rows))
    kept = len(usable) - (0 if held_out else max(round(_HELD_OUT * len(usable)), 1))
    if kept < 2:
        raise InputError(f"A learning curve needs more rows than {len(usable)}.")
    for _ in range(count):
        rows = generator.permutation(usable)
        yield dataset, rows[:kept], held_out or _subset(dataset, rows[kept:]).with_marginals()


def _usable_rows(block: Block) -> list[Integers]:
    return [block.positions if block.weights is None else block.positions[block.weights > 0]]


def _subset(dataset: Dataset, rows: Integers) -> Dataset:
    """Copy rows that are in memory, so that batches are full. Elsewhere, weigh the rest at zero."""
    rows, whole = np.sort(rows), dataset.source.in_memory()
    if whole is None:
        return dataset.on(MappedSource(dataset.source, partial(repeated_rows, rows)))
    source = source_of(whole.take(rows))
    source.names, source.indicators = dataset.source.names, dataset.source.indicators
    return dataset.on(source)


def _checked_sizes(sizes: Any, most: int, dataset: Dataset, options: Options) -> Integers:
    if sizes is None:
        least = max(min(dataset.source.width + 2, most // 4), 10 if options.alpha == "cv" else 2)
        return np.unique(np.geomspace(min(least, most), most, _SIZES).round().astype(int))
    counts = np.ravel(sizes)
    if not (len(counts) and counts.dtype.kind in "iu" and 1 <= min(counts) <= max(counts) <= most):
        raise InputError(
            f"sizes must be whole numbers from 1 to {most:,}, the rows that are not held out, but "
            f"they are {sizes!r:.60}."
        )
    return np.unique(counts)


def _losses(
    training: Dataset, held_out: Dataset, options: Options, session: Session
) -> list[float]:
    model = fit_dataset(training, options, session.began)
    return [holdout.mean_loss(rows, model.loss)(model.params) for rows in (training, held_out)]


def _draw(ax: Axes, sizes: Integers, losses: Floats, name: str) -> None:
    """`losses` is deals x sizes x (training, held out)."""
    low, median, high = np.quantile(losses, [0.25, 0.5, 0.75], axis=0).transpose(0, 2, 1)
    for index, label in enumerate(("training", "held out")):
        look: style.Look = style.series(index) | {
            "marker": style.marker(index),
            "ms": style.marker_size(4.5),
        }
        ax.plot(sizes, median[index], label=label, **look)
        if len(losses) > 1:
            ax.fill_between(sizes, low[index], high[index], color=look["color"], alpha=0.16, lw=0)
    # A fit through every one of a few rows has a loss of zero there, and a huge one elsewhere.
    bottom, top = median[:, -1].min() / 30, median[:, -1].max() * 1e3
    bottom, top = max(median.min() / 1.5, bottom), min(median.max() * 1.5, top)
    if median.max() > 10 * median[:, -1].max() and bottom > 0:
        log_scale(ax, bottom, top)
        ax.set_ylim(bottom, top)
    else:
        ax.set_ylim(0, top or 1)
    if sizes[-1] > 30 * sizes[0]:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.10g}")
    lettering.label(ax, "rows fitted", name, "Learning curve")
    lettering.legend(ax)
