"""Refusals that several families of ops share."""

from __future__ import annotations

from ..meta import Dims, Meta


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


def with_size(shape: Dims, dim: int, *sizes: int) -> Dims:
    """`shape` with `sizes` in the place of one dim."""
    return (*shape[:dim], *sizes, *shape[dim + 1 :])
