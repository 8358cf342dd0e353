"""Excel sheets, as text in which each typed cell can be read in one way only."""

from __future__ import annotations

import csv
import io
import re
import zipfile
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

import polars as pl

from slopewise.core.errors import InputError, did_you_mean, import_extra
from slopewise.io.columns import level_name
from slopewise.io.files.conventions import DECIMAL
from slopewise.io.files.origins import Origin, unknown_format_error
from slopewise.io.files.reading import Reading, hint

_DATE_TYPES = {date, datetime, time, timedelta}
MAX_WORKBOOK_BYTES = 2 << 30  # Unpacked. A sheet is read whole.


class Sheet(NamedTuple):
    """A sheet as CSV, with a line for each of its rows.

    Attributes:
        decimal: The mark of its numeric cells, if any needs one.
        codes: The positions of the columns whose digits are text, as 02134 is.
        dates: Those of the columns whose dates were not text in the sheet.
        notes: Sentences on the choice of the sheet and on its bad cells, by subject.
    """

    data: bytes
    decimal: str | None
    codes: list[int]
    dates: list[int]
    notes: dict[str, str]


def read_sheet(origin: Origin, reading: Reading) -> Sheet:
    """Read the sheet that `reading` names, or else the first visible one with a table."""
    _check_size(origin)
    calamine = import_extra("python_calamine", "excel", f"Reading the workbook {origin.name}")
    sheet = reading.sheet
    has_merges = b"opendocument" not in origin.start[:128]  # Calamine reads none from .ods.
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(origin.path.read_bytes()))
        names = book.sheet_names
        if sheet is not None and sheet not in names:
            raise InputError(
                f"{origin.name} has no sheet {sheet!r}, only {', '.join(map(repr, names))}."
                f"{did_you_mean(sheet, names)}"
            )
        visible = calamine.SheetVisibleEnum.Visible
        shown = [one.name for one in book.sheets_metadata if one.visible == visible] or names
        name, rows = _first_table(book, shown if sheet is None else [sheet], has_merges)
    except calamine.CalamineError as error:
        remark = ": it is not an Excel workbook, or is damaged. Unpack a zip archive first"
        raise unknown_format_error(origin, remark) from error
    notes = _blank_errors(rows, calamine.CellError, origin.name)
    if sheet is None and len(names) > 1:
        other = next(other for other in [*shown, *names] if other != name)
        remedy = f"{hint('sheet', other)} reads another."
        notes["sheet"] = f"Read the sheet {name!r} of {origin.name}. {remedy}"
    # Only the cells of text can show a decimal mark, and the numbers then follow it.
    texts = pl.Series([x.strip() for row in rows for x in row if type(x) is str], dtype=pl.String)
    decimal = reading.decimal or DECIMAL.shown_in(texts)
    if any(type(cell) is float and cell % 1 for row in rows for cell in row):
        decimal = decimal or "."
    text = io.StringIO()
    csv.writer(text).writerows([_spelled(cell, decimal) for cell in row] for row in rows)
    columns = list(zip(*rows, strict=True))
    codes = [k for k, column in enumerate(columns) if _holds_codes(column)]
    dates = [k for k, column in enumerate(columns) if _DATE_TYPES.intersection(map(type, column))]
    return Sheet(text.getvalue().encode(), decimal, codes, dates, notes)


def _first_table(book: Any, names: list[str], has_merges: bool) -> tuple[str, list[list[Any]]]:
    """Pass over sheets that are empty or only hold notes, unless there is no other."""
    sheets = []
    for name in names:
        rows = _rows(book, name, has_merges)
        if sum(len(column) - column.count("") > 1 for column in zip(*rows, strict=True)) > 1:
            return name, rows
        sheets.append((name, rows))
    return max(sheets, key=lambda sheet: len(sheet[1]))


def _check_size(origin: Origin) -> None:
    if zipfile.is_zipfile(origin.path):
        with zipfile.ZipFile(origin.path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{origin.name} unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 30} "
                    "GB for a workbook. Save it as CSV, which has no limit."
                )


def _rows(book: Any, name: str, has_merges: bool) -> list[list[Any]]:
    """Return the cells from the first row down. A merged cell fills each row that it covers."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    if has_merges:
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
    margin = sheet.start[1] if sheet.start else 0
    return [row[margin:] for row in rows] if margin else rows


def _blank_errors(rows: list[list[Any]], error_type: Any, name: str) -> dict[str, str]:
    """Empty the cells of formulas that failed, as with #SPILL!, and return a note on them."""
    errors = []
    for number, row in enumerate(rows, 1):
        if error_type in map(type, row):
            errors += [f"{cell.value} in row {number}" for cell in row if type(cell) is error_type]
            row[:] = ["" if type(cell) is error_type else cell for cell in row]
    more = f" and {len(errors) - 3:,} more" * (len(errors) > 3)
    note = f"Took the bad cells of {name} as missing: {', '.join(errors[:3])}{more}."
    return {"errors": note} if errors else {}


def _spelled(cell: Any, decimal: str | None) -> str:
    if type(cell) is float:
        return level_name(cell).replace(".", decimal or ".")
    if type(cell) is str:
        return re.sub("[\r\n]+", " ", cell)
    if type(cell) is timedelta:  # Dates count their days from here.
        return str(datetime(1970, 1, 1) + cell)
    if type(cell) is bool:
        return str(cell).lower()
    return str(cell)


def _holds_codes(column: tuple[Any, ...]) -> bool:
    is_text = all(type(cell) is str for cell in column)
    return is_text and any(re.fullmatch("0[0-9]+", cell) for cell in column)
