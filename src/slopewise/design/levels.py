"""A category's levels: their order in a fit, and how those of new rows are matched to them."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from slopewise.core.errors import DataWarning, warn
from slopewise.core.numeric import Rows
from slopewise.design.layout import combined_levels, factor_levels
from slopewise.design.recipe import wrapped_column
from slopewise.design.survey import Survey
from slopewise.design.terms import Factor, Term, term_name
from slopewise.design.usable_rows import among
from slopewise.io.columns import Labels, Part, level_meaning, level_value, parse_level
from slopewise.io.files.reading import MISSING

_UNSEEN_SHOWN = 5
_NEVER_SEEN = "\0never seen"


def ordered_levels(survey: Survey, factor: Factor) -> list[str | None]:
    """Return the levels that have weight: any chosen baseline, the others, and None for missing."""
    recipe, name = survey.recipe, wrapped_column(factor) or factor.name
    term = next(one for one in recipe.terms if factor in one) if factor.expression else (factor,)
    place = term.index(factor)
    found = {level[place] for level, size in survey.weights_by_level(term).items() if size}
    levels = sorted(level for level in found if level is not None)
    is_by_value = name in recipe.categorical or factor.expression is not None
    if name in survey.declared:
        rank = {level: position for position, level in enumerate(survey.declared[name])}
        levels.sort(key=lambda level: rank.get(level, len(rank)))
    elif is_by_value and None not in map(level_value, levels):
        levels.sort(key=parse_level)
    if (baseline := recipe.baselines.get(factor.name)) is not None:
        levels.sort(key=lambda level: (level != baseline, not is_same_level(level, baseline)))
    return [*levels, None] if None in found else [*levels]


def is_same_level(level: str | None, other: str | None) -> bool:
    return meaning(level) == meaning(other)


class LevelMatcher:
    """Matches the levels of new rows to those of training.

    Attributes:
        seen: The levels of each category in training.
    """

    def __init__(
        self,
        survey: Survey,
        categories: Mapping[str, Factor],
        levels: Mapping[str, Sequence[str | None]],
    ) -> None:
        self._survey, self._categories = survey, categories
        self.seen = {name: set(ordered) for name, ordered in levels.items()}
        terms = [term for term in survey.recipe.terms if term in survey.levels]
        self._in_features = {factor.name for term in terms for factor in term}
        crossed = (term for term in terms if sum(one.name in levels for one in term) > 1)
        self._interactions = sorted(crossed, key=len)

    def respell(
        self, part: Part, rows: Rows, keeps_text: bool = False
    ) -> dict[str, list[str | None]]:
        """Spell levels as in training (3.0 as 3, true as True), and return those that are new."""
        new = {}
        for name, factor in self._categories.items():
            if not all(column in part.kinds for column in factor.columns):
                continue
            labels, seen = factor_levels(part, factor), self.seen[name]
            levels = list(labels.levels)
            occurring = np.flatnonzero(np.bincount(labels.codes[rows])).tolist()
            strangers = [code for code in occurring if levels[code] not in seen]
            if not (factor.expression or (keeps_text and labels.is_text)):
                for code in strangers:
                    levels[code] = self._by_meaning[name].get(meaning(levels[code]), levels[code])
            part.columns[name] = Labels(labels.codes, levels)
            new[name] = [levels[code] for code in strangers if levels[code] not in seen]
        return new

    def match(self, part: Part, rows: Rows, unseen: dict[str, set[str | None]]) -> None:
        """Respell the levels, and note in `unseen` those that are new, or newly combined."""
        new = self.respell(part, rows)
        for name, levels in new.items():
            if name in self._in_features:
                note_unseen(unseen, name, levels)
        for term in self._interactions:
            if all(factor.name in new for factor in term if factor.name in self.seen):
                self._mark_empty_cells(part, rows, term, unseen)

    def _mark_empty_cells(
        self, part: Part, rows: Rows, term: Term, unseen: dict[str, set[str | None]]
    ) -> None:
        """Where known levels never met in training, make the term's last category unseen."""
        codes, cells = combined_levels(part, term, self._survey.kinds)
        weights, known = self._survey.levels[term], [self.seen.get(x.name, {None}) for x in term]
        is_empty = [not weights.get(x) and all(map(set.__contains__, known, x)) for x in cells]
        marks = among(rows, np.array(is_empty, bool)[codes])
        if marks.any():
            empty = (cells[code] for code in np.unique(codes[marks]).tolist())
            note_unseen(unseen, term_name(term), [":".join(filter(None, cell)) for cell in empty])
            last = next(factor for factor in reversed(term) if factor.name in self.seen)
            old = factor_levels(part, last)
            codes = np.where(marks, 0, old.codes.astype(np.intp) + 1)
            part.columns[last.name] = Labels(codes, [_NEVER_SEEN, *old.levels])

    @cached_property
    def _by_meaning(self) -> dict[str, dict[object, str | None]]:
        return {name: by_meaning(levels) for name, levels in self.seen.items()}


def by_meaning(levels: Collection[str | None]) -> dict[object, str | None]:
    """Return the levels that alone have their meaning."""
    values = list(map(meaning, levels))
    counts = Counter(values)
    return {x: level for x, level in zip(values, levels, strict=True) if counts[x] == 1}


def note_unseen(
    unseen: dict[str, set[str | None]], name: str, levels: Sequence[str | None]
) -> None:
    if levels and len(unseen.setdefault(name, set())) <= _UNSEEN_SHOWN:
        unseen[name].update(levels[: _UNSEEN_SHOWN + 1])


def meaning(level: str | None) -> object:
    """Return what a level's spellings share, whether it came from a frame or a file of text."""
    text = unicodedata.normalize("NFC", level or "").strip().replace("\u00a0", " ")
    if text in MISSING:
        return None
    return level_meaning(text)


def warn_of_unseen(unseen: Mapping[str, set[str | None]]) -> None:
    if not unseen:
        return
    examples = []
    for name, levels in unseen.items():
        shown = sorted("a missing value" if x is None else f"{x!r:.60}" for x in levels)
        more = " and more" if len(shown) > _UNSEEN_SHOWN else ""
        examples.append(f"{', '.join(shown[:_UNSEEN_SHOWN])}{more} in column {name!r}")
    warn(
        f"Some levels were not seen in training: {'; '.join(examples)}. They are predicted as the "
        "training average of their column's levels.",
        DataWarning,
    )
