"""QR and LU factors of batches of matrices, and functions of a whole matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, Meta, Rule

from . import helper
from ._checks import (
    require_choice,
    require_integer,
    require_matrices,
    require_shape,
    require_square,
)
from ._naive import by_matrices, table
from .solvers import det_reference, inverse_reference

_INT32 = np.dtype("int32")


def adjoint_reference(x: Array) -> Array:
    return table(x.mT.shape, lambda i: x[*i[:-2], i[-1], i[-2]].conjugate())


def qr_infer_meta(x: Meta, mode: str) -> tuple[Meta | None, Meta]:
    require_matrices(x)
    require_choice(mode, "mode", "reduced", "complete", "r")
    *batch, rows, columns = x.shape
    inner = rows if mode == "complete" else min(rows, columns)
    q = None if mode == "r" else Meta((*batch, rows, inner), x.dtype)
    return q, Meta((*batch, inner, columns), x.dtype)


def qr(x: Array, mode: Any) -> tuple[Any, Any]:
    if mode == "r":
        return None, np.linalg.qr(x, "r")
    q, r = np.linalg.qr(x, mode)
    return q, r


def qr_reference(x: Array, mode: str) -> tuple[Array | None, Array]:
    """By Householder's reflections, each of which leaves a real number on the diagonal."""

    @by_matrices
    def complete(r: Array) -> tuple[Array, Array]:
        q = np.eye(len(r))
        for k in range(min(r.shape)):
            v = np.where(np.arange(len(r)) < k, 0, r[:, k])
            if v[k + 1 :].any() or v[k].imag:
                v[k] += (length := np.copysign(sum(abs(v) ** 2) ** 0.5, v[k].real))
                turn = np.eye(len(r)) - np.outer(v, v.conj()) / (length * v[k].conjugate())
                q, r = q @ turn, turn.T.conj() @ r
        return q, np.triu(r)

    q, r = complete(x.astype(np.result_type(x, float)))
    inner = None if mode == "complete" else min(x.shape[-2:])
    return None if mode == "r" else q[..., :inner], r[..., :inner, :]


@helper
def qr_rank(shape: Dims, mode: str) -> int:
    """The size of the triangle. Further columns of Q are arbitrary, so they have no derivative."""
    if mode == "complete" and shape[-2] > shape[-1]:
        raise ValueError(
            "qr: mode 'complete' has no gradient for more rows than columns; use 'reduced'"
        )
    return min(shape[-2:])


@helper
def diagonal_length(shape: Dims) -> int:
    return min(shape[-2:])


@by_matrices
def _reflections(both: Array) -> Array:
    x, tau = both[:-1], both[-1]
    out = np.eye(len(x))
    for k in range(x.shape[1]):
        v = np.concatenate([np.zeros(k), [1], x[k + 1 :, k]])
        out = out - tau[k] * np.outer(out @ v, v.conj())
    return out[:, : x.shape[1]]


def householder_product_reference(x: Array, tau: Array) -> Array:
    row = table(x[..., :1, :].shape, lambda i: tau[*i[:-2], i[-1]] if i[-1] < tau.shape[-1] else 0)
    return _reflections(np.concatenate([x, row], -2))


@helper
def reflection_count(x: Dims, tau: Dims) -> int:
    if len(x) < 2 or not tau or tuple(tau[:-1]) != tuple(x[:-2]) or not x[-2] >= x[-1] >= tau[-1]:
        raise ValueError(
            "householder_product: x and tau must be [..., m, n] and [..., k] with m >= n >= k, "
            f"not {list(x)} and {list(tau)}"
        )
    return tau[-1]


def lu_infer_meta(x: Meta, pivot: bool) -> tuple[Meta, Meta, Meta]:
    require_matrices(x)
    return x, Meta((*x.shape[:-2], min(x.shape[-2:])), _INT32), Meta(x.shape[:-2], _INT32)


def lu(x: Array, pivot: bool) -> tuple[Array, Array, Array]:
    from scipy.linalg import get_lapack_funcs

    out, size = x.copy(), min(x.shape[-2:])
    pivots = np.tile(np.arange(size, dtype=_INT32), (*x.shape[:-2], 1))
    if pivot and size:
        getrf = get_lapack_funcs("getrf", (x,))
        for at in np.ndindex(x.shape[:-2]):
            out[at], pivots[at], _ = getrf(x[at])
    for k in range(0 if pivot else size):
        below = out[..., k + 1 :, k : k + 1]
        np.divide(below, out[..., k : k + 1, k : k + 1], below, where=below != 0)
        out[..., k + 1 :, k + 1 :] -= below * out[..., k : k + 1, k + 1 :]
    regular = np.logical_and.accumulate(out.diagonal(0, -2, -1) != 0, -1).sum(-1, _INT32)
    return out, pivots + 1, (regular + 1) * (regular < size)


