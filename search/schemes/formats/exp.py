"""The `.exp` format: one product of three sums on each line, with C transposed."""

import ast
import re
from fractions import Fraction

import numpy as np

from rankwalk.errors import UserError
from search.schemes.equations import symbols, written_sum
from search.schemes.formats import common
from search.schemes.program import Number, plain_program
from search.schemes.scheme import Scheme, cancel_fractions, denominator, tidy, whole
from search.schemes.targets import matmul

MAX_LINE = 20_000
MAX_DEPTH = 300
_Sum = dict[tuple[int, int], Number]
_Value = Number | dict[str, _Sum]
"""A number, or a product of sums: at most one for each of a, b and c."""


def read(lines: dict[int, str]) -> Scheme:
    common.check_rank(len(lines))
    products = [_product(text, number) for number, text in lines.items()]
    a, b, c = (np.max([place for sums in products for place in sums[x]], axis=0) for x in "abc")
    n, m, p = (int(max(rows[0], columns[1])) for rows, columns in ((a, c), (b, a), (c, b)))
    factors = []
    for letter, height, width in (("a", n, m), ("b", m, p), ("c", p, n)):
        places = [(i + 1, j + 1) for i, j in np.ndindex(height, width)]
        rows = [[sums[letter].get(place, 0) for place in places] for sums in products]
        factors.append(np.array(rows, object))
    u, v, w = cancel_fractions(*factors)
    return common.undeclared(matmul(n, m, p), u, v, w, c_transposed=True)


def write(scheme: Scheme) -> bytes:
    if max(common.matrix_shape(scheme, "exp")) > 9:
        raise UserError("the exp format has one digit for each index, so no side may pass 9")
    a, b, c = symbols(scheme.target)
    names = a, b, [f"c{name[2]}{name[1]}" for name in c]
    lines = []
    for term in zip(*scheme.factors, strict=True):
        sums, divisor = [], 1
        for row, letters in zip(term, names, strict=True):
            (form,) = plain_program(whole(row, denominator(row))[None]).outputs
            sums.append(f"({written_sum(form or {0: 0}, letters).replace(' ', '')})")
            divisor *= denominator(row)
        lines.append("*".join(sums) + (f"/{divisor}" if divisor > 1 else "") + "\n")
    return "".join(lines).encode()


def _product(text: str, line: int) -> dict[str, _Sum]:
    try:
        if len(text) > MAX_LINE:
            raise ValueError(f"it is longer than {MAX_LINE:,} characters")
        if stray := re.search(r"[^-+*/()abc0-9\s]", text := text.lower().rstrip(";, ")):
            raise ValueError(f"{stray[0]!r} has no meaning here")
        explicit = re.sub(r"(?<=[\d)])\s*(?=[(abc])", "*", text)
        value = _evaluate(ast.parse(explicit, mode="eval").body, 0)
        if not isinstance(value, dict) or len(value) != 3:
            raise ValueError("it needs one sum of each of a, b and c")
    except SyntaxError as error:
        raise UserError(f"line {line} is not a product of three sums: {error.msg}") from None
    except (ValueError, ZeroDivisionError, RecursionError, MemoryError) as error:
        reason = str(error) or "it is nested too deeply"
        raise UserError(f"line {line} is not a product of three sums: {reason}") from None
    return value


def _evaluate(node: ast.expr, depth: int) -> _Value:
    if depth > MAX_DEPTH:
        raise ValueError("it is nested too deeply")
    match node:
        case ast.Constant(value):
            return common.number(value)
        case ast.Name(name) if re.fullmatch(r"[abc][1-9][1-9]", name):
            return {name[0]: {(int(name[1]), int(name[2])): 1}}
        case ast.Name(name):
            raise ValueError(f"{name[:20]} needs two indices from 1 to 9")
        case ast.UnaryOp(sign, operand):
            return _times(_evaluate(operand, depth + 1), -1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as operator, right):
            return _apply(operator, _evaluate(left, depth + 1), _evaluate(right, depth + 1))
    raise ValueError("only +, -, * and / may join its parts")


def _apply(operator: ast.operator, x: _Value, y: _Value) -> _Value:
    if isinstance(operator, ast.Mult):
        return _times(x, y)
    if isinstance(operator, ast.Div):
        if isinstance(y, dict) or y == 0:
            raise ValueError("a divisor must be a number other than 0")
        return _times(x, 1 / Fraction(y))
    if not (isinstance(x, dict) and isinstance(y, dict) and len(x) == 1 and x.keys() == y.keys()):
        raise ValueError("a sum may hold only entries of one matrix")
    ((letter, total),), sign = x.items(), -1 if isinstance(operator, ast.Sub) else 1
    for place, coefficient in y[letter].items():
        total[place] = total.get(place, 0) + sign * coefficient
    return x


def _times(x: _Value, y: _Value) -> _Value:
    if not isinstance(x, dict):
        return _times(y, x) if isinstance(y, dict) else x * y
    if isinstance(y, dict):
        if x.keys() & y.keys():
            raise ValueError("it multiplies two sums of one matrix")
        return x | y
    last = max(x)
    return x | {last: {place: tidy(y * coefficient) for place, coefficient in x[last].items()}}
