"""Rules of ops that pad, move or repeat elements."""

from __future__ import annotations

from typing import Any

from ..infer_meta.padding import volume_paddings
from ..meta import Dims, Meta
from ..sharding.rule import Each, Rule
from ._terms import dims_except

__all__ = [
    "meshgrid_rule",
    "pad3d_rule",
    "pad_infer_spmd_dynamic",
    "pad_rule",
    "repeat_interleave_rule",
    "roll_rule",
]


def _padding(paddings: Dims, linear: bool) -> Rule:
    padded = [i // 2 for i, size in enumerate(paddings) if size]
    term = dims_except(len(paddings) // 2, *padded)
    return Rule([term], [term], linear=[0] if linear else [])


def pad_rule(x: Meta, paddings: Dims, pad_value: complex) -> Rule:
    return _padding(paddings, pad_value == 0)


def pad_infer_spmd_dynamic(x: Meta, paddings: Dims, *attributes: Any) -> Rule:
    return _padding(paddings, False)


def pad3d_rule(x: Meta, paddings: Dims, mode: str, pad_value: float, data_format: str) -> Rule:
    return _padding(volume_paddings(paddings, data_format), mode != "constant" or pad_value == 0)


def roll_rule(x: Meta, shifts: Dims, axis: Dims) -> Rule:
    term = dims_except(x.ndim, *(axis or range(x.ndim)))
    return Rule([term], [term])


def repeat_interleave_rule(x: Meta, repeats: int, axis: int) -> Rule:
    if not x.ndim:
        return Rule([()], [(None,)])
    # The repeated dim splits too, unless its one element would be taken for a broadcast.
    splits = x.shape[axis] > 1 and repeats > 0
    term = dims_except(x.ndim) if splits else dims_except(x.ndim, axis)
    return Rule([term], [term])


def meshgrid_rule(inputs: list[Meta]) -> Rule:
    grid = [i if x.ndim else None for i, x in enumerate(inputs)]
    return Rule([Each([(i,) * x.ndim for i, x in enumerate(inputs)])], [grid])
