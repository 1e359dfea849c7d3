"""Functions of small layers that are formulas over other ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradsmith.runtime import Array, Tensor

from ._naive import along, table


def bilinear_reference(x: Array, y: Array, weight: Array, bias: Array | None) -> Array:
    out = table((len(x), len(weight)), lambda i: x[i[0]] @ weight[i[1]] @ y[i[0]])
    return out if bias is None else out + bias


def maxout_reference(x: Array, groups: int, axis: int) -> Array:
    return along(lambda v: [max(v[k : k + groups]) for k in range(0, len(v), groups)], x, axis)


def largest_singular_value_impl(matrix: Tensor, u: Any, v: Any, steps: int, eps: float) -> Tensor:
    """Its estimate after some steps of power iteration from the vectors u and v."""
    for _ in range(steps):
        v = u @ matrix
        v = v / (v.p_norm() + eps)
        u = matrix @ v
        u = u / (u.p_norm() + eps)
    return u @ (matrix @ v)


def spectral_norm_reference(weight: Array, u: Array, v: Array, *attributes: Any) -> Array:
    dim, steps, eps = attributes
    matrix = np.moveaxis(weight, dim, 0).reshape(len(u), len(v))
    for _ in range(steps):
        v = matrix.T @ u / (np.linalg.norm(matrix.T @ u) + eps)
        u = matrix @ v / (np.linalg.norm(matrix @ v) + eps)
    return weight / (np.outer(u, v) * matrix).sum()
