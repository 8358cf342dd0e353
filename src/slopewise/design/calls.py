"""Read a call such as `log(a)` or `bs(age, df=5)` against the fixed list of functions.

Python's parser gives the shape, once R's operators are respelled and each name has a stand-in.
Nothing is evaluated.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable

from slopewise.core.errors import InputError, did_you_mean
from slopewise.design.expressions import (
    AS_CATEGORY,
    CALENDAR,
    COLUMN,
    CONSTANT,
    FUNCTIONS,
    IS_LEVEL,
    SPLINE,
    Expression,
    column,
    number,
)
from slopewise.design.splines import DEGREE, Spline
from slopewise.design.terms import Factor

KNOWN = (*FUNCTIONS, "I", AS_CATEGORY, "poly", SPLINE, *CALENDAR)
MAX_BASIS = 1_000

_TOKEN = re.compile(
    r"""(?P<literal>"[^"]*"|'[^']*'|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"""
    r"|`(?P<quoted>[^`]*)`|(?P<name>[^\W\d][\w.]*)|(?P<operator>\^|&&?|\|\|?|!(?!=)|[#\n])"
)
# These have R's precedence, which Python's own ^, & and | do not. A # must not start a comment.
_RESPELLED = {"^": "**", "&": " and ", "|": " or ", "!": " not ", "\n": " ", "#": "?"}
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "^",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.And: "and",
    ast.Or: "or",
}
_USAGE = {
    "poly": f"Write poly(x, k), with a whole number k from 1 to {MAX_BASIS:,}",
    SPLINE: f"Write bs(x, df=k), with a whole number k from {DEGREE} to {MAX_BASIS:,}, or "
    "bs(x, knots=[a, b]). It also takes lower_bound and upper_bound, outside the knots",
}


