"""Choose the reader of a file by its content."""

from __future__ import annotations

import re
from collections.abc import Sequence

from slopewise.core.errors import InputError
from slopewise.io.files.file import File
from slopewise.io.files.json_lines import JsonLinesFile
from slopewise.io.files.matrices import is_libsvm
from slopewise.io.files.origins import Origin, unknown_format_error
from slopewise.io.files.reading import Reading
from slopewise.io.files.text import TextFile
from slopewise.io.files.typed import ArrowFile, NumpyFile, open_parquet

_JSON = rb'(?:\xef\xbb\xbf)?(?:(?:#|//|```).*\n)*\s*(\[\s*)?\{\s*["}]'
_CONTROL = "[\x00-\x08\x0e-\x19]"


def open_file(origin: Origin, reading: Reading, known: Sequence[str]) -> File:
    """Open one file. `known` names the columns if it does not, and has as many."""
    if origin.format == "parquet":
        return open_parquet(origin)
    if origin.format in ("arrow", "arrow stream"):
        return ArrowFile(origin)
    if origin.format == "npy":
        return NumpyFile(origin, known)
    if origin.format != "workbook" and reading.separator is None:
        json = re.match(_JSON, origin.start)
        if (json and json[1]) or (reading.encoding is None and _is_binary(origin.start)):
            raise unknown_format_error(origin)
        if json:
            return JsonLinesFile(origin, reading.encoding)
        if reading.header is None and is_libsvm(origin):
            raise InputError(
                f"{origin.name} is in LIBSVM's format, which is a sparse matrix and not a table. "
                "It must be on disk, among files of its own kind, and for a model with no named "
                "columns."
            )
    return TextFile(origin, reading, known)


def _is_binary(start: bytes) -> bool:
    """Text has no control characters, except for the zeros of UTF-16 and UTF-32."""
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        return False
    texts = (start[:1024].decode(name, "replace") for name in ("utf-16-le", "utf-16-be"))
    if any("\n" in text and not re.search(_CONTROL, text) for text in texts):
        return False
    return start.startswith(b"%PDF-") or len(re.findall(_CONTROL.encode(), start[:1024])) > 3
