"""Excel sheets, which are read as the text that they would be saved as."""

from __future__ import annotations

import zipfile
from typing import Any

import polars as pl

from slopewise.core.errors import InputError, did_you_mean, import_extra
from slopewise.io.files.origins import Origin
from slopewise.io.files.reading import hint

MAX_WORKBOOK_BYTES = 2 << 30  # Unpacked. A sheet is read whole.


def sheet_as_csv(origin: Origin, sheet: str | None) -> tuple[bytes, str | None]:
    """Return a sheet as CSV with a line for each of its rows, and any note on the choice of it."""
    _check_size(origin)
    fastexcel = import_extra("fastexcel", "excel", f"Reading the workbook {origin.name}")
    try:
        book = fastexcel.read_excel(origin.path.read_bytes())
        names = book.sheet_names
        if sheet is not None and sheet not in names:
            raise InputError(
                f"{origin.name} has no sheet {sheet!r}, only {', '.join(map(repr, names))}."
                f"{did_you_mean(sheet, names)}"
            )
        name, cells = _first_table(book, names if sheet is None else [sheet])
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"{origin.name} is not an Excel workbook, or is damaged. If it is a zip archive of "
            "other files, unpack it first."
        ) from error
    note = None
    if sheet is None and len(names) > 1:
        other = next(other for other in names if other != name)
        note = f"Read the sheet {name!r} of {origin.name}. {hint('sheet', other)} reads another."
    return cells.write_csv(include_header=False).encode(), note


def _first_table(book: Any, names: list[str]) -> tuple[str, pl.DataFrame]:
    """Pass over sheets that are empty or only hold notes, unless there is no other."""
    sheets = []
    for name in names:
        cells = _cells(book, name)
        if sum(column.count() > 1 for column in cells) > 1:
            return name, cells
        sheets.append((name, cells))
    return max(sheets, key=lambda sheet: sheet[1].height)


def _check_size(origin: Origin) -> None:
    if zipfile.is_zipfile(origin.path):
        with zipfile.ZipFile(origin.path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{origin.name} unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 30} "
                    "GB for a workbook. Save it as CSV, which has no limit."
                )


def _cells(book: Any, name: str) -> pl.DataFrame:
    def load(dtype: str) -> pl.DataFrame:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    # As text, a number is rounded to nine decimals, so its digits come from a second reading.
    columns = []
    for text, exact in zip(load("string"), load("float"), strict=True):
        is_rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
        digits = exact.cast(pl.String).zip_with(is_rounded, text)
        columns.append(digits.str.replace_all("[\r\n]+", " "))
    return pl.DataFrame(columns)
