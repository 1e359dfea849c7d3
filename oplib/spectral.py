"""Eigenvalues and singular values of batches of matrices, and what is made from them.

The mathematics leaves the order and the signs of vectors open. So a reference takes them from
SciPy, a matrix at a time, and holds them against the definition.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, DType, Meta, dtypes

from . import helper
from ._checks import complex_dtype, real_dtype, require_choice, require_matrices, require_square
from ._naive import by_matrices


def _converging(function: Callable[..., Any], x: Array, *arguments: Any) -> Any:
    if not np.isfinite(x).all():  # on which LAPACK prints complaints, or never returns
        raise ValueError("x holds inf or NaN, so it cannot be decomposed")
    return function(x, *arguments)


def _certify(got: Array, want: Array) -> None:
    if np.abs(got - want).max(initial=0) > 1e-4 * np.abs(want).max(initial=1):
        raise ArithmeticError("SciPy's factors do not meet the definition")


def eig_infer_meta(x: Meta) -> tuple[Meta, Meta]:
    require_square(x)
    return Meta(x.shape[:-1], complex_dtype(x.dtype)), Meta(x.shape, complex_dtype(x.dtype))


def _eig_in_single(x: Array) -> tuple[Array, Array]:
    """NumPy would work in double precision, which mostly ends at other signs than Paddle's."""
    from scipy import linalg

    values, vectors = np.empty(x.shape[:-1], "complex64"), np.empty(x.shape, "complex64")
    for at in np.ndindex(x.shape[:-2]) if x.size else ():
        values[at], vectors[at] = linalg.eig(x[at], check_finite=False)
    return values, vectors


def eig(x: Array) -> tuple[Array, Array]:
    dtype = complex_dtype(x.dtype)
    values, vectors = _converging(_eig_in_single if dtype == "complex64" else np.linalg.eig, x)
    return values.astype(dtype, copy=False), vectors.astype(dtype, copy=False)


@by_matrices
def eig_reference(x: Array) -> tuple[Array, Array]:
    from scipy import linalg

    values, vectors = linalg.eig(x)
    _certify(x @ vectors, vectors * values)
    _certify((abs(vectors) ** 2).sum(0), np.ones(len(x)))
    return values, vectors


def eigvals_reference(x: Array) -> Array:
    return eig_reference(x)[0]


def eigh_infer_meta(x: Meta, uplo: str) -> tuple[Meta, Meta]:
    require_square(x)
    require_matrices(x)
    require_choice(uplo, "UPLO", "L", "U")
    return Meta(x.shape[:-1], real_dtype(x.dtype)), x


def _triangle(x: Array, uplo: str) -> Array:
    return np.tril(x) if uplo == "L" else np.triu(x)


def eigh(x: Array, uplo: str) -> tuple[Array, Array]:
    values, vectors = _converging(np.linalg.eigh, _triangle(x, uplo), uplo)
    return values, vectors


def _mirrored(x: Array, uplo: str) -> Array:
    side = np.tril(x, -1) if uplo == "L" else np.triu(x, 1)
    return side + side.mT.conj() + x.real * np.eye(x.shape[-1])


@by_matrices
def eigh_reference(x: Array, uplo: str) -> tuple[Array, Array]:
    from scipy import linalg

    whole = _mirrored(x, uplo)
    values, vectors = linalg.eigh(whole, lower=uplo == "L", driver="evd")
    _certify(vectors * sorted(values) @ vectors.T.conj(), whole)
    _certify(vectors @ vectors.T.conj(), np.eye(len(x)))
    return values, vectors


def eigvalsh_infer_meta(x: Meta, uplo: str, is_test: bool) -> tuple[Meta, Meta | None]:
    values, vectors = eigh_infer_meta(x, uplo)
    return values, None if is_test else vectors


def eigvalsh(x: Array, uplo: str, is_test: bool) -> tuple[Array, Array | None]:
    if is_test:
        return _converging(np.linalg.eigvalsh, _triangle(x, uplo), uplo), None
    return eigh(x, uplo)


def eigvalsh_reference(x: Array, uplo: str, is_test: bool) -> tuple[Array, Array | None]:
    values, vectors = eigh_reference(x, uplo)
    return values, None if is_test else vectors


def svdvals_infer_meta(x: Meta) -> Meta:
    require_matrices(x)
    return Meta((*x.shape[:-2], min(x.shape[-2:])), real_dtype(x.dtype))


def svdvals(x: Array) -> Array:
    return _converging(np.linalg.svdvals, x)


@by_matrices
def svdvals_reference(x: Array) -> Array:
    """They are the largest eigenvalues of [[0, x], [x*, 0]]."""
    rows, columns = x.shape
    values, _ = eigh_reference(np.pad(x, [(columns, 0), (0, rows)]), "L")
    return abs(values[::-1][: min(x.shape)])


