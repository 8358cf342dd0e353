"""What differs between the SQL of one database and that of another."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

from slopewise.export.nodes import Inexpressible

_DATE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = "[ T][0-9]{2}:[0-9]{2}[0-9:.]*"
_NO_DATE = " is not written as 2001-12-31 or 2001-12-31 23:59"
_NO_ZONE = " has no time zone, and the model was fitted on times with one"
_FIELDS = {"year": "YEAR", "month": "MONTH", "weekday": "ISODOW", "hour": "HOUR"}


class SqlDialect(ABC):
    """Standard SQL. Arguments and results are SQL text, apart from what is to be quoted."""

    title: str
    _quote = '"'

    def name(self, name: str) -> str:
        """Quote a column's name."""
        if not name:
            raise Inexpressible("a column must have a name")
        return _quoted(name, self._quote)

    def member(self, column: str, position: int) -> str:
        """Read a column of lists at a position, counted from 0."""
        return f"{column}[{position + 1}]"

    def name_key(self, name: str) -> bytes:
        """Return what the names that mean the same column share."""
        return name.encode("utf-8", "replace").lower()

    def text(self, text: str) -> str:
        """Quote a level."""
        return _quoted(text, "'")

    def constant(self, value: float) -> str:
        """Spell a double. Without an exponent it would be a decimal."""
        if math.isinf(value):
            return f"CAST('{'-' * (value < 0)}Infinity' AS DOUBLE PRECISION)"
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def comparand(self, value: float) -> str:
        """Spell a double of which every bit counts, as a cell may equal it."""
        return self.constant(value)

    def number(self, column: str, is_boolean: bool) -> str:
        """Read a column of numbers, in which NaN is missing."""
        column = f"CAST({column} AS INTEGER)" if is_boolean else column
        return f"NULLIF(CAST({column} AS DOUBLE PRECISION), 'NaN')"

    def seconds(self, column: str) -> str:
        """Read a column of dates, durations or their text as seconds from 1970."""
        text = self._iso_text(column)
        duration = f"WHEN {text} ~ '^-?[0-9]+[: ].*$' THEN {_epoch(text, 'INTERVAL')}"
        error = self._failure(column, _NO_DATE)  # Otherwise it would count as missing.
        return f"CASE {_date_cases(text)} {duration} WHEN {text} <> '' THEN {error} END"

    def zoned_seconds(self, column: str) -> str:
        """Likewise, but fail on a time with no zone, which `seconds` would take for UTC."""
        error, seconds = self._failure(column, _NO_ZONE), self.seconds(column)
        return f"CASE WHEN {self._lacks_zone(column)} THEN {error} ELSE {seconds} END"

    def _lacks_zone(self, column: str) -> str:
        return f"{self._iso_text(column)} ~ '{_DATE}({_TIME})?$'"

    def _failure(self, column: str, complaint: str) -> str:
        """Return an expression that fails, with a message that shows the cell."""
        return _epoch(f"{self._iso_text(column)} || '{complaint}'", "TIMESTAMP")

    def _iso_text(self, column: str) -> str:
        return f"CAST({column} AS TEXT)"

    def calendar(self, field: str, seconds: str, zone: str | None) -> str:
        clock = f"to_timestamp({seconds}) AT TIME ZONE {self.text(zone or 'UTC')}"
        return f"CAST(EXTRACT({_FIELDS[field]} FROM {clock}) AS DOUBLE PRECISION)"

    @abstractmethod
    def spelled_number(self, column: str) -> str:
        """Return the number that a cell of any type is or spells, or else NULL."""

    def spelled_seconds(self, column: str) -> str:
        """Likewise for a date, as seconds from 1970."""
        return f"CASE {_date_cases(self._iso_text(column))} END"

    def choice(self, subject: str, branches: Mapping[str, str], is_flat: bool) -> str:
        """Return the branch whose key equals `subject`. Flat branches are all constants."""
        cases = " ".join(f"WHEN {key} THEN {branch}" for key, branch in branches.items())
        return f"CASE {subject} {cases} END"


def _epoch(value: str, kind: str) -> str:
    return f"CAST(EXTRACT(EPOCH FROM CAST({value} AS {kind})) AS DOUBLE PRECISION)"


def _date_cases(text: str) -> str:
    """Read ISO 8601 text so that the session's time zone plays no part."""
    return (
        f"WHEN {text} ~ '{_DATE}({_TIME})?$' THEN {_epoch(text, 'TIMESTAMP')} "
        f"WHEN {text} ~ '{_DATE}{_TIME}(Z|[-+][0-9:]+)$' THEN {_epoch(text, 'TIMESTAMPTZ')}"
    )


def _quoted(text: str, quote: str) -> str:
    if "\0" in text or text.encode("utf-8", "replace").decode() != text:
        raise Inexpressible(f"{text!r:.60} holds a character that SQL text cannot")
    return quote + text.replace(quote, 2 * quote) + quote


