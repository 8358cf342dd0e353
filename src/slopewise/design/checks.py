"""What a fit refuses in a table's columns, or warns of, once it has seen all their rows."""

from __future__ import annotations

import unicodedata

from slopewise.core.errors import DataWarning, InputError, did_you_mean, warn
from slopewise.design.levels import is_same_level
from slopewise.design.survey import Survey
from slopewise.design.table_design import TableDesign
from slopewise.io.columns import EMPTY, level_value
from slopewise.io.table import listed

_ALIKE_SHOWN = 3


def check_named_columns(survey: Survey) -> None:
    """Refuse a column that the user named, but that a fit would otherwise leave out."""
    recipe = survey.recipe
    for name in sorted(recipe.named):
        if survey.kinds[name] == EMPTY:
            raise _unusable(name, "it is empty")
        is_category = name in recipe.categorical or name in recipe.in_terms
        if not is_category and survey.rarely_repeats(name):
            raise _unusable(
                name,
                "its text is mostly distinct",
                "Convert it to numbers or dates, name it in categorical, or leave it out",
            )


def check_categories(design: TableDesign) -> None:
    """Refuse a named category of one level and an absent baseline, and warn of doubtful levels."""
    recipe = design.survey.recipe
    for name in design.idle_columns:
        if name in recipe.named:
            raise _unusable(name, "it has a single level")
    for name, baseline in recipe.baselines.items():
        if name not in design.levels:
            raise InputError(
                f"baseline names {name!r}, which is not a category. Name it in categorical too."
            )
        if not is_same_level(design.levels[name][0], baseline):
            known = [level for level in design.levels[name] if level is not None]
            hint = did_you_mean(baseline, known) or f" Its levels are {listed(known)}."
            raise InputError(
                f"The baseline {baseline!r} is no level of {name!r} in the rows used.{hint}"
            )
        if design.levels[name][1:] and f"{name}[{design.levels[name][0]}]" not in design.baselines:
            raise InputError(
                f"{name!r} has no baseline here, as every level needs a coefficient. Add the "
                "intercept or the rest of its interaction as a term, or leave baseline out."
            )
    for name in recipe.inputs:
        if levels := design.levels.get(name):
            _warn_if_alike(name, [level for level in levels if level is not None])
            if name not in recipe.categorical and name not in design.survey.declared:
                _warn_if_numbers(name, levels)


def _unusable(name: str, reason: str, remedy: str = "Leave it out") -> InputError:
    return InputError(f"Column {name!r} is named as a feature, but {reason}. {remedy}.")


def _warn_if_alike(name: str, levels: list[str]) -> None:
    """Name the levels that differ only in case, width or a final full stop."""
    keys = [unicodedata.normalize("NFKC", level).strip().casefold().rstrip(".") for level in levels]
    if len(set(keys)) == len(keys):
        return
    spellings: dict[str, list[str]] = {}
    for key, level in zip(keys, levels, strict=True):
        spellings.setdefault(key, []).append(level)
    alike = [listed(group) for group in spellings.values() if len(group) > 1]
    more = f"; and {len(alike[_ALIKE_SHOWN:]):,} more such sets" if alike[_ALIKE_SHOWN:] else ""
    warn(
        f"Column {name!r} has levels that differ only in case, width or a final full stop: "
        f"{'; '.join(alike[:_ALIKE_SHOWN])}{more}. Each is fitted apart. If they mean the same, "
        "spell them alike.",
        DataWarning,
    )


def _warn_if_numbers(name: str, levels: list[str | None]) -> None:
    """One stray word makes pandas read a column of numbers as text."""
    values = {level: level_value(level) for level in levels[:: len(levels) // 200 + 1] if level}
    words = [level for level, value in values.items() if value is None]
    if len(values) < 10 or 10 * len(words) > len(values):
        return
    words = [level for level in levels if level is not None and level_value(level) is None]
    if words or any(value % 1 for value in values.values() if value):
        stray = f" and {listed(words, 3)}" if words else ""
        warn(
            f"Column {name!r} is text, so it is fitted as a category, but it holds numbers{stray}. "
            "Convert it to numbers, or name it in categorical.",
            DataWarning,
        )
