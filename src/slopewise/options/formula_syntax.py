"""The outline of a formula: which pieces are multiplied into which terms.

formulaic's parser expands R's operators. It sees only stand-ins for the pieces, as it would respell
`I((a + b)^2)` by Python's precedence, and its evaluator, which runs code, is never called.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from slopewise.core.errors import InputError

Meaning = TypeVar("Meaning", bound=Hashable)


class Piece(NamedTuple):
    """A column's name, or a call such as `log(wage)`, as typed."""

    text: str
    is_call: bool = False


class Outline(NamedTuple, Generic[Meaning]):
    """The three parts of `targets ~ terms | absorbed`, with main effects before interactions."""

    targets: list[Meaning]
    terms: list[tuple[Meaning, ...]]
    absorbed: list[Meaning]
    has_intercept: bool


def outline(
    formula: str, read: Callable[[Piece], Meaning], others: Iterable[str] = ()
) -> Outline[Meaning]:
    """Expand a formula.

    Args:
        formula: The text.
        read: Gives each piece its meaning. Pieces with equal meanings are one and the same.
        others: The columns that `.` stands for.
    """
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.algos import tokenize

    stand_ins: dict[Meaning, str] = {}

    def stand_in(piece: Piece) -> str:
        return stand_ins.setdefault(read(piece), f"v{len(stand_ins)}")

    def spelled(token: Any) -> str:
        kind = token.kind.value
        is_piece = kind in ("name", "python")
        return stand_in(Piece(token.token, kind == "python")) if is_piece else token.token

    try:
        text = " ".join(map(spelled, tokenize(formula)))
        dot = [stand_in(Piece(name)) for name in others]
        parts = DefaultFormulaParser().get_terms(
            text, context={"__formulaic_variables_available__": dot}
        )
    except FormulaicError as error:
        raise _unreadable(formula, "Check its operators and brackets") from error
    if "~" not in text:
        raise _unreadable(formula, "Put ~ between the target and the terms, as in 'y ~ a + b'")
    meanings = {name: meaning for meaning, name in stand_ins.items()}
    left, right = (parts.lhs, parts.rhs) if "lhs" in parts else ([], parts.root)
    right, *absorbed = right if isinstance(right, tuple) else (right,)
    if isinstance(left, tuple) or len(absorbed) > 1:
        raise _unreadable(formula, "It takes one |, after the terms")

    def products(terms: Any) -> list[tuple[Meaning, ...]]:
        names = [[factor.expr for factor in term.factors] for term in terms if str(term) != "1"]
        if any(name not in meanings for term in names for name in term):
            raise _unreadable(formula, "Arithmetic belongs inside I(), as in I(2 * a)")
        return [tuple(meanings[name] for name in term) for term in names]

    def singles(terms: Any) -> list[Meaning]:
        if any(len(term) > 1 for term in products(terms)):
            raise _unreadable(formula, "An interaction can stand only between ~ and |")
        return [term[0] for term in products(terms)]

    return Outline(
        singles(left),
        sorted(products(right), key=len),
        singles(absorbed[0]) if absorbed else [],
        any(str(term) == "1" for term in right),
    )


def with_intercept_of(formula: str | None, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the options with `fit_intercept=False` if the formula takes the intercept away."""
    if formula is None or outline(formula, Piece._make, ["."]).has_intercept:
        return options
    if options.get("fit_intercept"):
        raise InputError("The formula has no intercept, but fit_intercept=True. Leave that out.")
    return {**options, "fit_intercept": False}


def _unreadable(formula: str, advice: str) -> InputError:
    return InputError(f"The formula {formula!r:.200} cannot be read. {advice}.")
