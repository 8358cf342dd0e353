"""Newey and West's errors, for rows whose noise is correlated with that of their neighbours.

With s(t) for the score of period t, and L lags, the sum of squares is

    sum over t and u of max(1 - |t - u| / (L + 1), 0) s(t) s(u)'

That is the sum of the squares of all the moving sums of L + 1 scores, divided by L + 1.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers, on_host
from slopewise.inference.group_sums import GroupSums, labels_of, sorting_order
from slopewise.inference.scores import Chunk, SandwichSums, Scoring, squares
from slopewise.io.columns import DATE, Labels, Values, level_value
from slopewise.io.files.text_dates import FrameDates
from slopewise.io.labels import TIME
from slopewise.sources.block import Block
from slopewise.sources.source import Source, add


def default_lags(periods: int) -> int:
    """The usual rule of thumb."""
    return int(4 * (periods / 100) ** (2 / 9))


def over_rows(source: Source, scoring: Scoring, lags: int | None) -> tuple[SandwichSums, int]:
    """Take each row as a period. Returns the lags too."""
    lags = _checked_lags(lags, scoring.rows)
    inner, ends, totals = source.sum(partial(_block_sums, scoring, lags))
    meat = inner + _bartlett(np.concatenate(ends, axis=-1), lags)
    return SandwichSums(scoring.sandwich(meat * (scoring.rows / scoring.df)), totals), lags


def over_time(source: Source, scoring: Scoring, lags: int | None) -> tuple[SandwichSums, int]:
    """Take each distinct time as a period, adding up the scores of its rows."""
    by_time, totals = source.sum(partial(_time_sums, scoring))
    (labels,), sums = by_time.merged()
    lags = _checked_lags(lags, len(labels))
    scores = sums[:, _chronological(labels, source.numbering[TIME])]
    meat = _bartlett(scores.reshape(-1, scoring.whitening.size, len(labels)), lags)
    return SandwichSums(scoring.sandwich(meat * (scoring.rows / scoring.df)), totals), lags


def _checked_lags(lags: int | None, periods: int) -> int:
    lags = default_lags(periods) if lags is None else lags
    if max(lags, 1) >= periods:
        raise InputError(
            f"errors='hac' with {lags:,} lags needs more periods than the {periods:,} there are."
        )
    return lags


def _bartlett(scores: Floats, lags: int) -> Floats:
    """Return this module's sum of squares, for scores in order along the last axis."""
    running = np.pad(scores, ((0, 0), (0, 0), (lags + 1, lags))).cumsum(axis=-1)
    return squares(running[..., lags + 1 :] - running[..., : -lags - 1]) / (lags + 1)


def _reduced(scores: Floats, lags: int) -> tuple[Any, Floats]:
    """Return the ends of a run of scores, which alone meet other runs, after what the rest adds."""
    count = scores.shape[-1]
    if count <= 2 * lags:
        return 0, scores
    ends = np.delete(scores, slice(lags, count - lags), axis=-1)
    return _bartlett(scores, lags) - _bartlett(ends, lags), ends


def _block_sums(scoring: Scoring, lags: int, block: Block) -> tuple[Any, ...]:
    chunks = scoring.chunks(block)
    inner, ends, totals = reduce(add, (_chunk_sums(scoring, lags, chunk) for chunk in chunks))
    between, joined = _reduced(np.concatenate(ends, axis=-1), lags)
    return inner + between, [joined], totals


def _chunk_sums(scoring: Scoring, lags: int, chunk: Chunk) -> tuple[Any, ...]:
    scores = on_host(chunk.scores)
    beyond: Any = 0
    if scoring.has_counts:
        # Past L + 1 copies of a row, each further one adds a moving sum of copies alone.
        counts = np.rint(on_host(chunk.shares) * scoring.weight).astype(np.intp)
        scores, copies = scores / counts, np.minimum(counts, lags + 1)
        beyond = squares(scores * np.sqrt((counts - copies) * (lags + 1)))
        scores = scores.repeat(copies, axis=-1)
    inner, ends = _reduced(scores, lags)
    return inner + beyond, [ends], chunk.totals


def _time_sums(scoring: Scoring, block: Block) -> tuple[Any, ...]:
    sums: Iterable[tuple[Any, ...]] = (
        (GroupSums.of_scores(chunk, labels_of(chunk.block, [TIME])), chunk.totals)
        for chunk in scoring.chunks(block, sorting_order(block, [TIME]))
    )
    return reduce(add, sums)


def _chronological(labels: Integers, numbering: Mapping[str | None, int]) -> Integers:
    """Return the order of some labels in time. They are spelled as numbers or as dates."""
    by_number = {number: str(text) for text, number in numbering.items()}
    texts = [by_number[label] for label in labels.tolist()]
    try:
        return np.argsort(np.array(texts, float))
    except ValueError:
        word = next(text for text in texts if level_value(text) is None)
    try:
        dates = FrameDates({}).read(
            TIME, Labels(np.arange(len(texts)), [*texts, None]), DATE, False
        )
    except InputError:
        raise InputError(
            "time must hold numbers, or dates that cannot be misread, such as 2024-01-31. Its "
            f"values are like {word!r:.60}."
        ) from None
    assert isinstance(dates, Values)
    return np.argsort(dates.array)
