"""Rewrite the manual's tables of options and methods from their definitions in the source."""

import re
from pathlib import Path

from slopewise.options import GROUPS
from slopewise.options.methods import LOSSES, METHODS

DOCS = Path(__file__).parent


def _table(*rows):
    header, *body = ("| " + " | ".join(row) + " |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def options_tables():
    sections = []
    for title, group in GROUPS.items():
        rows = (
            (f"`{name}`", f"`{option.default!r}`", option.describe_allowed(), option.help)
            for name, option in group.items()
        )
        table = _table(("Option", "Default", "Accepts", "Meaning"), *rows)
        sections.append(f"### {title}\n\n{table}")
    return "\n\n".join(sections)


def methods_table():
    rows = (
        (
            f"`{name}`",
            method.title,
            str(method.batch_size or "all")
            + ", or `batch_size`" * ("batch_size" in method.options),
            "all" if method.losses == LOSSES else ", ".join(method.losses),
            "yes" if method.l1 else "no",
        )
        for name, method in METHODS.items()
    )
    return _table(("`method`", "What it is", "Rows per step", "Losses", "L1 penalty"), *rows)


def pages():
    """Yield each page, and its text with the table brought up to date."""
    for name, table in ("options.md", options_tables()), ("methods.md", methods_table()):
        text = (DOCS / name).read_text(encoding="utf-8")
        found = re.search(
            r"<!-- written by write_tables.py -->\n\n((?:(?:\n?### .*\n\n)?\|.*\n)+)", text
        )
        yield DOCS / name, f"{text[: found.start(1)]}{table}\n{text[found.end(1) :]}"


if __name__ == "__main__":
    for page, text in pages():
        page.write_text(text, encoding="utf-8")
