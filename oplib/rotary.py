"""Rotary position embeddings, which turn pairs of a head's features by an angle for each place."""

from __future__ import annotations

from math import cos as cosine
from math import sin as sine
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Meta, Rule, ShardInfo, empty, in_blocks

from ._checks import check_indices, require_float, require_integer


def rotary_embedding_infer_meta(
    x: Meta,
    sin: Meta | None,
    cos: Meta | None,
    position_ids: Meta | None,
    time_major: bool,
    base: float,
) -> Meta:
    require_float(x)
    if x.ndim != 4 or x.shape[3] % 2:
        raise ValueError(f"{list(x.shape)} must be [batch, sequence, heads, an even head_dim]")
    batch, length, width = x.shape[time_major], x.shape[not time_major], x.shape[3]
    if position_ids is not None:
        require_integer(position_ids, "position_ids")
        if position_ids.shape not in ((batch, length), (1, length)):
            raise ValueError(f"position_ids is {list(position_ids.shape)}, not {[batch, length]}")
    if sin is None and cos is None:
        if not base > 0:
            raise ValueError(f"the base of the angles is {base}, and must be positive")
        return x
    if sin is None or cos is None or sin.shape != cos.shape:
        raise ValueError("give sin and cos with one shape, or neither")
    require_float(sin, cos)
    rows = sin.shape[sin.ndim == 4] if sin.ndim else 0
    if sin.shape not in ((rows, width), (1, rows, 1, width), (batch, rows, 1, width)):
        raise ValueError(
            f"sin and cos are {list(sin.shape)}; "
            f"give them [positions, {width}] or [1, positions, 1, {width}]"
        )
    if position_ids is None and rows < length:
        raise ValueError(f"sin and cos have {rows} positions, but the sequence has {length}")
    return x


def rotary_embedding_rule(
    x: Meta,
    sin: Meta | None,
    cos: Meta | None,
    position_ids: Meta | None,
    adjacent: bool,
    time_major: bool,
    *attributes: Any,
) -> Rule:
    term = "sbh_" if time_major else "bsh_"
    table = (
        "" if sin is None else "__" if sin.ndim == 2 else "____" if sin.shape[0] == 1 else "b___"
    )
    return Rule([term, table, table, "bs"], [term], linear=["x"], stays=0)


def _pairs(width: int, adjacent: bool) -> tuple[slice, slice]:
    """The first members of the pairs, and the second."""
    half = width // 2
    return (np.s_[::2], np.s_[1::2]) if adjacent else (np.s_[:half], np.s_[half:])


def _rows_at(table: Array, positions: Array) -> Array:
    table = table[None] if table.ndim == 2 else table[:, :, 0]
    check_indices(positions, table.shape[1], "position_ids", "positions of sin and cos")
    return table[np.arange(len(table))[:, None], positions]


def rotary_embedding(
    x: Array,
    sin: Array | None,
    cos: Array | None,
    position_ids: Array | None,
    adjacent: bool,
    time_major: bool,
    base: float,
    transposed: bool,
    *,
    shard: ShardInfo,
) -> Array:
    width, places = x.shape[3], shard.inputs[0].slices[not time_major]
    positions = np.arange(places.start, places.stop)[None] if position_ids is None else position_ids
    first, second = _pairs(width, adjacent)
    if sin is None or cos is None:
        angles = positions[..., None] * base ** (np.arange(0, width, 2) / -width)
        sin, cos = np.empty((2, *positions.shape, width), x.dtype)
        sin[..., first] = sin[..., second] = np.sin(angles)
        cos[..., first] = cos[..., second] = np.cos(angles)
    else:
        sin, cos = (_rows_at(table, positions).astype(x.dtype, copy=False) for table in (sin, cos))
    sin[..., first] *= -1
    if transposed:
        sin[..., first], sin[..., second] = sin[..., second].copy(), sin[..., first].copy()

    def turn(x: Array, sin: Array, cos: Array, out: Array) -> None:
        partners = empty(x.shape, x.dtype)
        partners[..., first], partners[..., second] = x[..., second], x[..., first]
        partners *= sin
        np.multiply(x, cos, out)
        out += partners

    out = empty(x.shape, x.dtype)
    x, result = (a if time_major else a.swapaxes(0, 1) for a in (x, out))
    in_blocks(turn, x, sin.swapaxes(0, 1)[:, :, None], cos.swapaxes(0, 1)[:, :, None], result)
    return out


def rotary_embedding_reference(
    x: Array,
    sin: Any,
    cos: Any,
    position_ids: Any,
    adjacent: bool,
    time_major: bool,
    base: float,
    transposed: bool,
) -> Array:
    out, width = np.zeros(x.shape), x.shape[3]
    for outer, inner, pair in np.ndindex(*x.shape[:2], width // 2):
        b, s = (inner, outer) if time_major else (outer, inner)
        at = s if position_ids is None else position_ids[b % len(position_ids), s]
        i, j = (2 * pair, 2 * pair + 1) if adjacent else (pair, pair + width // 2)
        if sin is None:
            angle = at / base ** (2 * pair / width)
            matrix = np.array([[cosine(angle), -sine(angle)], [sine(angle), cosine(angle)]])
        else:
            row = (at,) if sin.ndim == 2 else (b % len(sin), at, 0)
            matrix = np.array([[cos[row][i], -sin[row][i]], [sin[row][j], cos[row][j]]])
        turned = (matrix.T if transposed else matrix) @ x[outer, inner][:, [i, j]].T
        out[outer, inner, :, i], out[outer, inner, :, j] = turned
    return out


def fused_rotary_position_embedding_reference(q: Array, k: Any, v: Any, *rest: Any) -> Any:
    rest += (False,)
    return tuple(x if x is None else rotary_embedding_reference(x, *rest) for x in (q, k, v))
