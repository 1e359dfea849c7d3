"""The arithmetic on shapes behind Python functions that only arrange the calls of other ops."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from itertools import accumulate, pairwise
from string import ascii_letters
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims

from . import helper
from ._axes import distinct_axes, normalize_axes, normalize_axis, reduced_shape, with_size
from ._checks import require_choice


def _plain(value: Any) -> Any:
    """Python's numbers and lists for tensors, arrays and tuples."""
    if isinstance(value, (list, tuple, range)):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


@helper
def split_bounds(shape: Dims, axis: int, num_or_indices: Any) -> list[tuple[int, int]]:
    """Where each piece starts and ends. Of a number of pieces, the first ones are longer."""
    size, cuts = shape[normalize_axis(axis, len(shape))], _plain(num_or_indices)
    if isinstance(cuts, list):
        return list(pairwise([0, *cuts, size]))
    if operator.index(cuts) < 1:
        raise ValueError(f"the number of pieces must be positive, not {cuts}")
    sizes = (size // cuts + (piece < size % cuts) for piece in range(cuts))
    return list(pairwise(accumulate(sizes, initial=0)))


@helper
def narrowed(shape: Dims, axis: int, start: Any, length: int) -> tuple[int, int]:
    size, start = shape[normalize_axis(axis, len(shape))], operator.index(start)
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        raise ValueError(
            f"{length} elements from {start} on do not lie within a dim of size {size}"
        )
    return first, first + length


@helper
def unflattened(shape: Dims, axis: int, sizes: Any) -> Dims:
    return with_size(shape, normalize_axis(axis, len(shape)), *_plain(sizes))


@helper
def quarter_turns(ndim: int, k: int, axes: Dims) -> tuple[Dims, Dims]:
    """The dims to flip, and the `perm` to apply after that."""
    if len(dims := distinct_axes(list(axes), ndim, "axes")) != 2:
        raise ValueError(f"a rotation needs two axes, not {list(axes)} of {ndim} dims")
    a, b = dims
    swap = {a: b, b: a} if k % 2 else {}
    return [(), (b,), (a, b), (a,)][k % 4], tuple(swap.get(dim, dim) for dim in range(ndim))


@helper
def block_paddings(shapes: Sequence[Dims]) -> list[Dims]:
    """The `paddings` that move each matrix to columns of its own."""
    if any(len(shape) != 2 for shape in shapes):
        raise ValueError(f"a block has at most 2 dims, but the shapes are {[*map(list, shapes)]}")
    ends = list(accumulate((shape[1] for shape in shapes), initial=0))
    return [(0, 0, start, ends[-1] - end) for start, end in pairwise(ends)]


@helper
def contraction_equation(x_ndim: int, y_ndim: int, axes: Any) -> str:
    """`tensordot` for `einsum`. As in Paddle, the longer list of axes completes the shorter."""
    given = _plain(axes)
    if not isinstance(given, list):
        if not 0 <= given <= min(x_ndim, y_ndim):
            raise ValueError(f"cannot sum over {given} dims of tensors with {x_ndim} and {y_ndim}")
        given = [list(range(x_ndim - given, x_ndim)), list(range(given))]
    left, right = [*given, []][:2] if given and isinstance(given[0], list) else (given, [])
    left, right = left + right[len(left) :], right + left[len(right) :]
    pairs = dict(zip(distinct_axes(right, y_ndim), distinct_axes(left, x_ndim), strict=True))
    x = ascii_letters[:x_ndim]
    y = "".join(ascii_letters[pairs.get(dim, x_ndim + dim)] for dim in range(y_ndim))
    return f"{x},{y}->{''.join(letter for letter in x + y if (letter in x) != (letter in y))}"


@helper
def lanes_last(shape: Dims, axis: Any, keepdim: bool) -> tuple[Dims, Dims, Dims]:
    """The `perm` and the shape that make the axes one last dim, and the shape of a reduction."""
    dims = normalize_axes(() if axis is None else np.ravel(_plain(axis)).tolist(), len(shape))
    kept = tuple(dim for dim in range(len(shape)) if dim not in dims)
    rows = (*(shape[dim] for dim in kept), math.prod(shape[dim] for dim in dims))
    return (*kept, *dims), rows, reduced_shape(shape, dims, keepdim)


@helper
def shares(q: Any) -> list[float]:
    """Some quantiles' q, or one, as a list."""
    listed = np.ravel(_plain(q)).tolist()
    if not listed or not all(0 <= share <= 1 for share in listed):
        raise ValueError(f"q must be one or more numbers from 0 to 1, not {listed}")
    return listed


def quantile_reference(
    x: Array, q: Sequence[float], axis: Dims, keepdim: bool, interpolation: Any, ignore_nan: bool
) -> Array:
    if not x.size or np.isinf(x).any() or (ignore_nan and np.isnan(x).any()):
        return NotImplemented  # NumPy warns, or subtracts infinities
    dims = axis if axis and x.ndim else None
    out = np.quantile(x.astype(np.float64), q, dims, method=interpolation, keepdims=keepdim)
    return out if len(q) > 1 else out[0]


def baddbmm_reference(input: Array, x: Array, y: Array, beta: float, alpha: float) -> Array:
    return beta * input + alpha * (x[..., None] * y[:, None]).sum(2)


@helper
def along_axis_shape(shape: Dims, ndim: int, axis: int, spacing: Any) -> Dims:
    """The shape that lines up the points of an integral with its heights."""
    if spacing is not None:
        raise ValueError("give the points x or their spacing dx, not both")
    return with_size((1,) * ndim, normalize_axis(axis, ndim), *shape) if len(shape) == 1 else shape


@helper
def takes_product(compute_mode: str | None, x: Dims, y: Dims) -> bool:
    """Whether `cdist` multiplies matrices, which needs less memory than all the differences."""
    always, never = "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"
    if compute_mode is not None:
        require_choice(compute_mode, "compute_mode", f"{always}_if_necessary", always, never)
    return compute_mode == always or (compute_mode != never and max(x[-2:-1] + y[-2:-1]) > 25)


def euclidean_distances_reference(x: Array, y: Array) -> Array:
    return np.linalg.norm(x[..., None, :] - y[..., None, :, :], axis=-1)


@helper
def covered(shape: Dims, indices: Dims, axis: int) -> tuple[Dims, Dims]:
    """The dims beside the axis in which indices that do not broadcast stop short, and where."""
    dims = [dim for dim in range(len(shape)) if dim != normalize_axis(axis, len(shape))]
    if len(indices) != len(shape) or any(indices[dim] > shape[dim] for dim in dims):
        raise ValueError(f"indices {list(indices)} must fit into {list(shape)} beside axis {axis}")
    short = tuple(dim for dim in dims if indices[dim] < shape[dim])
    return short, tuple(indices[dim] for dim in short)
