"""Cut a stream of bytes into chunks of whole records, in UTF-8 with plain line ends."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.io.files.reading import hint

MAX_LINE_BYTES = 16 << 20
_FOOTER_BYTES = 1 << 16  # The last chunk is at least this long, so a footer lies within it.


class TextChunk(NamedTuple):
    """Consecutive lines.

    Attributes:
        data: A line end, then the lines, each with its end. Polars would unpack data that
            happened to start like a compressed file, as "x^" does.
        first_line: The number of the first line in its file, from 1.
    """

    data: bytes
    first_line: int
    n_lines: int
    is_last: bool

    def text(self, name: str) -> str:
        """Return the lines of the file `name`. Nothing before this checks that they are UTF-8."""
        try:
            return self.data[1:].decode()
        except UnicodeDecodeError as error:
            raise _encoding_error(error, name, self.first_line, "UTF-8") from error


def count(data: bytes, character: str) -> int:
    """Count a character, several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def read_chunks(
    stream: IO[bytes], name: str, encoding: str | None, size: int, separator: str | None = None
) -> Iterator[TextChunk]:
    """Read chunks of about `size` bytes. With a `separator`, none ends inside a quoted field."""
    rest, line = b"\n", 1
    for parts, is_last in _blocks(stream, name, encoding, size):
        data = _plain_line_ends(b"".join([rest, *parts]), is_last)
        if line == 1 and data.startswith(codecs.BOM_UTF8, 1):
            data = b"\n" + data[1 + len(codecs.BOM_UTF8) :]
        if is_last and not data.endswith(b"\n"):
            data += b"\n"
        end = len(data) if is_last else _end_of_records(data, separator)
        data, rest = data[:end], data[end - 1 :]
        n_lines = count(data, "\n") - 1
        if n_lines or is_last:
            yield TextChunk(data, line, n_lines, is_last)
        line += n_lines
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(
                f"Line {line} of {name} is longer than the limit of {MAX_LINE_BYTES >> 20} MB, "
                "or opens a quote that is never closed."
            )


def _blocks(
    stream: IO[bytes], name: str, encoding: str | None, size: int
) -> Iterator[tuple[list[bytes], bool]]:
    """Yield blocks as UTF-8, each in parts that the caller joins in its one copy."""
    is_utf8 = codecs.lookup(encoding or "utf-8").name in ("utf-8", "utf-8-sig")
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    ahead, is_last, line = b"", False, 1
    while not is_last:
        # A block that ends with a line is a whole chunk, and needs no second copy.
        parts = [ahead, stream.read(size), stream.readline(_FOOTER_BYTES)]
        ahead = stream.read(_FOOTER_BYTES)
        if is_last := len(ahead) < _FOOTER_BYTES:
            parts.append(ahead)
        if not is_utf8:
            try:
                parts = [decoder.decode(b"".join(parts), is_last).encode()]
            except UnicodeError as error:
                raise _encoding_error(error, name, line, encoding) from error
            line += count(parts[0], "\n")
        yield parts, is_last


def _encoding_error(error: UnicodeError, name: str, line: int, encoding: object) -> InputError:
    if isinstance(error, UnicodeDecodeError):
        line += error.object.count(b"\n", 0, error.start)
    return not_text_error(name, line, encoding)


def not_text_error(name: str, line: int, encoding: object) -> InputError:
    """Make the error for bytes that are not text in the encoding."""
    return InputError(
        f"Line {line} of {name} is not {encoding} text. Name the file's encoding, as in "
        f"{hint('encoding', 'cp1252')} for Excel's CSV in Western Europe and the Americas, or "
        "utf-16 for its Unicode text."
    )


def _plain_line_ends(data: bytes, is_last: bool) -> bytes:
    if b"\r" not in data:
        return data
    if data.endswith(b"\r") and not is_last:  # Its "\n" may start the next block.
        return _plain_line_ends(data[:-1], is_last=True) + b"\r"
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _end_of_records(data: bytes, separator: str | None) -> int:
    end = data.rfind(b"\n") + 1
    last_quote = data.rfind(b'"', 0, end)
    if separator is None or last_quote < 0:
        return end
    # Doubled quotes change nothing, and a lone one after ordinary text opens nothing.
    near = data[max(last_quote - 4096, 0) : last_quote + 1].replace(b'""', b"")
    before = near.rpartition(b'"')[0][-1:]
    if before and before not in b" \t\n" + separator.encode():
        return end
    between = re.escape(separator)
    field = rf'(?: *"[^"]*+(?:""[^"]*+)*+"|(?! *"))[^{between}\n]*+'
    records = re.match(rf"(?:{field}(?:{between}{field})*+\n)*+".encode(), data)
    assert records is not None
    return records.end()
