"""Read linear restrictions, such as `arm[B] - arm[A] = 0.5`, into the form `R params = q`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from slopewise.core.errors import InputError, did_you_mean
from slopewise.core.numeric import Floats

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_QUOTED = re.compile(r"`([^`]*)`")
_WORD = re.compile(r"[^-+*/=,\s]+")
_OPERATORS = "+-*/()=,"


def parse(text: str, positions: Mapping[str, int | None], size: int) -> Floats:
    """Return a row `[R, -q]` for each restriction in `text`.

    Args:
        text: Equations between sums of multiples of names. Commas part them, `a = b = c` is two,
            and a sum by itself is set to zero.
        positions: The parameter that each name stands for, or None for one that is held at zero.
        size: The number of parameters.
    """
    terms: list[Floats] = []
    pieces = []
    for token in _tokens(text, positions):
        if isinstance(token, str):
            pieces.append(token)
            continue
        position, value = token
        terms.append(np.zeros(size + 1))
        terms[-1][size if position is None else position] = value
        pieces.append(f" t{len(terms) - 1} ")
    rows: list[Floats] = []
    try:
        # Only the operators and numbered terms reach Python's parser, and nothing is run.
        for equation in "".join(pieces).split(","):
            trees = (ast.parse(side.strip(), mode="eval") for side in re.split("==?", equation))
            sides = [_linear(tree.body, terms) for tree in trees]
            rows += [left - right for left, right in pairwise(sides)] or sides
    except (SyntaxError, RecursionError, MemoryError):
        raise InputError(
            f"{text!r:.100} is not a linear restriction. Write one such as 'a = 0' or "
            "'a + 2 * b = c'."
        ) from None
    if not np.isfinite(rows).all():
        raise InputError(f"{text!r:.100} holds a number that is too large.")
    return np.array(rows)


def _tokens(
    text: str, positions: Mapping[str, int | None]
) -> Iterator[str | tuple[int | None, float]]:
    """Yield operators, and terms as a position (None for a number) and a multiple.

    Names hold any characters, so the longest one that fits is taken.
    """
    lengths = sorted({len(name) for name in positions if name}, reverse=True)
    rest = text.strip()
    while rest:
        name = next((rest[:n] for n in lengths if rest[:n] in positions and _ends(rest, n)), "")
        number, taken = _NUMBER.match(rest), len(name)
        if quoted := _QUOTED.match(rest):
            name, taken = quoted[1], quoted.end()
        if number and number.end() >= taken and _ends(rest, number.end()):
            yield None, float(number[0])
            taken = number.end()
        elif name in positions and taken:
            yield positions[name], float(positions[name] is not None)
        elif rest[0] in _OPERATORS:
            yield rest[0]
            taken = 1
        else:
            word = name or _WORD.findall(rest)[0]
            raise InputError(
                f"The model has no coefficient {word!r:.60}.{did_you_mean(word, positions)}"
            )
        rest = rest[taken:].lstrip()


def _ends(text: str, length: int) -> bool:
    following = text[length : length + 1]
    return not following.strip() or following in _OPERATORS


def _linear(node: ast.expr, terms: list[Floats]) -> Floats:
    """Evaluate to a multiple of each parameter, and then a constant."""
    match node:
        case ast.Name(name):
            return terms[int(name[1:])]
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return _linear(operand, terms) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(first, operator, second):
            left, right = _linear(first, terms), _linear(second, terms)
            is_number = not right[:-1].any()
            match operator:
                case ast.Add():
                    return left + right
                case ast.Sub():
                    return left - right
                case ast.Mult() if is_number:
                    return left * right[-1]
                case ast.Mult() if not left[:-1].any():
                    return right * left[-1]
                case ast.Div() if is_number and right[-1]:
                    return left / right[-1]
    raise SyntaxError
