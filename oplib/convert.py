"""Copies, casts and the parts of complex numbers."""

from __future__ import annotations

import numpy as np

from gradsmith.runtime import Array, DType, Meta, copy, moves_data

from ._naive import mapped, pointwise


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
