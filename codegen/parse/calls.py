"""The values under `kernel`, `infer_meta` and `composite`."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..model import Constant
from .literals import BOOLEANS, BadLiteral, parse_literal
from .nodes import Items, Node, Text, Word, quoted
from .words import pieces, split, text_of, trim, word

_KERNEL = re.compile(r"\s*+([^\s,{}]++)\s*+(?:\{([^{}>]*->[^{}>]*)\})?[\s,]*")
_COMPLEX = re.compile(r"complex\s*\(\s*(\w+)\s*\)")
_NAME_LIKE = re.compile(r"[^\W\d][\w\s]*|")
_LAYOUTS = ("dense", "selected_rows", "sparse_coo", "sparse_csr")


class Composite(NamedTuple):
    name: Word
    mentioned: tuple[Word, ...]  # only checked: the function gets the entry's own arguments


def parse_kernel(node: Node) -> Word:
    """Of a list of kernels, the first that is all dense, or else the first."""
    kernels: list[tuple[bool, Word]] = []
    for item in node.items if isinstance(node, Items) and node.items else [node]:
        text, offset = text_of(item, "a kernel's name"), 0
        while offset < len(text.value):
            match = _KERNEL.match(text.value, offset)
            if match is None:
                split(text)
                raise text.fault(offset, "expected 'name' or 'name {dense, dense -> dense}'")
            layouts = re.findall(r"\w+", match[2]) if match[2] else []
            for layout in layouts:
                if layout not in _LAYOUTS:
                    message = (
                        f"unknown kind {quoted(layout)}; expected one of {', '.join(_LAYOUTS)}"
                    )
                    raise text.fault(text.value.index(layout, match.start(2)), message)
            if offset and not layouts:
                raise text.fault(
                    match.start(1), "a further kernel needs kinds, as in {dense -> dense}"
                )
            kernels.append((set(layouts) <= {"dense"}, word(text, *match.span(1), str)))
            offset = match.end()
    return next((name for dense, name in kernels if dense), kernels[0][1])


def parse_params(node: Node) -> tuple[Word | Constant, ...]:
    return tuple(_name_or_constant(*piece) for piece in pieces(node, "a name or a constant"))


def parse_candidates(node: Node) -> tuple[Word | Constant, ...]:
    """`dtype > x`, where the first one that is given counts."""
    found = []
    for text, start, end in pieces(node, "a name"):
        for part in text.value[start:end].split(">"):
            span = trim(text.value, start, start + len(part))
            inner = _COMPLEX.fullmatch(text.value, *span)
            span = inner.span(1) if inner else span
            is_dtype = "DataType::" in part
            found.append(_name_or_constant(text, *span) if is_dtype else word(text, *span))
            start += len(part) + 1
    return tuple(found)


def parse_composite(node: Node) -> Composite:
    text = text_of(node, "a function's name")
    start, end = trim(text.value)
    split(text)
    opening = text.value.find("(")
    if opening < 0 or text.value[end - 1] != ")":
        return Composite(word(text, start, end, str), ())
    mentioned = []
    for first, last in split(text, opening + 1, end - 1):
        last = first + len(text.value[first:last].partition("=")[0].rstrip())
        mentioned.append(_name_or_constant(text, first, last))
    name = word(text, *trim(text.value, start, opening), str)
    return Composite(name, tuple(item for item in mentioned if isinstance(item, Word)))


def _name_or_constant(text: Text, start: int, end: int) -> Word | Constant:
    piece = text.value[start:end]
    if piece not in BOOLEANS and _NAME_LIKE.fullmatch(piece):
        return word(text, start, end)
    try:
        return Constant(parse_literal(piece))
    except BadLiteral as reason:
        message = f"{quoted(piece)} is neither a name nor a constant: {reason}"
        raise text.fault(start, message) from None
