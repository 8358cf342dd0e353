"""Choose the writer for `Model.export`."""

from __future__ import annotations

from slopewise.core.errors import InputError, did_you_mean, import_extra
from slopewise.core.numeric import Floats
from slopewise.design.base import Design
from slopewise.export.dialects import DIALECTS
from slopewise.export.python_module import write_python
from slopewise.export.scoring import scoring_of
from slopewise.export.sql import write_sql

FORMS = ("sql", "python", "onnx")


def export(design: Design, params: Floats, to: str, dialect: str | None = None) -> str | bytes:
    """Return the predictions of `params` in a form that runs without Slopewise."""
    _check_choice("A model is exported to", to, FORMS)
    if dialect is not None:
        if to != "sql":
            raise InputError(f"A dialect is for 'sql', not for {to!r}. Leave it out.")
        _check_choice("dialect must be", dialect, tuple(DIALECTS))
    scoring = scoring_of(design, params)
    if to == "sql":
        return write_sql(scoring, DIALECTS[dialect or "duckdb"])
    if to == "python":
        return write_python(scoring)
    import_extra("onnx", "onnx", "Exporting to ONNX")
    from slopewise.export.onnx_graph import write_onnx

    return write_onnx(scoring)


def _check_choice(start: str, given: object, choices: tuple[str, ...]) -> None:
    if given not in choices:
        listed = f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
        raise InputError(f"{start} {listed}, not {given!r:.60}.{did_you_mean(given, choices)}")