class DuckDB(SqlDialect):
    title = "DuckDB"
    _MOST_CASES = 12

    def seconds(self, column: str) -> str:
        # The usual types need not go by way of text.
        is_plain = f"typeof({column}) IN ('DATE', 'TIMESTAMP', 'TIMESTAMP_NS', 'TIMESTAMP_MS')"
        quick, general = _epoch(column, "TIMESTAMP"), super().seconds(column)
        return f"CASE WHEN {is_plain} THEN {quick} ELSE {general} END"

    def spelled_number(self, column: str) -> str:
        return f"TRY_CAST(CAST({column} AS TEXT) AS DOUBLE)"

    def choice(self, subject: str, branches: Mapping[str, str], is_flat: bool) -> str:
        if not is_flat or len(branches) <= self._MOST_CASES:
            return super().choice(subject, branches, is_flat)
        # A CASE would work its subject out again for each branch.
        keys, values = ", ".join(branches), ", ".join(branches.values())
        return f"list_extract([{values}], list_position([{keys}], {subject}))"


class Postgres(SqlDialect):
    title = "PostgreSQL"
    _NAME_BYTES = 63

    def name_key(self, name: str) -> bytes:
        return name.encode("utf-8", "replace")[: self._NAME_BYTES]

    def _iso_text(self, column: str) -> str:
        return f"(to_json({column}) #>> '{{}}')"  # A cast would go by the session's DateStyle.

    def text(self, text: str) -> str:
        # In plain quotes, what a backslash means depends on standard_conforming_strings.
        quoted = super().text(text)
        return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted

    def constant(self, value: float) -> str:
        return super().constant(value) if math.isinf(value) else f"{value!r}::float8"

    def spelled_number(self, column: str) -> str:
        text = f"CAST({column} AS TEXT)"
        pattern = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,2})? *$"
        return f"CASE WHEN {text} ~ '{pattern}' THEN CAST({text} AS DOUBLE PRECISION) END"


class SQLite(SqlDialect):
    """It has no NaN. Its dates are ISO 8601 text, and its lists JSON."""

    title = "SQLite"
    # In double quotes, the name of an absent column would be taken for text, and count as zero.
    _quote = "`"

    def constant(self, value: float) -> str:
        return f"{'-' * (value < 0)}9e999" if math.isinf(value) else repr(value)

    def comparand(self, value: float) -> str:
        # Its parser rounds twice, and so misses the last bit of some longer decimals.
        if math.isinf(value) or value == round(value, 4):
            return self.constant(value)
        fraction, exponent = math.frexp(value)
        return f"({int(fraction * 2**53)} * power(2, {exponent - 53}))"

    def member(self, column: str, position: int) -> str:
        return f"json_extract({column}, '$[{position}]')"

    def number(self, column: str, is_boolean: bool) -> str:
        if not is_boolean:
            return self.spelled_number(column)
        truths = f"CASE lower({column}) WHEN 'true' THEN 1.0 WHEN 'false' THEN 0.0 END"
        return f"COALESCE({self.spelled_number(column)}, {truths})"

    def spelled_number(self, column: str) -> str:
        # A cast alone would make zero of any text, such as the blanks of an imported file.
        return f"CASE WHEN CAST({column} AS NUMERIC) = {column} THEN CAST({column} AS REAL) END"

    def spelled_seconds(self, column: str) -> str:
        # Its own functions round to milliseconds, so the fraction is read apart.
        whole = f"substr({column}, 1, 19) || ltrim(substr({column}, 20), '.0123456789')"
        fraction = f"CAST('0' || substr({column}, 20) AS REAL) * (substr({column}, 20, 1) = '.')"
        return f"CASE WHEN {column} GLOB '????-*' THEN strftime('%s', {whole}) + {fraction} END"

    def seconds(self, column: str) -> str:
        seconds, error = self.spelled_seconds(column), self._failure(column, _NO_DATE)
        return f"COALESCE({seconds}, CASE WHEN {column} <> '' THEN {error} END)"

    def _lacks_zone(self, column: str) -> str:
        return f"{column} GLOB '????-*' AND substr({column}, 11) NOT GLOB '*[Zz+-]*'"

    def _failure(self, column: str, complaint: str) -> str:
        # A bad path is the one way for an expression to fail with a message that shows the cell.
        return f"json_extract('{{}}', {column} || '{complaint}')"

    def calendar(self, field: str, seconds: str, zone: str | None) -> str:
        if zone:
            raise Inexpressible(f"it goes by the clocks of {zone}, and SQLite knows no time zones")
        code = {"year": "Y", "month": "m", "weekday": "w", "hour": "H"}[field]
        value = f"strftime('%{code}', {seconds}, 'unixepoch')"
        return f"CAST({f'({value} + 6) % 7 + 1' if field == 'weekday' else value} AS REAL)"


DIALECTS: dict[str, SqlDialect] = {"duckdb": DuckDB(), "sqlite": SQLite(), "postgres": Postgres()}
