"""Linear algebra, under Paddle's names. Most of it comes from the registry's `python` keys."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, cast

import gradsmith.generated as ops
from gradsmith._names import serve
from gradsmith.oplib._axes import distinct_axes
from gradsmith.oplib.spectral import part_dtype
from gradsmith.runtime import Tensor, in_float32
from gradsmith.runtime.core.arguments import DTypeLike, Ints, as_ints

if TYPE_CHECKING:
    from gradsmith.generated.python_linalg import *  # noqa: F403

__getattr__, __dir__ = serve(__name__, "linalg", "generated.python_linalg")


def vector_norm(
    x: Tensor,
    p: float = 2.0,
    axis: Ints = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
    name: str | None = None,
) -> Tensor:
    """The p-norm of the elements over some axes, or all."""
    x, axes = x if dtype is None else ops.cast(x, dtype), as_ints(axis)
    if len(axes) < 2:
        return ops.p_norm(x, p, axes[0] if axes else -1, 1e-12, keepdim, not axes)
    for dim in distinct_axes(axes, x.ndim):  # a norm of norms, but a sum of counts
        x, p = ops.p_norm(x, p, dim, 1e-12, True), p or 1
    return x if keepdim else ops.squeeze(x, axes)


@in_float32
def matrix_norm(
    x: Tensor,
    p: float | str = "fro",
    axis: Ints = (-2, -1),
    keepdim: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """The Frobenius or nuclear norm over two axes, or the most or least that vectors stretch."""
    axes = as_ints(axis)
    if len(axes) != 2 or p not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(
            f"norm: p={p!r} over the axes {list(axes)} is not supported; "
            "a matrix norm takes two axes and 'fro', 'nuc', 1, -1, 2, -2, inf or -inf"
        )
    if p == "fro":
        return ops.frobenius_norm(x, axes, keepdim, False)
    dims = distinct_axes(axes, x.ndim)
    x = ops.transpose(x, [*(dim for dim in range(x.ndim) if dim not in dims), *dims])
    if p in ("nuc", 2, -2):
        sizes = ops.svdvals(x)
    else:
        sizes = ops.sum(ops.abs(x), -2 if p in (1, -1) else -1)
    is_summed = isinstance(p, str) or not sizes.shape[-1]
    out = (ops.sum if is_summed else ops.max if float(p) > 0 else ops.min)(sizes, -1)
    return ops.unsqueeze(out, sorted(dims)) if keepdim else out


def norm(
    x: Tensor,
    p: float | str | None = None,
    axis: Ints = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
    name: str | None = None,
) -> Tensor:
    """A matrix norm over two axes, and else a vector norm. The default is Frobenius's."""
    x, axes = x if dtype is None else ops.cast(x, dtype), as_ints(axis)
    if p is None or p == "fro":
        return ops.frobenius_norm(x, axes, keepdim, not axes)
    if isinstance(p, str) or len(axes) == 2:
        return matrix_norm(x, p, axes or tuple(range(x.ndim)), keepdim)
    return vector_norm(x, p, axes, keepdim)


def cond(x: Tensor, p: float | str | None = None, *, name: str | None = None) -> Tensor:
    """The norm of each matrix times that of its inverse. With p of 2 or -2, any shape will do."""
    if p is not None and p not in (2, -2):
        return matrix_norm(x, p) * matrix_norm(ops.inverse(x), p)
    sizes = ops.svdvals(x)
    if not sizes.shape[-1]:
        return ops.sum(sizes, -1)
    return sizes[..., -1] / sizes[..., 0] if p == -2 else sizes[..., 0] / sizes[..., -1]


def _weights(name: str, given: Tensor | None, x: Tensor) -> Tensor:
    if given is None:
        return ops.ones(x.shape[1:], part_dtype(x.dtype))
    if given.shape != x.shape[1:] or ops.any(given < 0) or not ops.any(given > 0):
        raise ValueError(
            f"cov: {name} must hold {x.shape[1]} weights, one for each observation, of which "
            f"none is negative and some are positive; got {given}"
        )
    return ops.cast(given, part_dtype(x.dtype))


@in_float32
def cov(
    x: Tensor,
    rowvar: bool = True,
    ddof: bool = True,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """The covariances of rows, or of columns. `fweights` count how often each was observed."""
    if x.ndim not in (1, 2):
        raise ValueError(f"cov: x must have 1 or 2 dims, but has shape {list(x.shape)}")
    x = x[None] if x.ndim == 1 else x if rowvar or x.shape[0] == 1 else x.T
    counts, trust = _weights("fweights", fweights, x), _weights("aweights", aweights, x)
    if fweights is not None and ops.any(counts != ops.round(counts)):
        raise ValueError("cov: fweights must be whole numbers; give others as aweights")
    weights = counts * trust
    total = ops.sum(weights)
    centered = x - ops.sum(x * weights, [1], None, True) / total
    freedom = ops.maximum(total - ddof * ops.sum(weights * trust) / total, 0)
    return ops.squeeze(centered * weights @ ops.adjoint(centered) / freedom)


@in_float32
def corrcoef(x: Tensor, rowvar: bool = True, *, name: str | None = None) -> Tensor:
    """Pearson's correlations of rows, or of columns."""
    spread = cov(x, rowvar)
    if not spread.ndim:
        return spread / spread
    scale = ops.sqrt(ops.real(ops.diagonal(spread)))
    out = spread / scale[:, None] / scale
    real = ops.clip(ops.real(out), -1, 1)  # rounding may leave the range
    return ops.complex(real, ops.clip(ops.imag(out), -1, 1)) if x.dtype.kind == "c" else real


def svd_lowrank(
    x: Tensor,
    q: int | None = None,
    niter: int = 2,
    M: Tensor | None = None,
    *,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V for about the q largest singular values of x - M, from a random subspace."""
    x = x if M is None else x - M
    most = min(x.shape[-2:]) if x.ndim > 1 else -1
    q = min(6, most) if q is None else q
    if not 0 <= q <= most or niter < 0:
        raise ValueError(
            f"svd_lowrank: x of shape {list(x.shape)} must hold matrices with at least q={q} rows "
            f"and columns, and neither q nor niter={niter} may be negative"
        )
    turned = ops.adjoint(x)
    basis = _basis(turned @ ops.gaussian([x.shape[-2], q], 0, 1, 0, part_dtype(x.dtype)))
    for _ in range(niter):
        basis = _basis(turned @ _basis(x @ basis))
    u, s, vh = ops.svd(x @ basis)
    return u, s, basis @ ops.adjoint(vh)


def _basis(x: Tensor) -> Tensor:
    return cast(Tensor, ops.qr(x)[0])


def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, *, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of rows less their mean. The columns of V are the principal directions."""
    return svd_lowrank(x, q, niter, ops.mean(x, [-2], True) if center else None)