def svd_infer_meta(x: Meta, full_matrices: bool) -> tuple[Meta, Meta, Meta]:
    values = svdvals_infer_meta(x)
    *batch, rows, columns = x.shape
    left, right = (rows, columns) if full_matrices else values.shape[-1:] * 2
    return Meta((*batch, rows, left), x.dtype), values, Meta((*batch, right, columns), x.dtype)


def svd(x: Array, full_matrices: bool) -> tuple[Array, Array, Array]:
    u, s, vh = _converging(np.linalg.svd, x, full_matrices)
    return u, s, vh


@by_matrices
def svd_reference(x: Array, full_matrices: bool) -> tuple[Array, Array, Array]:
    from scipy import linalg

    s = svdvals_reference(x)
    u, _, vh = linalg.svd(x.astype(np.result_type(x, float)), full_matrices)
    _certify(u[:, : len(s)] * s @ vh[: len(s)], x)
    _certify(u.T.conj() @ u, np.eye(u.shape[1]))
    _certify(vh @ vh.T.conj(), np.eye(len(vh)))
    return u, s, vh


def pinv_infer_meta(x: Meta, rcond: float, hermitian: bool) -> Meta:
    require_matrices(x)
    if hermitian:
        require_square(x)
    return Meta((*x.shape[:-2], x.shape[-1], x.shape[-2]), x.dtype)


def pinv(x: Array, rcond: float, hermitian: bool) -> Array:
    return _converging(np.linalg.pinv, x, rcond, hermitian)


@by_matrices
def pinv_reference(x: Array, rcond: float, hermitian: bool) -> Array:
    u, s, vh = svd_reference(_mirrored(x, "L") if hermitian else x, False)
    terms = (np.outer(vh[k], u[:, k]).conj() / s[k] for k in np.flatnonzero(s > rcond * s[0]))
    return sum(terms, np.zeros(x.T.shape))


@helper
def part_dtype(dtype: DType) -> DType:
    """That of a complex number's parts, and float32 for anything narrower or not a float."""
    return real_dtype(complex_dtype(dtype)) if dtypes.is_inexact(dtype) else dtypes.float32


@helper
def rounding_share(shape: Dims, dtype: DType) -> float:
    """The share of a matrix's largest singular value below which the others may be rounding."""
    return float(np.finfo(part_dtype(dtype)).eps) * max(shape[-2:], default=0)


@helper
def absolute_tolerance(tol: Any, atol: Any, rtol: Any) -> Any:
    if tol is not None and (atol is not None or rtol is not None):
        raise ValueError("matrix_rank: give either tol, or atol and rtol")
    return next(each for each in (tol, atol, 0.0) if each is not None)


def matrix_rank_atol_rtol_reference(x: Array, atol: Any, rtol: Any, hermitian: bool) -> Any:
    s = svdvals_reference(_mirrored(x, "L") if hermitian else x)
    rtol = (
        np.where(atol > 0, 0, np.finfo(x.dtype).eps * max(x.shape[-2:])) if rtol is None else rtol
    )
    return sum((value > atol) & (value > rtol * s[..., 0]) for value in np.moveaxis(s, -1, 0))


def matrix_rank_tol_reference(x: Array, tol: Array, use_default: bool, hermitian: bool) -> Array:
    return matrix_rank_atol_rtol_reference(x, tol, 0, hermitian)


def matrix_rank_reference(x: Array, tol: float, use_default: bool, hermitian: bool) -> Array:
    atol, rtol = (0, None) if use_default else (tol, 0)
    return matrix_rank_atol_rtol_reference(x, atol, rtol, hermitian)


@helper
def has_residuals(x: Dims, y: Dims, driver: str) -> bool:
    """Singular values serve every driver of `lstsq`, which only chooses what is returned."""
    require_choice(driver, "lstsq: driver", "gels", "gelsy", "gelsd", "gelss")
    if len(y) < 2:
        raise ValueError(f"lstsq: y must hold columns, but has shape {list(y)}; use y[:, None]")
    return x[-2] > x[-1] and driver != "gelsy"


def lstsq_reference(x: Array, y: Array, rcond: float, driver: str) -> tuple[Any, ...]:
    solution, s = pinv_reference(x, rcond, False) @ y, svdvals_reference(x)
    misses = y - x @ solution
    is_given = x.shape[-2] > x.shape[-1] and driver != "gelsy"
    residuals = np.einsum("...ij,...ij->...j", misses, misses.conj()).real if is_given else None
    return solution, residuals, matrix_rank_atol_rtol_reference(x, 0, rcond, False), s


def divide_or_zero_reference(x: Array, y: Array) -> Array:
    return np.where(x == 0, 0, x / y)
