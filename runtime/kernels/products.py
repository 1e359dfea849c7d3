"""Products of vectors and matrices."""

from __future__ import annotations

from math import inf, prod

import numpy as np

from ..infer_meta._equation import parse_equation
from ..infer_meta.products import cross_dim
from ..meta import Array, ShardInfo, computes_in_float32

__all__ = ["addmm", "cross", "dist", "dot", "einsum", "kron", "multi_dot", "mv"]

_WORTH_PLANNING = 1 << 15  # multiplications above which an order of GEMMs repays its search


@computes_in_float32
def addmm(input: Array, x: Array, y: Array, beta: float, alpha: float) -> Array:
    product = x @ y
    out = product if alpha == 1 else alpha * product
    if beta:  # as in BLAS, zero drops the input, with any NaN in it
        out = out + (input if beta == 1 else beta * input)
    return out.astype(product.dtype, copy=False)


@computes_in_float32
def dot(x: Array, y: Array) -> Array:
    return x.dot(y) if x.ndim == 1 else np.einsum("ij,ij->i", x, y)


@computes_in_float32
def mv(x: Array, vec: Array) -> Array:
    return x @ vec


@computes_in_float32
def multi_dot(x: list[Array]) -> Array:
    return np.linalg.multi_dot(x) if len(x) > 1 else x[0].copy()


def kron(x: Array, y: Array) -> Array:
    return np.kron(x, y)


@computes_in_float32
def cross(x: Array, y: Array, axis: int, *, shard: ShardInfo) -> Array:
    dim = cross_dim(shard.inputs[0].global_shape, axis)
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return x.take(ahead, dim) * y.take(behind, dim) - x.take(behind, dim) * y.take(ahead, dim)


@computes_in_float32
def dist(x: Array, y: Array, p: float) -> Array:
    gaps = np.abs(x - y).reshape(-1)
    if p == 0:
        return np.asarray(np.count_nonzero(gaps), gaps.dtype)
    if p == 1:
        return np.add.reduce(gaps)
    extreme = gaps.max(initial=0) if p > 0 else gaps.min(initial=inf)
    if abs(p) == inf or not 0 < extreme < inf:
        return extreme
    # Scaled by the gap that dominates, no power overflows.
    return extreme * np.add.reduce((gaps / extreme) ** p) ** (1 / p)


@computes_in_float32
def einsum(x: list[Array], equation: str) -> Array:
    parsed = parse_equation(equation, tuple(operand.shape for operand in x))
    plan = len(x) > 1 and prod(parsed.sizes.values()) > _WORTH_PLANNING
    out = np.einsum(str(parsed), *x, optimize=plan)
    # With one operand NumPy may return a view of it.
    return np.array(out, x[0].dtype, copy=len(x) == 1 or None)