@by_matrices
def lu_reference(x: Array, pivot: bool) -> tuple[Array, Array, int]:
    x, pivots = x.astype(np.result_type(x, float)), []
    for k in range(min(x.shape)):
        best = k + int(np.argmax(abs(x[k:, k].real) + abs(x[k:, k].imag))) * pivot
        x[[k, best]] = x[[best, k]]
        pivots.append(best + 1)
        for row in x[k + 1 :]:
            row[k] = row[k] and row[k] / x[k, k]
            row[k + 1 :] -= row[k] * x[k, k + 1 :]
    return x, np.array(pivots), next((k + 1 for k in range(len(pivots)) if not x[k, k]), 0)


def lu_unpack_infer_meta(x: Meta, y: Meta, unpack_ludata: bool, unpack_pivots: bool) -> Any:
    pivots = lu_infer_meta(x, True)[1]
    require_integer(y, "the pivots")
    require_shape(y, "the pivots", pivots.shape)
    (*batch, rows, columns), size = x.shape, pivots.shape[-1]
    shapes = (rows, rows), (rows, size), (size, columns)
    pairs = zip(shapes, (unpack_pivots, unpack_ludata, unpack_ludata), strict=True)
    return tuple(Meta((*batch, *shape), x.dtype) if asked else None for shape, asked in pairs)


def lu_unpack_rule(x: Meta, y: Meta, *attributes: Any) -> Rule:
    return Rule(["...__", "..._"], ["...__"] * 3)


def _permutation(pivots: Array, rows: int) -> Array:
    outside = (pivots < 1) | (pivots > rows)
    if outside.any():
        raise IndexError(f"the pivots count rows from 1 to {rows}, but hold {pivots[outside][0]}")
    order = np.tile(np.arange(rows), (*pivots.shape[:-1], 1))
    for k in range(pivots.shape[-1]):
        other = pivots[..., k : k + 1] - 1
        taken = np.take_along_axis(order, other, -1)
        np.put_along_axis(order, other, order[..., k : k + 1].copy(), -1)
        order[..., k : k + 1] = taken
    return np.arange(rows)[:, None] == order[..., None, :]


def lu_unpack(x: Array, y: Array, unpack_ludata: bool, unpack_pivots: bool) -> tuple[Any, ...]:
    rows, size = x.shape[-2], y.shape[-1]
    swaps = _permutation(y, rows).astype(x.dtype) if unpack_pivots else None
    if not unpack_ludata:
        return swaps, None, None
    lower = np.tril(x[..., :size], -1) + np.eye(rows, size, dtype=x.dtype)
    return swaps, lower, np.triu(x[..., :size, :])


def lu_unpack_reference(x: Array, y: Array, factors: bool, pivots: bool) -> tuple[Any, ...]:
    swaps = table((*x.shape[:-1], x.shape[-2]), lambda i: i[-1] == i[-2])
    for *at, k in np.ndindex(y.shape):
        other = y[*at, k] - 1
        swaps[*at][:, [k, other]] = swaps[*at][:, [other, k]]
    lower = table(x[..., : y.shape[-1]].shape, lambda i: x[i] if i[-1] < i[-2] else i[-1] == i[-2])
    upper = table(x[..., : y.shape[-1], :].shape, lambda i: x[i] if i[-1] >= i[-2] else 0)
    return swaps if pivots else None, *((lower, upper) if factors else (None, None))


def cholesky_solve_reference(x: Array, y: Array, upper: bool) -> Array:
    lower = np.tril(y.mT.conj() if upper else y)
    return inverse_reference(lower @ lower.mT.conj()) @ x


def sign_and_log_det_infer_meta(x: Meta) -> Meta:
    require_square(x)
    require_matrices(x)
    return Meta((2, *x.shape[:-2]), x.dtype)


def sign_and_log_det(x: Array) -> Array:
    return np.stack(np.linalg.slogdet(x))


def slogdet_reference(x: Array) -> Array:
    det = det_reference(x)
    return np.array([np.sign(det), np.log(abs(det))])


def matrix_exp_infer_meta(x: Meta) -> Meta:
    if x.ndim:
        sign_and_log_det_infer_meta(x)
    return x


def matrix_exp(x: Array) -> Array:
    from scipy import linalg

    return linalg.expm(x) if x.size and x.ndim else np.exp(x)


def matrix_exp_reference(x: Array) -> Array:
    """The power series of a small fraction, squared again and again."""
    if not x.ndim:
        return np.e**x
    halvings, rest = 3 + int(np.log2(1 + abs(x).sum())), np.zeros(x.shape)
    for k in range(16, 0, -1):
        rest = x / 2**halvings / k @ (np.eye(x.shape[-1]) + rest)
    for _ in range(halvings):
        rest = 2 * rest + rest @ rest
    return np.eye(x.shape[-1]) + rest
