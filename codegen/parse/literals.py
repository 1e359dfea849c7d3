"""Constants as Paddle writes them, in C++. Python's spellings are accepted too."""

from __future__ import annotations

import ast
import json
import math
import operator
import re
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ..model import Kind
from ..names import nearest

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
ELEMENTS = {
    Kind.BOOLS: Kind.BOOL,
    Kind.INTS: Kind.INT,
    Kind.FLOATS: Kind.FLOAT,
    Kind.STRS: Kind.STR,
    Kind.SCALARS: Kind.SCALAR,
}
BOOLEANS = {"true": True, "True": True, "false": False, "False": False}
NUMBER_SUFFIX = re.compile(
    r"(?<![\w.])((?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)([fF]|[uU]?[lL]{1,2})\b"
)

_NAMED: dict[str, float] = {
    "INT_MAX": 2**31 - 1,
    "INT_MIN": -(2**31),
    "INT32_MAX": 2**31 - 1,
    "INT32_MIN": -(2**31),
    "INT64_MAX": 2**63 - 1,
    "INT64_MIN": -(2**63),
    "FLT_MAX": 3.4028234663852886e38,
    "DBL_MAX": sys.float_info.max,
    "INFINITY": math.inf,
    "inf": math.inf,
}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.LShift: lambda number, bits: number << min(bits, 65),
}
_ARITHMETIC_TEXT = re.compile(r"[-+*/<(). \w]{1,120}", re.ASCII)
_ITEM = re.compile(r"""\s*+("(?:[^"\\]|\\.)*+"|'[^']*+'|[^,]++)\s*+(?:,|$)""")


class BadLiteral(ValueError):
    """Its message says what would have been right."""


@lru_cache(maxsize=4096)
def parse_default(text: str, kind: Kind) -> Any:
    """`text` as Python data of that kind."""
    if kind in ELEMENTS:
        return _sequence(text, ELEMENTS[kind])
    if kind is Kind.DTYPE:
        return parse_dtype(text)
    if kind is Kind.STR:
        return _string(text)
    if kind is Kind.PLACE:
        if re.fullmatch(r"""\{\s*\}|(phi::)?CPUPlace\s*\(\s*\)|"cpu"|'cpu'|None""", text):
            return "cpu"
        raise BadLiteral("expected CPUPlace() or {}")
    if kind in (Kind.BOOL, Kind.SCALAR) and text in BOOLEANS:
        return BOOLEANS[text]
    if kind is Kind.BOOL:
        raise BadLiteral("expected true or false")
    if kind is Kind.INT and text in BOOLEANS:
        raise BadLiteral("expected an integer")
    number = _number(_string(text) if kind is Kind.SCALAR and text[:1] == '"' else text)
    if kind is Kind.INT and not isinstance(number, int):
        raise BadLiteral("expected an integer")
    return float(number) if kind is Kind.FLOAT else number


def parse_literal(text: str) -> Any:
    """A constant whose kind only its spelling tells."""
    if "DataType::" in text:
        return parse_dtype(text)
    if text[:1] in "\"'":
        return _string(text)
    return parse_default(text, Kind.SCALARS if text[:1] in "{[" else Kind.SCALAR)


def parse_dtype(text: str) -> str | None:
    name = re.sub(r"^(\w+::)?DataType::", "", text).strip("\"'").lower()
    if name in ("undefined", "none"):
        return None
    if name not in DTYPES:
        guess = f"DataType::{(nearest(name, DTYPES) or 'float32').upper()}"
        raise BadLiteral(f"expected a dtype such as {guess}")
    return name


def _string(text: str) -> str:
    if re.fullmatch(r"'[^'\\]*'", text):
        return text[1:-1]
    if layout := re.fullmatch(r"DataLayout::(\w+)", text):
        return layout[1]
    try:
        if text[:1] == '"':
            return str(json.loads(text, strict=False)).encode().decode()
    except ValueError:
        pass
    raise BadLiteral("expected text in double quotes")


def _sequence(text: str, element: Kind) -> tuple[Any, ...]:
    if text[:1] + text[-1:] in ("{}", "[]"):
        inner, items, offset = text[1:-1].strip(), [], 0
        while match := _ITEM.match(inner, offset):
            items.append(parse_default(match[1].strip(), element))
            offset = match.end()
        if offset == len(inner):
            return tuple(items)
    elif element is Kind.INT and re.fullmatch(r"-?\d+", text):
        return (parse_default(text, element),)
    raise BadLiteral("expected a list in braces, such as {} or {1, 2}")


def _number(text: str) -> float:
    plain = NUMBER_SUFFIX.sub(lambda m: repr(float(m[1])) if m[2] in "fF" else m[1], text.strip())
    # Python warns about a keyword right after a number, so such text does not reach it.
    if _ARITHMETIC_TEXT.fullmatch(plain) and not re.search(
        r"[\d.](and|or|i[fns]|else|for|not)", plain
    ):
        try:
            return _evaluate(ast.parse(plain, mode="eval").body)
        except BadLiteral:
            raise
        except (SyntaxError, ArithmeticError, TypeError, ValueError):
            pass
    raise BadLiteral("expected a number")


def _evaluate(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            result = value
        case ast.Name(id=name) if name in _NAMED:
            result = _NAMED[name]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            result = _evaluate(operand) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
            a, b = _evaluate(left), _evaluate(right)
            result = _ARITHMETIC[type(op)](a, b)
            if isinstance(op, ast.Div) and isinstance(a, int) and isinstance(b, int):
                if a % b:
                    raise BadLiteral(f"C++ would round {a}/{b} to an integer; write {a}.0/{b}")
                result = a // b
        case _:
            raise BadLiteral("expected a number")
    if isinstance(result, int) and abs(result) >= 2**64:
        raise BadLiteral("expected a number that fits in 64 bits")
    if math.isnan(result):
        raise BadLiteral("expected a number")
    return result
