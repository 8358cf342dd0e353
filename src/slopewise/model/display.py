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
        paragraphs += [heading + _aligned(rows), list(map(_wrapped, footer))]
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


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(_columns_taken, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *cells in rows:
        padding = " " * (widths[0] - _columns_taken(name))
        lines.append("  ".join([name + padding, *map(str.rjust, cells, widths[1:])]).rstrip())
    return lines


def as_html(summary: Summary) -> str:
    """Return a summary as a fragment of HTML, which leaves its styling to the notebook."""
    facts = "".join(_row([label], [text], "left") for label, text in summary.facts)
    parts = [f"<p><b>{escape(summary.title)}</b></p>", f"<table>{facts}</table>"]
    for target, (header, *rows), footer in summary.sections:
        head = _row([target, *header[1:]], [], "right")
        body = "".join(_row(row[:1], row[1:], "right") for row in rows)
        parts.append(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>")
        parts += [f"<p>{escape(sentence)}</p>" for sentence in footer]
    parts += [f"<p>{escape(note)}</p>" for note in summary.notes]
    # These classes keep Jupyter from reading the text between two dollar signs as a formula.
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])


def _row(headings: Sequence[str], cells: Sequence[str], side: str) -> str:
    tagged = [("th", text) for text in headings] + [("td", text) for text in cells]
    html = (
        f'<{tag} style="text-align: {side if position else "left"}">{escape(text)}</{tag}>'
        for position, (tag, text) in enumerate(tagged)
    )
    return f"<tr>{''.join(html)}</tr>"
