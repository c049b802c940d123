"""Whether a graph is a polynomial in its one input, however it was written."""

from __future__ import annotations

from fractions import Fraction
from functools import lru_cache

from ...evaluate.program import Program
from ...graph.nodes import Node

NO_PARAMETER = -1
Terms = dict[tuple[int, int], Fraction]  # by parameter and power of x, its factor
Columns = tuple[tuple[Fraction, ...], ...]  # for each parameter, the coefficients of the polynomial that it multiplies


class _NotPolynomial(Exception):
    pass


def _sum(first: Terms, second: Terms) -> Terms:
    terms = {key: first.get(key, Fraction()) + second.get(key, 0) for key in first | second}
    return {key: factor for key, factor in terms.items() if factor}


def _product(first: Terms, second: Terms) -> Terms:
    """The graph is linear in its parameters, so one side has none."""
    total: Terms = {}
    for (left, low), a in first.items():
        total = _sum(total, {(max(left, right), low + high): a * b for (right, high), b in second.items()})
    return total


def _constant(value: float | Fraction) -> Terms:
    return {(NO_PARAMETER, 0): Fraction(value)}


def _number(terms: Terms) -> Fraction:
    if terms.keys() - {(NO_PARAMETER, 0)}:
        raise _NotPolynomial
    return terms.get((NO_PARAMETER, 0), Fraction())


def _expand(node: Node, operands: list[Terms], constants: tuple[float, ...], count: int) -> Terms:
    match node.operation, operands:
        case "parameter", _:
            return {(node.value, 0): Fraction(1)}
        case "input", _:
            return {(NO_PARAMETER, 1): Fraction(1)}
        case "number" | "constant", _:
            return _constant(node.value if node.operation == "number" else constants[node.value])
        case "add", [a, b]:
            return _sum(a, b)
        case "subtract", [a, b]:
            return _sum(a, _product(_constant(-1), b))
        case "negative", [a]:
            return _product(_constant(-1), a)
        case "multiply" | "square", [a, *_]:
            return _product(a, operands[-1])
        case "divide", [a, b]:
            return _product(a, _constant(1 / _number(b)))
        case "power", [a, b] if _number(b) in range(count):
            result = _constant(1)
            for _ in range(int(_number(b))):
                result = _product(result, a)
            return result
    raise _NotPolynomial


@lru_cache(maxsize=64)
def columns_of(program: Program, constants: tuple[float, ...]) -> Columns | None:
    """None unless the parameters multiply polynomials of each degree from 0 up, and nothing else is added."""
    count, expanded = program.count, dict[Node, Terms]()
    if not program.is_linear((1 << count) - 1):
        return None
    try:
        for node in program.nodes:
            terms = expanded[node] = _expand(node, [expanded[each] for each in node.operands], constants, count)
            if any(power >= count for _, power in terms):
                return None
    except (_NotPolynomial, ArithmeticError, ValueError):  # also a constant that is zero below a line, or not finite
        return None
    degrees = {parameter: power for parameter, power in sorted(key for key in terms if terms[key])}
    if NO_PARAMETER in degrees or sorted(degrees.values()) != list(range(count)):
        return None
    return tuple(tuple(terms.get((index, power), Fraction()) for power in range(count)) for index in range(count))