def read_call(text: str, find: Callable[[str], str]) -> tuple[Factor, ...]:
    """Return a call's factor, or one for each function of a basis. `find` looks a column up."""
    reader = _Reader(text.strip(), find)
    try:
        return reader.factors(ast.parse(_TOKEN.sub(reader.respell, text).strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError, OverflowError):
        raise reader.error("Check its operators and brackets") from None


class _Reader:
    def __init__(self, text: str, find: Callable[[str], str]) -> None:
        self._text, self._find = text, find
        self._names: dict[str, str] = {}

    def error(self, advice: str) -> InputError:
        return InputError(f"The term {self._text!r:.80} cannot be read. {advice}.")

    def respell(self, token: re.Match[str]) -> str:
        if token["literal"] or token["operator"]:
            return token["literal"] or _RESPELLED[token["operator"][0]]
        self._names[stand_in := f"v{len(self._names)}"] = token["name"] or token["quoted"]
        return f" {stand_in} "

    def factors(self, node: ast.expr) -> tuple[Factor, ...]:
        function = self._function(node)
        if function in ("poly", SPLINE):
            assert isinstance(node, ast.Call)
            trees = self._powers(node) if function == "poly" else self._basis(node)
            factors = [Factor(f"{self._text}[{k}]", tree) for k, tree in enumerate(trees, 1)]
        else:
            tree = self._tree(self._only_argument(node) if function == AS_CATEGORY else node)
            if function == AS_CATEGORY or (function in CALENDAR and function != "year"):
                tree = Expression(AS_CATEGORY, (tree,))
            factors = [Factor(self._text, tree)]
        if not factors[0].columns:
            raise self.error("It uses no column")
        return tuple(factors)

    def _function(self, node: ast.expr) -> str:
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            raise self.error(
                "Arithmetic belongs inside I(), and takes columns, numbers, + - * / ^, one "
                "comparison at a time, & | and !"
            )
        name = self._names.get(node.func.id, node.func.id)
        if name not in KNOWN:
            hint = did_you_mean(name.rpartition(".")[2], KNOWN)
            raise self.error(
                f"There is no function {name!r:.60}.{hint} The functions are {', '.join(KNOWN)}"
            )
        return name

    def _only_argument(self, node: ast.expr) -> ast.expr:
        assert isinstance(node, ast.Call)
        if len(node.args) != 1 or node.keywords:
            hint = ". To choose its first level, use baseline" * (self._function(node) == "C")
            raise self.error(f"{self._function(node)}() takes one argument{hint}")
        return node.args[0]

    def _tree(self, node: ast.expr) -> Expression:
        match node:
            case ast.Name(stand_in) if stand_in in self._names:
                return column(self._find(self._names[stand_in]))
            case ast.Constant(int(value) | float(value)) if math.isfinite(value):
                return number(value)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._tree(operand)
            case ast.UnaryOp(ast.Not(), operand):
                return Expression("not", (self._tree(operand),))
            case ast.UnaryOp(ast.USub(), operand):
                tree = self._tree(operand)
                is_constant = tree.operation == CONSTANT
                return number(-tree.value) if is_constant else Expression("negative", (tree,))
            case ast.Compare(other, [ast.Eq() | ast.NotEq() as sign], [ast.Constant(str(level))]):
                tree = Expression(IS_LEVEL, (self._column(other, "A comparison with text"),), level)
                return tree if isinstance(sign, ast.Eq) else Expression("not", (tree,))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in _OPERATORS
            ):
                return Expression(_OPERATORS[type(op)], (self._tree(left), self._tree(right)))
            case ast.BoolOp(joiner, [*first, last]):
                rest = first[0] if len(first) == 1 else ast.BoolOp(joiner, first)
                return Expression(_OPERATORS[type(joiner)], (self._tree(rest), self._tree(last)))
        function = self._function(node)
        if function in ("poly", SPLINE, AS_CATEGORY):
            raise self.error(f"{function}() makes several features, so it cannot be an argument")
        argument = self._only_argument(node)
        if function in CALENDAR:
            return Expression(function, (self._column(argument, f"{function}()"),))
        tree = self._tree(argument)
        return tree if function == "I" else Expression(function, (tree,))

    def _column(self, node: ast.expr, user: str) -> Expression:
        if (tree := self._tree(node)).operation != COLUMN:
            raise self.error(f"{user} takes a column by itself")
        return tree

    def _settings(self, call: ast.Call, *names: str) -> dict[str, ast.expr]:
        """Name the arguments after the first."""
        settings = dict(zip(names, call.args[1:2], strict=False))
        settings |= {self._names.get(one.arg or "", ""): one.value for one in call.keywords}
        is_distinct = len(settings) == len(call.args) - 1 + len(call.keywords)
        self._require(call, is_distinct and settings.keys() <= set(names))
        return settings

    def _require(self, call: ast.Call, is_met: bool) -> None:
        if not is_met:
            raise self.error(_USAGE[self._function(call)])

    def _number(self, call: ast.Call, node: ast.expr) -> float:
        self._require(call, (tree := self._tree(node)).operation == CONSTANT)
        return tree.value

    def _count(self, call: ast.Call, node: ast.expr, least: int) -> int:
        count = self._number(call, node)
        self._require(call, count.is_integer() and least <= count <= MAX_BASIS)
        return int(count)

    def _powers(self, call: ast.Call) -> list[Expression]:
        settings = self._settings(call, "degree")
        self._require(call, bool(settings))
        x, degree = self._tree(call.args[0]), self._count(call, settings["degree"], 1)
        return [x, *(Expression("^", (x, number(power))) for power in range(2, degree + 1))]

    def _basis(self, call: ast.Call) -> list[Expression]:
        settings = self._settings(call, "df", "knots", "lower_bound", "upper_bound")
        self._require(call, ("df" in settings) != ("knots" in settings))
        lower, upper = (
            self._number(call, settings[end]) if end in settings else None
            for end in ("lower_bound", "upper_bound")
        )
        knots: tuple[float, ...] | None
        if "df" in settings:
            df = self._count(call, settings["df"], DEGREE)
            knots = () if df == DEGREE else None
        else:
            given = getattr(settings["knots"], "elts", [settings["knots"]])
            knots = tuple(sorted(self._number(call, node) for node in given))
            df = len(knots) + DEGREE
        if lower is not None and upper is not None:
            self._require(call, lower < upper and all(lower < x < upper for x in knots or ()))
        x = self._tree(call.args[0])
        return [Expression(SPLINE, (x,), Spline(k + 1, df, knots, lower, upper)) for k in range(df)]
