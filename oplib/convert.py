"""Copies, casts and the parts of complex numbers."""

from __future__ import annotations

import cmath

import numpy as np

from gradsmith.runtime import Array, DType, Meta, copy, moves_data

from ._checks import complex_dtype, real_dtype, require_float
from ._naive import mapped, pointwise
from .common import ordered_infer_meta


@moves_data
def assign(x: Array) -> Array:
    return copy(x)


assign_reference = pointwise(lambda x: x)


def cast_infer_meta(x: Meta, dtype: DType | None) -> Meta:
    if dtype is None:
        raise TypeError("dtype is None; name one, such as 'float32'")
    return Meta(x.shape, dtype)


@moves_data
def cast(x: Array, dtype: DType) -> Array:
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = x.real
    return x.astype(dtype, copy=False)


def cast_reference(x: Array, dtype: DType) -> Array:
    kind = {"b": bool, "i": int, "u": int, "c": complex}.get(dtype.kind, float)
    return mapped(lambda x: kind(x if kind in (bool, complex) else x.real), x)


@moves_data
def conj(x: Array) -> Array:
    return np.conjugate(x) if x.dtype.kind == "c" else x


conj_reference = pointwise(lambda x: x.conjugate())


@moves_data
def real(x: Array) -> Array:
    return x.real


real_reference = pointwise(lambda x: x.real)


@moves_data
def imag(x: Array) -> Array:
    return x.imag if x.dtype.kind == "c" else np.zeros_like(x)


imag_reference = pointwise(lambda x: x.imag)


def whole_view(x: Array) -> Array:
    return x[...]


def angle(x: Array) -> Array:
    if x.dtype.kind == "c":
        return np.arctan2(x.imag, x.real)
    return np.where(np.isnan(x), x, (x < 0) * x.dtype.type(np.pi))  # -0.0 is not negative


angle_reference = pointwise(cmath.phase)


def complex_infer_meta(real: Meta, imag: Meta) -> Meta:
    parts = ordered_infer_meta(real, imag)
    return Meta(parts.shape, complex_dtype(parts.dtype))


def complex_(real: Array, imag: Array) -> Array:
    # `real + 1j * imag` would turn an infinite part into NaN.
    out = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real, imag, 1j))
    out.real, out.imag = real, imag
    return out


complex_reference = pointwise(complex)


def as_complex_infer_meta(x: Meta) -> Meta:
    require_float(x)
    if x.shape[-1:] != (2,):
        raise ValueError(f"the last dim must hold the two parts, but x has shape {list(x.shape)}")
    return Meta(x.shape[:-1], complex_dtype(x.dtype))


def as_complex(x: Array) -> Array:
    return complex_(x[..., 0], x[..., 1])


def as_complex_reference(x: Array) -> Array:
    return x @ np.array([1, 1j])


def as_real_infer_meta(x: Meta) -> Meta:
    if x.dtype.kind != "c":
        raise TypeError(f"expected a complex tensor, not {x.dtype}; cast it first")
    return Meta((*x.shape, 2), real_dtype(x.dtype))


def as_real(x: Array) -> Array:
    return np.stack([x.real, x.imag], -1)


def as_real_reference(x: Array) -> Array:
    return (x[..., None] * np.array([1, -1j])).real
