"""Matrix products. Sharding a contracted dim leaves a pending sum."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradsmith.runtime import (
    LARGE,
    SMALL,
    Array,
    Dims,
    Meta,
    Rule,
    Shortcut,
    dtypes,
    empty,
    in_blocks,
    with_shortcut,
)

from ._arrays import as_rows
from ._axes import broadcast_shapes
from ._checks import require_numbers


def _product(shape: Dims, x: Meta, y: Meta) -> Meta:
    out = Meta(shape, dtypes.promote(x.dtype, y.dtype))
    require_numbers(out)
    return out


def matmul_infer_meta(x: Meta, y: Meta, transpose_x: bool, transpose_y: bool) -> Meta:
    if not x.ndim or not y.ndim:
        raise ValueError("a 0-D tensor is not a matrix or a vector; use * to scale by it")
    *rows, inner = x.shape[-2:][::-1] if transpose_x else x.shape[-2:]
    other, *columns = y.shape[-2:][::-1] if transpose_y else y.shape[-2:]
    if inner != other:
        raise ValueError(
            f"{list(x.shape)} cannot be multiplied by {list(y.shape)}: "
            f"the contracted dims have sizes {inner} and {other}"
        )
    return _product((*broadcast_shapes(x.shape[:-2], y.shape[:-2]), *rows, *columns), x, y)


def matmul_infer_spmd(x: Meta, y: Meta, transpose_x: bool, transpose_y: bool) -> Rule:
    left = "k" if x.ndim == 1 else "...km" if transpose_x else "...mk"
    right = "k" if y.ndim == 1 else "...nk" if transpose_y else "...kn"
    out = "..." + "m" * (x.ndim > 1) + "n" * (y.ndim > 1)
    return Rule([left, right], [out if max(x.ndim, y.ndim) > 1 else ""], sum="k")


def _suits_dot(x: Array | Meta, y: Array | Meta) -> bool:
    """`dot` starts sooner than `@`. It takes one element for a factor, and would lose 0 * NaN."""
    return 1 < x.size < SMALL and 1 < y.size < SMALL and x.ndim == y.ndim == 2


def _small_matmul(x: Meta, y: Meta, transpose_x: bool, transpose_y: bool) -> Shortcut | None:
    return np.ndarray.dot if _suits_dot(x, y) and not (transpose_x or transpose_y) else None


@with_shortcut(_small_matmul)
def matmul(x: Array, y: Array, transpose_x: bool, transpose_y: bool) -> Array:
    if transpose_x and x.ndim > 1:
        x = x.mT
    if transpose_y and y.ndim > 1:
        y = y.mT
    if _suits_dot(x, y):
        return x.dot(y)
    if y.ndim == 2 and x.ndim > 2:  # one large product is faster than a stack of small ones
        return matmul(as_rows(x), y, False, False).reshape(*x.shape[:-1], y.shape[1])
    if x.ndim < 2 or y.ndim < 2:
        return x @ y
    batch = x.shape[:-2]
    if batch != y.shape[:-2]:
        batch = broadcast_shapes(batch, y.shape[:-2])
    return np.matmul(x, y, empty((*batch, x.shape[-2], y.shape[-1]), np.result_type(x, y)))


def matmul_reference(x: Array, y: Array, transpose_x: bool, transpose_y: bool) -> Array:
    left = "k" if x.ndim == 1 else "km" if transpose_x else "mk"
    right = "k" if y.ndim == 1 else "nk" if transpose_y else "kn"
    return np.einsum(f"...{left},...{right}", x, y)


def affine_infer_meta(x: Meta, weight: Meta, bias: Meta) -> Meta:
    if weight.ndim != 2 or bias.shape != weight.shape[1:]:
        raise ValueError(
            f"expected a weight [in, out] and a bias [out], not {list(weight.shape)} and "
            f"{list(bias.shape)}; matmul and add broadcast"
        )
    return matmul_infer_meta(x, weight, False, False)


def affine(x: Array, weight: Array, bias: Array) -> Array:
    out = matmul(x, weight, False, False)
    if out.size < LARGE:
        out += bias
    else:
        in_blocks(lambda rows: np.add(rows, bias, rows), as_rows(out))
    return out


def affine_reference(x: Array, weight: Array, bias: Array) -> Array:
    return np.einsum("...k,kn", x, weight) + bias


def bmm_infer_meta(x: Meta, y: Meta) -> Meta:
    if x.ndim != 3 or y.ndim != 3 or x.shape[0] != y.shape[0]:
        raise ValueError(
            f"expected two equally long stacks of matrices, not {list(x.shape)} and "
            f"{list(y.shape)}; matmul broadcasts"
        )
    return matmul_infer_meta(x, y, False, False)


def bmm(x: Array, y: Array) -> Array:
    return matmul(x, y, False, False)


def bmm_reference(x: Array, y: Array) -> Array:
    return np.einsum("bmk,bkn->bmn", x, y)


def sum_outer_infer_meta(x: Meta, y: Meta) -> Meta:
    if not x.ndim or not y.ndim or x.shape[:-1] != y.shape[:-1]:
        raise ValueError(f"{list(x.shape)} and {list(y.shape)} may differ in the last dim only")
    return _product((x.shape[-1], y.shape[-1]), x, y)


def sum_outer_infer_spmd(x: Meta, y: Meta) -> Rule:
    rows = range(x.ndim - 1)
    return Rule([(*rows, "m"), (*rows, "n")], ["mn"], sum=rows)


def _rows(x: Array) -> Array:
    return x if x.ndim == 2 else as_rows(x)


def sum_outer(x: Array, y: Array) -> Array:
    return matmul(_rows(x), _rows(y), True, False)


def sum_outer_reference(x: Array, y: Array) -> Any:
    return sum(np.outer(x[i], y[i]) for i in np.ndindex(x.shape[:-1]))
