"""Lay a summary out, for a terminal or a notebook."""

from __future__ import annotations

import textwrap
import unicodedata
from collections.abc import Sequence
from html import escape

from slopewise.model.summary import Summary

_LINE = 100


def as_text(summary: Summary) -> str:
    """Return a summary as plain text, with aligned columns."""
    indent = 2 + max(len(label) for label, _ in summary.facts)
    facts = [_wrapped(f"{label:{indent}}{text}", indent) for label, text in summary.facts]
    paragraphs = [[summary.title], facts]
    for target, rows, footer in summary.sections:
        heading = [f"Target {target}"] if len(summary.sections) > 1 else []
        paragraphs += [heading + aligned(rows), list(map(_wrapped, footer))]
    paragraphs.append(list(map(_wrapped, summary.notes)))
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _wrapped(text: str, indent: int = 2) -> str:
    return textwrap.fill(
        text, _LINE, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )


def _columns_taken(text: str) -> int:
    """A terminal gives two columns to most Asian characters, and none to an accent."""
    visible = (char for char in text if not unicodedata.combining(char))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in visible)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a line for each row: its label on the left, and its cells to the right."""
    widths = [max(map(_columns_taken, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *cells in rows:
        label, *rest = (
            " " * (n - _columns_taken(x)) for x, n in zip([name, *cells], widths, strict=True)
        )
        lines.append("  ".join([name + label, *map(str.__add__, rest, cells)]).rstrip())
    return lines


def as_html(summary: Summary) -> str:
    """Return a summary as a fragment of HTML, which leaves its styling to the notebook."""
    facts = "".join(_row([label], [text], "left") for label, text in summary.facts)
    parts = [f"<p><b>{escape(summary.title)}</b></p>", f"<table>{facts}</table>"]
    for target, (header, *rows), footer in summary.sections:
        parts += [html_table([[target, *header[1:]], *rows]), *map(html_paragraph, footer)]
    return html_fragment([*parts, *map(html_paragraph, summary.notes)])


def html_table(rows: Sequence[Sequence[str]]) -> str:
    """Return a table whose first row and first column are headings."""
    body = "".join(_row(row[:1], row[1:], "right") for row in rows[1:])
    return f"<table><thead>{_row(rows[0], [], 'right')}</thead><tbody>{body}</tbody></table>"


def html_paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def html_fragment(parts: Sequence[str]) -> str:
    # These classes keep Jupyter from reading the text between two dollar signs as a formula.
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])


def _row(headings: Sequence[str], cells: Sequence[str], side: str) -> str:
    tagged = [("th", text) for text in headings] + [("td", text) for text in cells]
    html = (
        f'<{tag} style="text-align: {side if position else "left"}">{escape(text)}</{tag}>'
        for position, (tag, text) in enumerate(tagged)
    )
    return f"<tr>{''.join(html)}</tr>"
