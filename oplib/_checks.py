"""Refusals that several families of ops share."""

from __future__ import annotations

import numpy as np

from gradsmith.runtime import Array, Dims, DType, Meta, dtypes


def require_ndim(x: Meta, name: str, low: int, high: int | None = None) -> None:
    """`x` has from `low` to `high` dims. Without `high` there is no upper limit."""
    if low <= x.ndim and (high is None or x.ndim <= high):
        return
    wanted = f"at least {low}" if high is None else f"{low}" if low == high else f"{low} to {high}"
    raise ValueError(f"{name} must have {wanted} dims, but has shape {list(x.shape)}")


def require_shape(x: Meta | None, name: str, shape: Dims) -> None:
    if x is not None and x.shape != shape:
        raise ValueError(f"{name} must have shape {list(shape)}, not {list(x.shape)}")


def require_broadcast(x: Meta, name: str, shape: Dims) -> None:
    """`x` broadcasts to `shape`, in which -1 matches any size."""
    pairs = zip(reversed(x.shape), reversed(shape), strict=False)
    if x.ndim > len(shape) or any(want != -1 and have not in (1, want) for have, want in pairs):
        raise ValueError(f"{name} of shape {list(x.shape)} does not broadcast to {list(shape)}")


def require_choice(value: str, name: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} {value!r} is unknown; use one of {', '.join(map(repr, choices))}")


def require_positive(value: int, name: str) -> None:
    if value < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")


def require_numbers(*tensors: Meta) -> None:
    if any(x.dtype == dtypes.bool_ for x in tensors):
        raise TypeError("bool is not supported; cast it to a number, or use a logical op")


def require_real(*tensors: Meta) -> None:
    for x in tensors:
        if dtypes.category(x.dtype) == dtypes.COMPLEX:
            raise TypeError(f"{x.dtype} is not supported; use real(), imag() or abs() first")


def require_float(*tensors: Meta) -> None:
    for x in tensors:
        if dtypes.category(x.dtype) != dtypes.FLOAT:
            raise TypeError(f"expected a real floating-point tensor, not {x.dtype}; cast it first")


def require_integer(x: Meta, name: str) -> None:
    if dtypes.category(x.dtype) != dtypes.INTEGER:
        raise TypeError(f"{name} must hold integers, not {x.dtype}; cast it to int64")


def require_bool(x: Meta, name: str) -> None:
    if x.dtype != dtypes.bool_:
        raise TypeError(f"{name} must be bool, not {x.dtype}; use a comparison such as {name} != 0")


def require_single(**tensors: Meta) -> None:
    for name, x in tensors.items():
        require_real(x)
        if x.size != 1:
            raise ValueError(f"{name} must hold one number, but its shape is {list(x.shape)}")


def require_one_each(rows: int, **tensors: Meta | None) -> None:
    """Each is absent, or a vector or a column with an element for each row."""
    for name, x in tensors.items():
        if x is not None and x.shape != (rows, 1):
            require_shape(x, name, (rows,))


def check_lengths(lengths: Array, most: int, name: str) -> None:
    outside = (lengths < 0) | (lengths > most)
    if outside.any():
        raise IndexError(f"{name} holds {lengths[outside][0]}, and must lie between 0 and {most}")


def check_indices(indices: Array, count: int, name: str, things: str) -> None:
    outside = (indices < 0) | (indices >= count)
    if np.count_nonzero(outside):
        raise IndexError(
            f"{name} holds {indices[outside][0]}, which is out of range for {count} {things}"
        )


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex number's parts. Any other dtype stays."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def complex_dtype(dtype: DType) -> DType:
    """The narrowest complex dtype that holds a float's or a complex number's precision."""
    if not dtypes.is_inexact(dtype):
        raise TypeError(f"expected a float or complex tensor, not {dtype}; cast it first")
    return np.dtype(f"c{max(2 * real_dtype(dtype).itemsize, 8)}")


def require_square(x: Meta) -> None:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError(f"x must be square in its last two dims, but has shape {list(x.shape)}")


def require_matrices(x: Meta) -> None:
    require_ndim(x, "x", 2)
    if not dtypes.is_inexact(x.dtype):
        raise TypeError(f"expected a float or complex matrix, not {x.dtype}; cast it first")
