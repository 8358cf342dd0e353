"""Read one ordinary row from a dict, in about a microsecond. Anything unusual is declined."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from slopewise.core.numeric import NUMBER_TYPES, Floats
from slopewise.io.columns import CATEGORY, EMPTY

if TYPE_CHECKING:
    from slopewise.design.layout import Key

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class DictReader:
    """Reads rows that bring no new level or gap, for features that are all plain columns.

    Args:
        keys: The features.
        kinds: The kind of each column.
        seen: Any categories' levels that may lack a feature. Those mark the place after the last.

    Attributes:
        count: How many features, at the start, are numbers.
    """

    def __init__(
        self,
        keys: Sequence[Key],
        kinds: Mapping[str, str],
        seen: Mapping[str, Iterable[str | None]] = {},
    ) -> None:
        levels = {name: dict.fromkeys(known, len(keys)) for name, known in seen.items()}
        numbers = {}
        for position, ((factor,), (level,)) in enumerate(keys):
            if kinds[factor.name] == CATEGORY:
                levels.setdefault(factor.name, {})[level] = position
            elif kinds[factor.name] != EMPTY:
                numbers[factor.name] = position
        self._levels = [(name, _with_integers(places)) for name, places in levels.items()]
        self._numbers = itemgetter(*numbers) if len(numbers) > 1 else partial(_cells, [*numbers])
        # Packing writes the numbers in one go, with zeros in the places of empty columns.
        places = set(numbers.values())
        self.count = max(places, default=-1) + 1
        slots = ("d" if k in places else "8x" for k in range(self.count))
        self._pack = struct.Struct("".join(slots)).pack_into

    def read(self, row: dict[Any, Any], features: Floats | memoryview) -> list[int] | None:
        """Write the row's numbers into `features`, and return the places that its levels mark."""
        try:
            numbers = self._numbers(row)
            if not NUMBER_TYPES.issuperset(map(type, numbers)):
                return None
            self._pack(features, 0, *numbers)  # type: ignore[arg-type]
            if not self._levels:
                return []
            return [places[level_key(row[name])] for name, places in self._levels]
        except (KeyError, OverflowError, struct.error):
            return None


def _cells(names: list[str], row: dict[Any, Any]) -> list[Any]:
    """`itemgetter` is quicker, but gives no sequence for fewer than two names."""
    return [*map(row.__getitem__, names)]


def _with_integers(places: Mapping[str | None, int]) -> dict[Any, int]:
    whole = filter(_WHOLE_NUMBER.fullmatch, filter(None, places))
    return {**places, **{int(level): places[level] for level in whole}}


def level_key(cell: Any) -> Any:
    """Return what a cell is looked up by. Only text, a whole number or a gap is ever found."""
    if type(cell) in (str, int) or cell is None:
        return cell
    return None if type(cell) is float and cell != cell else ...
