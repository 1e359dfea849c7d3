"""Ops on batches of square matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, Meta, Rule, ShardInfo, dtypes

from . import helper
from ._axes import broadcast_shapes
from ._checks import require_matrices, require_ndim, require_square
from ._naive import table


def inverse_infer_meta(x: Meta, *attributes: Any) -> Meta:
    require_square(x)
    require_matrices(x)
    return x


def _inverting(function: Callable[..., Array], *arguments: Array | int) -> Array:
    try:
        return function(*arguments)
    except np.linalg.LinAlgError:
        raise ValueError("x holds a singular matrix, which has no inverse") from None


def inverse(x: Array) -> Array:
    return _inverting(np.linalg.inv, x)


def inverse_reference(x: Array) -> Array:
    def element(i: Dims) -> Any:
        *batch, row, column = i
        minor = np.delete(np.delete(x[*batch], column, 0), row, 1)
        return (-1) ** (row + column) * det_reference(minor) / det_reference(x[*batch])

    return table(x.shape, element)


def det_infer_meta(x: Meta) -> Meta:
    return Meta(inverse_infer_meta(x).shape[:-2], x.dtype)


def determinant(x: Array) -> Array:
    return np.linalg.det(x)


def det_reference(x: Array) -> Any:
    """By expansion along the first row."""
    minors = (det_reference(np.delete(x[..., 1:, :], k, -1)) for k in range(x.shape[-1]))
    terms = [(-1) ** k * x[..., 0, k] * minor for k, minor in enumerate(minors)]
    return sum(terms) if terms else np.ones(x.shape[:-2])


def _cofactors(x: Array) -> Array:
    """The derivative of the determinant, also where there is no inverse to get it from."""
    u, values, vh = np.linalg.svd(x)
    others = np.where(np.eye(x.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
    phase = np.asarray(np.linalg.det(u) * np.linalg.det(vh))
    return phase[..., None, None] * ((u * others[..., None, :]) @ vh).conj()


def determinant_grad(x: Array, out: Array, out_grad: Array) -> Array:
    singular = np.asarray(out == 0)
    regular = np.where(singular[..., None, None], np.eye(x.shape[-1], dtype=x.dtype), x)
    slopes = np.asarray(out)[..., None, None] * _inverting(np.linalg.inv, regular).mT
    if singular.any():
        slopes[singular] = _cofactors(x[singular])
    return np.asarray(out_grad)[..., None, None] * slopes.conj()


def matrix_power_infer_meta(x: Meta, n: int) -> Meta:
    require_square(x)
    return x if n >= 0 else inverse_infer_meta(x)


def matrix_power(x: Array, n: int) -> Array:
    return x.copy() if n == 1 else _inverting(np.linalg.matrix_power, x, n)


def matrix_power_reference(x: Array, n: int) -> Array:
    if n < 0:
        return matrix_power_reference(inverse_reference(x), -n)
    return x @ matrix_power_reference(x, n - 1) if n else table(x.shape, lambda i: i[-1] == i[-2])


def triangular_solve_infer_meta(x: Meta, y: Meta, *attributes: Any) -> Meta:
    dtype = inverse_infer_meta(Meta(x.shape, dtypes.promote(x.dtype, y.dtype))).dtype
    require_ndim(y, "y", 2)
    if y.shape[-2] != x.shape[-1]:
        raise ValueError(f"y must have {x.shape[-1]} rows, as x does, not {y.shape[-2]}")
    return Meta(broadcast_shapes(x.shape[:-2], y.shape[:-2]) + y.shape[-2:], dtype)


def _substitute(lower: Array, y: Array, unit: bool) -> None:
    """Solve in place, half the rows at a time, so that the work is done by batched GEMMs."""
    half = y.shape[-2] // 2
    if half:
        top, bottom = y[..., :half, :], y[..., half:, :]
        _substitute(lower[..., :half, :half], top, unit)
        bottom -= lower[..., half:, :half] @ top
        _substitute(lower[..., half:, half:], bottom, unit)
    elif not unit and y.size:
        y /= lower


def triangular_solve(
    x: Array, y: Array, upper: bool, transpose: bool, unitriangular: bool
) -> Array:
    out = np.empty(np.broadcast_shapes(x.shape[:-2], y.shape[:-2]) + y.shape[-2:], y.dtype)
    # An upper triangle is a lower one with its rows and columns read backwards.
    order = slice(None, None, -1 if upper != transpose else 1)
    lower = np.ascontiguousarray((x.mT if transpose else x)[..., order, order])
    out[...] = y[..., order, :]
    _substitute(lower, out, unitriangular)
    return np.ascontiguousarray(out[..., order, :])


def triangular_solve_reference(x: Array, y: Array, upper: bool, flip: bool, unit: bool) -> Array:
    x = np.triu(x) if upper else np.tril(x)
    x = table(x.shape, lambda i: 1 if unit and i[-1] == i[-2] else x[i])
    return inverse_reference(x.mT if flip else x) @ y


@helper
def solves_vectors(x: Dims, y: Dims) -> bool:
    """Whether a right-hand side of shape `y` is one vector, or one for each matrix of `x`."""
    return len(y) == 1 or tuple(y) == tuple(x)[:-1]


def solve_infer_meta(x: Meta, y: Meta) -> Meta:
    if not solves_vectors(x.shape, y.shape):
        return triangular_solve_infer_meta(x, y)
    out = triangular_solve_infer_meta(x, Meta((*y.shape, 1), y.dtype))
    return Meta(out.shape[:-1], out.dtype)


def solve_rule(x: Meta, y: Meta) -> Rule:
    side = "..._" if solves_vectors(x.shape, y.shape) else "..._k"
    return Rule(["...__", side], [side])


def solve(x: Array, y: Array, *, shard: ShardInfo) -> Array:
    if solves_vectors(shard.inputs[0].global_shape, shard.inputs[1].global_shape):
        return _inverting(np.linalg.solve, x, y[..., None])[..., 0]
    return _inverting(np.linalg.solve, x, y)


def solve_reference(x: Array, y: Array) -> Array:
    if y.ndim == 1 or y.shape == x.shape[:-1]:
        return np.einsum("...ij,...j", inverse_reference(x), y)
    return inverse_reference(x) @ y


cholesky_infer_meta = inverse_infer_meta


def cholesky(x: Array, upper: bool) -> Array:
    try:
        return np.linalg.cholesky(x, upper=upper)
    except np.linalg.LinAlgError:
        raise ValueError(
            "x holds a matrix that is not positive definite; "
            "if rounding is the cause, add a small multiple of the identity"
        ) from None


def cholesky_reference(x: Array, upper: bool) -> Array:
    x, out = x.mT if upper else x, np.zeros_like(x)
    for i, j in zip(*np.tril_indices(x.shape[-1]), strict=True):
        rest = x[..., i, j] - (out[..., i, :j] * out[..., j, :j].conj()).sum(-1)
        out[..., i, j] = rest**0.5 if i == j else rest / out[..., j, j]
    return out.mT if upper else out
