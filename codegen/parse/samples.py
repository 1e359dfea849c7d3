"""`samples` as JSON data, each value typed by the argument that it is for."""

from __future__ import annotations

import math
import re
from typing import Any

from ..diagnostics import Fault, Report
from ..model import Argument, Kind
from ..names import python_name
from .draft import Draft
from .literals import DTYPES, ELEMENTS
from .nodes import Items, Node, Table, Text, Word, unexpected
from .words import fields, unknown_key

TENSOR_KEYS = ("shape", "dtype", "low", "high", "values")

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("inf", ".inf", "+.inf"), math.inf),
    **dict.fromkeys(("-inf", "-.inf"), -math.inf),
    **dict.fromkeys(("nan", ".nan"), math.nan),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,20}")
_FLOAT = re.compile(r"[-+]?([0-9]++(\.[0-9]*+)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WANTED: dict[Kind, tuple[str, tuple[type, ...]]] = {
    Kind.BOOL: ("true or false", (bool,)),
    Kind.INT: ("an integer", (int,)),
    Kind.FLOAT: ("a number", (int, float)),
    Kind.SCALAR: ("a number", (bool, int, float)),
}


def read_samples(draft: Draft, report: Report) -> list[dict[str, Any]]:
    node = draft.samples
    if node is None or draft.args is None or _is_null(node):
        return []
    samples = []
    for item in node.items if isinstance(node, Items) else [node]:
        if isinstance(item, Table):
            samples.append(_sample(draft, item, report))
        else:
            report.fault(unexpected(item, "a sample such as {x: [5, 7]}"))
    return samples


def _sample(draft: Draft, table: Table, report: Report) -> dict[str, Any]:
    args = {arg.name: arg for arg in draft.args or ()}
    given = {python_name(name): pair for name, pair in fields(table, report).items()}
    promoted = {name.text for name in draft.promote}
    sample = {}
    for name, (key, value) in given.items():
        if name in args:
            try:
                if not args[name].is_in_doubt:
                    sample[name] = _argument(args[name], value, name in promoted, report)
            except Fault as fault:
                report.fault(fault)
        elif name.isascii() and name.isidentifier():
            message = f"'{name}' is not an argument of '{draft.name.text}'"
            draft.unknown(report, Word(name, key), message, args)
        else:
            unknown_key(key, " in a sample", args, report)
    required = (name for name, arg in args.items() if arg.default is None and not arg.optional)
    lacking = [name for name in required if name not in given]
    repeats = len({key.value for key, _ in table.pairs}) < len(table.pairs)
    is_sound = given.keys() <= args.keys() and not repeats
    if lacking and is_sound and not draft.unknown_names and not draft.faulty:
        report.error(table.position, f"this sample lacks {', '.join(map(repr, lacking))}")
    return dict(sorted(sample.items()))


def _argument(arg: Argument, node: Node, is_promoted: bool, report: Report) -> Any:
    if _is_null(node) and (arg.optional or arg.kind in (Kind.INTS, Kind.DTYPE, Kind.PLACE)):
        return None
    if arg.kind is Kind.TENSORS:
        return [_tensor(item, report) for item in _items(node, "a list of shapes")]
    if arg.kind is Kind.TENSOR:
        is_number = is_promoted and isinstance(node, Text)
        return _attribute(node, Kind.SCALAR) if is_number else _tensor(node, report)
    return _attribute(node, arg.kind)


def _tensor(node: Node, report: Report) -> Any:
    if not isinstance(node, Table):
        return _shape(node)
    spec: dict[str, Any] = {}
    given = fields(node, report)
    for name, (key, value) in sorted(given.items()):
        if name == "shape":
            spec[name] = _shape(value)
        elif name == "values":
            spec[name] = None  # read below, once the dtype is known
        elif name in TENSOR_KEYS:
            spec[name] = _attribute(value, Kind.DTYPE if name == "dtype" else Kind.FLOAT)
        else:
            unknown_key(key, " in a sample", TENSOR_KEYS, report)
    if "values" in spec:
        for name in ("shape", "low", "high"):
            if name in spec:
                raise Fault(given[name][0].position, f"a tensor with 'values' takes no '{name}'")
        spec["values"], _ = _values(given["values"][1], spec.get("dtype", "float64"))
    elif "shape" not in spec and len(spec) == len(given):
        raise Fault(node.position, "this tensor needs a 'shape' or 'values'")
    if spec.get("low", -math.inf) > spec.get("high", math.inf):
        raise Fault(given["low"][1].position, "'low' is above 'high'")
    return spec


def _values(node: Node, dtype: str) -> tuple[Any, list[int]]:
    """A number or nested lists of them, and their shape."""
    if not isinstance(node, Items):
        return _element(node, dtype), []
    rows = [_values(item, dtype) for item in node.items]
    inner = rows[0][1] if rows else []
    for item, (_, shape) in zip(node.items, rows, strict=True):
        if shape != inner:
            raise Fault(item.position, f"this item has the shape {shape}, and the first {inner}")
    return [row for row, _ in rows], [len(rows), *inner]


def _element(node: Node, dtype: str) -> Any:
    if dtype == "bool":
        value = _scalar(node.value) if isinstance(node, Text) else None
        if value not in (False, True):
            raise unexpected(node, "true or false")
        return bool(value)
    sign, is_integer, bits = dtype.partition("int")
    value = _attribute(node, Kind.INT if is_integer else Kind.FLOAT)
    if is_integer:
        low = 0 if sign else -(2 ** (int(bits) - 1))
        if not low <= value < low + 2 ** int(bits):
            raise Fault(node.position, f"{value} does not fit {dtype}")
    return value


def _shape(node: Node) -> list[int]:
    items = _items(node, "a shape such as [5, 7]")
    sizes = [_attribute(item, Kind.INT) for item in items]
    for size, item in zip(sizes, items, strict=True):
        if size < 0:
            raise unexpected(item, "a size of 0 or more")
    return sizes


def _attribute(node: Node, kind: Kind) -> Any:
    if kind is Kind.INTS and isinstance(node, Text):
        return _attribute(node, Kind.INT)
    if kind in ELEMENTS:
        return [_attribute(item, ELEMENTS[kind]) for item in _items(node, "a list")]
    if not isinstance(node, Text):
        raise unexpected(node, _WANTED[kind][0] if kind in _WANTED else "text")
    if kind is Kind.DTYPE and node.value not in DTYPES:
        raise unexpected(node, "a dtype such as float32")
    if kind not in _WANTED:
        return node.value
    wanted, types = _WANTED[kind]
    value = _scalar(node.value)
    if type(value) not in types:
        raise unexpected(node, wanted)
    return value


def _scalar(text: str) -> Any:
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower())


def _is_null(node: Node) -> bool:
    return isinstance(node, Text) and (node.is_empty or node.value.lower() in ("null", "none"))


def _items(node: Node, wanted: str) -> list[Node]:
    if not isinstance(node, Items):
        raise unexpected(node, wanted)
    return node.items
