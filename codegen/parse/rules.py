"""The keys of an inline sharding rule."""

from __future__ import annotations

import re
from typing import NamedTuple

from .nodes import Items, Node, Text, Word, quoted
from .words import parse_names, pieces, text_of

_PLACEMENT = re.compile(r"R|P|S-?\d{1,2}|P\((max|min)\)")


def parse_linear(node: Node) -> tuple[tuple[Word, ...], ...]:
    groups: list[tuple[Word, ...]] = []
    for item in node.items if isinstance(node, Items) else [node]:
        names = parse_names(item)
        groups += [names] if isinstance(item, Items) else [(name,) for name in names]
    return tuple(group for group in groups if group)


def parse_factors(node: Node) -> tuple[Word, ...]:
    """`nk`, `n, k` or `[n, k]`. A factor is a letter or `...`."""
    factors = []
    for text, start, end in pieces(node, "letters"):
        for match in re.compile(r"\.\.\.|\S").finditer(text.value, start, end):
            if not re.fullmatch(r"[A-Za-z]|\.\.\.", match[0]):
                raise text.fault(match.start(), f"a factor is a letter, not {match[0]!r}")
            factors.append(Word(match[0], text, match.start()))
    return tuple(factors)


class Dims(NamedTuple):
    node: Text
    inputs: tuple[tuple[Word, ...], ...]
    outputs: tuple[tuple[Word, ...], ...]
    products: tuple[tuple[Word, ...], ...]  # the terms above have their factors one by one


def parse_dims(node: Node) -> Dims:
    text = text_of(node, 'dims in quotes, such as "nk, nk -> n"')
    sides: list[list[list[Word]]] = [[[]]]
    products = []
    for match in re.finditer(r"->|\.\.\.|\([^()]*\)|\S", text.value):
        token, term = match[0], sides[-1][-1]
        if token == "->" and len(sides) == 1:
            sides.append([[]])
        elif token == ",":
            sides[-1].append([])
        elif token[0] == "(":
            products.append(_product(text, *match.span()))
            term += products[-1]
        elif not re.fullmatch(r"[A-Za-z_]|\.\.\.", token):
            message = f"unexpected {token!r} in dims; a term holds letters, '_', '...' and (ab)"
            raise text.fault(match.start(), message)
        elif token == "..." and any(factor.text == token for factor in term):
            raise text.fault(match.start(), "a term can hold only one '...'")
        else:
            term.append(Word(token, text, match.start()))
    if len(sides) == 1:
        hint = "" if text.style else "; quote them, or YAML ends them at the first comma"
        raise text.fault(0, f"dims need '->' between the inputs and the outputs{hint}")
    inputs, outputs = (tuple(map(tuple, side)) for side in sides)
    return Dims(text, inputs, outputs, tuple(products))


def _product(text: Text, start: int, end: int) -> tuple[Word, ...]:
    if not re.fullmatch(r"\( *([A-Za-z_] *){2,}\)", text.value[start:end]):
        raise text.fault(start, "a product is two or more factors in brackets, such as (hg)")
    return tuple(
        Word(text.value[at], text, at) for at in range(start + 1, end - 1) if text.value[at] != " "
    )


class WrittenRow(NamedTuple):
    node: Text
    inputs: tuple[Word, ...]
    outputs: tuple[Word, ...]

    def __str__(self) -> str:
        sides = (self.inputs, self.outputs)
        return " -> ".join(", ".join(word.text for word in side) for side in sides)


def parse_rows(node: Node) -> tuple[WrittenRow, ...]:
    return tuple(map(_row, node.items if isinstance(node, Items) else [node]))


def _row(node: Node) -> WrittenRow:
    text = text_of(node, 'a row in quotes, such as "S1, S0 -> P"')
    if text.value.count("->") != 1:
        hint = "" if text.style else "; quote it, or YAML ends it at the first comma"
        raise text.fault(0, f"a row needs one '->' between the inputs and the outputs{hint}")
    sides: list[list[Word]] = [[]]
    for match in re.finditer(r"->|(?:(?!->)[^\s,])+", text.value):
        if match[0] == "->":
            sides.append([])
        elif not _PLACEMENT.fullmatch(match[0]):
            message = f"{quoted(match[0])} is no placement; write R, P, or S and a dim, as in S0"
            raise text.fault(match.start(), message)
        elif "(" in match[0] and len(sides) == 1:
            raise text.fault(match.start(), f"only an output can be {match[0]}")
        else:
            sides[-1].append(Word(match[0], text, match.start()))
    return WrittenRow(text, tuple(sides[0]), tuple(sides[1]))
