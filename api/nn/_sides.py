"""The arguments that convolutions and poolings take for each side of an image."""

from __future__ import annotations

from typing import Any

from gradsmith.oplib._checks import require_choice
from gradsmith.runtime import Dims
from gradsmith.runtime.core.arguments import Ints, as_ints

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def checked_format(data_format: str, sides: int) -> str:
    require_choice(data_format, "data_format", *FORMATS[sides])
    return data_format


def each_side(value: Ints, sides: int) -> Dims:
    sizes = as_ints(value)
    return sizes * sides if len(sizes) == 1 else sizes


def paddings_of(padding: Any, data_format: str) -> tuple[Dims, str]:
    """An op's paddings and algorithm, from a word, sizes, or a pair for each dim."""
    sides = len(data_format) - 2
    if isinstance(padding, str):
        return (0,) * sides, padding.upper()
    if isinstance(padding, (list, tuple)) and padding and isinstance(padding[0], (list, tuple)):
        pairs = dict(zip(data_format, padding, strict=False))
        if len(padding) != sides + 2 or any(pairs.pop("N")) or any(pairs.pop("C")):
            raise ValueError(f"padding {padding} must be pairs for {data_format}, 0 for N and C")
        padding = [size for pair in pairs.values() for size in pair]
    return each_side(padding, sides), "EXPLICIT"
