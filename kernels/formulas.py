"""A learning rule as two formulas: checked, analysed, and written out as source for the kernels.

Only arithmetic is accepted, and the source is built from its parts, so a formula runs no code.
"""

import ast
import operator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

VARIABLES = ("w", "pre", "post", "rate")
MOST_CONSTANTS, LARGEST_CONSTANT = 12, 1e6
_LONGEST_TEXT, _MOST_OPERATIONS, _HIGHEST_POWER = 500, 400, 8
_ON_PRE, _ON_POST = "w - depression * post * w", "w + rate * pre * (1 - w)"
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_SOURCES = {"+": "({} + {})", "-": "({} - {})", "*": "mul({}, {})", "/": "divide({}, {})"}
_SOURCES |= {"neg": "(-{})", "sqrt": "root({})", "min": "least({}, {})", "max": "most({}, {})"}
_CORNERS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_CORNERS |= {"min": min, "max": max}

# A number, a name, or an operation followed by its operands.
Tree = Any


class Formula(NamedTuple):
    source: str  # Of the variables and of `named`, a tuple of the constants.
    may_leave_range: bool  # Its result must be clipped to 0..1.
    may_fail: bool  # Its result may be infinite or NaN.
    needs_no_trace: bool  # It may change a weight whose trace is 0, so every one must be visited.


class LearningRule(NamedTuple):
    """All that training kernels are compiled for. Constants' values are not part of it."""

    on_pre: Formula
    on_post: Formula


def learning_rule(on_pre: str = "", on_post: str = "") -> LearningRule:
    """An empty text stands for the built-in formula."""
    return _analysed(on_pre, on_post)[0]


def constant_names(on_pre: str = "", on_post: str = "") -> tuple[str, ...]:
    """In the order in which the kernels take their values."""
    return _analysed(on_pre, on_post)[1]


@lru_cache(maxsize=256)
def _analysed(on_pre: str, on_post: str) -> tuple[LearningRule, tuple[str, ...]]:
    names: list[str] = []
    formulas = []
    for given, built_in, trace in ((on_pre, _ON_PRE, "post"), (on_post, _ON_POST, "pre")):
        tree = parsed(given or built_in)
        with np.errstate(all="ignore"):
            bounds, untraced = _bounds(tree, None), _bounds(tree, trace)
        # Rounding keeps the built-in ones within 0..1, which bounds alone cannot show.
        leaves = bool(given)
        formulas.append(Formula(_source(tree, names), leaves, bounds is None, untraced is not _W))
    if len(names) > MOST_CONSTANTS:
        raise ValueError(f"the formulas may name at most {MOST_CONSTANTS} constants")
    return LearningRule(*formulas), tuple(names)


def parsed(text: str) -> Tree:
    """Raises ValueError for anything but a formula."""
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"it is longer than {_LONGEST_TEXT} characters")
    try:
        return _tree(ast.parse(text.strip(), mode="eval").body)[0]
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError("it is not an arithmetic expression") from error


def _tree(node: ast.expr) -> tuple[Tree, int]:
    """Also returns the number of operations, with powers written out as products."""
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            if abs(number) > 1e30:
                raise ValueError("its numbers must be at most 1e30")
            return float(np.float32(number)), 0
        case ast.Name(name) if name not in _SOURCES and name.isascii():
            return name, 0
        case ast.UnaryOp(ast.UAdd(), operand):
            return _tree(operand)
        case ast.UnaryOp(ast.USub(), operand):
            return _joined("neg", _tree(operand))
        case ast.BinOp(left, ast.Pow(), right):
            return _power(_tree(left), _tree(right)[0])
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _joined(_OPERATORS[type(sign)], _tree(left), _tree(right))
        case ast.Call(ast.Name("sqrt"), [operand], []):
            return _joined("sqrt", _tree(operand))
        case ast.Call(ast.Name("min" | "max" as name), [left, right], []):
            return _joined(name, _tree(left), _tree(right))
    raise ValueError(
        f"`{ast.unparse(node)[:40]}` is not allowed. Use numbers, names, + - * /, ** with a whole "
        "number, min(a, b), max(a, b) and sqrt(a)"
    )


def _joined(operation: str, *operands: tuple[Tree, int]) -> tuple[Tree, int]:
    trees, sizes = zip(*operands, strict=True)
    if sum(sizes) >= _MOST_OPERATIONS:
        raise ValueError(f"it takes more than {_MOST_OPERATIONS} operations")
    return (operation, *trees), sum(sizes) + 1


def _power(base: tuple[Tree, int], exponent: Tree) -> tuple[Tree, int]:
    negative = isinstance(exponent, tuple) and exponent[0] == "neg"
    times = exponent[1] if negative else exponent
    if not (isinstance(times, float) and times.is_integer() and times <= _HIGHEST_POWER):
        raise ValueError(f"a power must be a whole number up to {_HIGHEST_POWER}, written out")
    product = base if times else (1.0, 0)
    for _ in range(int(times) - 1):
        product = _joined("*", product, base)
    return _joined("/", (1.0, 0), product) if negative else product


def _source(tree: Tree, names: list[str]) -> str:
    if isinstance(tree, tuple):
        return _SOURCES[tree[0]].format(*(_source(operand, names) for operand in tree[1:]))
    if isinstance(tree, float):
        return f"float32({tree!r})"
    if tree not in (*VARIABLES, *names):
        names.append(tree)
    return tree if tree in VARIABLES else f"named[{names.index(tree)}]"


# Bounds are the least and greatest float32 value, or None if a value may not be finite. Rounding
# keeps order, so the bounds of a result are among the results of its operands' bounds.
_W = (np.float32(0), np.float32(1))  # This very object stands for the weight, unchanged.


def _bounds(tree: Tree, zeroed: str | None) -> Any:
    if not isinstance(tree, tuple):
        if tree == "w":
            return _W
        span = (0, tree != zeroed) if tree in VARIABLES else (-LARGEST_CONSTANT, LARGEST_CONSTANT)
        return tuple(map(np.float32, (tree, tree) if isinstance(tree, float) else span))
    operation, operands = tree[0], [_bounds(operand, zeroed) for operand in tree[1:]]
    if None in operands:
        return None
    a, b = operands[0], operands[-1]
    if len(operands) == 1:
        corners = [-x if operation == "neg" else np.sqrt(x) for x in a]
    elif operation == "/" and b[0] <= 0 <= b[1]:
        return None
    elif operation in "+-*/" and b == (neutral := (operation in "*/",) * 2):
        return a
    elif operation in "+*" and a == neutral:
        return b
    else:
        corners = [_CORNERS[operation](x, y) for x in a for y in b]
    return (min(corners), max(corners)) if np.isfinite(corners).all() else None
