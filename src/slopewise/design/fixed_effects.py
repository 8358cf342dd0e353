"""The fitted effects of an absorbed category, and how new rows find theirs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers, Rows
from slopewise.design.levels import by_meaning, meaning, note_unseen
from slopewise.io.columns import Labels, Part, as_labels, level_value, parse_level
from slopewise.io.files.reading import name_key
from slopewise.io.table import listed
from slopewise.io.whole_levels import WholeLevels, WholeNumbering


@dataclass(frozen=True, eq=False)
class FixedEffect:
    """What each level of a category adds to a prediction. An unseen level adds nothing.

    Attributes:
        column: The category.
        values: A row for each target and a column for each level. Over the training rows their
            weighted mean is zero.
        rows: The number of training rows at each level.
        numbers: The levels in rising order, if they are all whole numbers.
        texts: Otherwise, the levels.
    """

    column: str
    values: Floats
    rows: Integers
    numbers: Integers | None = None
    texts: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, column: str, numbering: Mapping[str | None, int], values: Floats, rows: Integers
    ) -> FixedEffect:
        """Sort the levels that have rows. `values` and `rows` go by the levels' `numbering`."""
        if isinstance(numbering, WholeNumbering):
            kept: Rows = slice(None)
            if not (rows.all() and (numbering.numbers[1:] > numbering.numbers[:-1]).all()):
                kept = numbering.order[rows[numbering.order] > 0]
            return cls(column, values[:, kept], rows[kept], numbering.numbers[kept])
        found = {str(name): k for name, k in numbering.items() if k < len(rows) and rows[k]}
        names, places = list(found), np.fromiter(found.values(), np.intp)
        if (numbers := _whole_numbers(names)) is not None:
            order = np.argsort(numbers)
            return cls(column, values[:, places[order]], rows[places[order]], numbers[order])
        names.sort()
        if all(level_value(name) is not None for name in names):
            names.sort(key=parse_level)
        places = np.fromiter(map(found.__getitem__, names), np.intp)
        return cls(column, values[:, places], rows[places], texts=tuple(names))

    @property
    def levels(self) -> Integers | Sequence[str]:
        return self.texts if self.numbers is None else self.numbers

    @cached_property
    def names(self) -> list[str]:
        """The levels as text."""
        return list(self.texts if self.numbers is None else map(str, self.numbers.tolist()))

    def is_sound(self, n_targets: int) -> bool:
        """Tell whether the fields agree, as those of a file may not."""
        shape, numbers = (len(self.rows),), self.numbers
        if numbers is not None and (numbers.shape != shape or (numbers[1:] <= numbers[:-1]).any()):
            return False
        is_sized = self.rows.shape == shape == (len(self.levels),) != (0,)
        return (
            is_sized
            and self.values.shape == (n_targets, *shape)
            and np.isfinite(self.values).all().item()
        )

    def tables(self) -> list[dict[str, Any]]:
        """Return the columns of `Model.effects` for each target."""
        levels = list(self.texts) if self.numbers is None else self.numbers
        name = "level" if self.column in ("effect", "rows", "target") else self.column
        return [{name: levels, "effect": values, "rows": self.rows} for values in self.values]

    def positions(self, labels: Labels) -> Integers:
        """Return the position among the levels of each of those in `labels`, or -1."""
        if self.numbers is not None and isinstance(labels.levels, WholeLevels):
            given = labels.levels.numbers
            places = self.numbers.searchsorted(given).clip(max=len(self.numbers) - 1)
            return np.append(np.where(self.numbers[places] == given, places, -1), -1)
        known = self._by_name
        found = (known[x] if x in known else self._respelled(x) for x in labels.levels)
        return np.fromiter(found, np.intp, len(labels.levels))

    def _respelled(self, level: str | None) -> int:
        """Find 3.0 as 3, and true as True."""
        return -1 if level is None else self._by_name.get(self._by_meaning.get(meaning(level)), -1)

    @cached_property
    def _by_name(self) -> dict[str | None, int]:
        return {name: k for k, name in enumerate(self.names)}

    @cached_property
    def _by_meaning(self) -> dict[object, str | None]:
        return by_meaning(self.names)


def find_effect(effects: Sequence[FixedEffect], name: str) -> FixedEffect:
    """Return the effects of the column that `name` means."""
    by_column = {effect.column: effect for effect in effects}
    alike = [column for column in by_column if name_key(column) == name_key(name)]
    if len(alike) == 1 or str(name) in alike:
        return by_column.get(str(name)) or by_column[alike[0]]
    known = f"It absorbed {listed(list(by_column))}." if effects else "Fit it with absorb."
    raise InputError(f"The model has no absorbed category {name!r:.60}. {known}")


def _whole_numbers(names: list[str]) -> Integers | None:
    """Read levels that are spelled as whole numbers are, so not 007 or 7.0."""
    try:
        numbers = np.array(list(map(int, names)), np.int64)
    except (ValueError, OverflowError):
        return None
    return numbers if list(map(str, numbers.tolist())) == names else None


def total_effects(
    effects: Sequence[FixedEffect], part: Part, rows: Rows, unseen: dict[str, set[str | None]]
) -> Floats | None:
    """Add up each row's effects for each target, and note the new levels of `rows` in `unseen`."""
    total = None
    for effect in effects:
        labels = as_labels(part[effect.column])
        positions = effect.positions(labels)
        if (is_new := (positions < 0)[labels.codes[rows]]).any():
            codes = np.unique(labels.codes[rows][is_new])[:100].tolist()
            note_unseen(unseen, effect.column, [labels.levels[code] for code in codes])
        values = np.where(positions < 0, 0, effect.values[:, positions]).take(labels.codes, axis=1)
        total = values if total is None else total + values
    return total
