"""Whole matrices of derivatives, with a backward pass for each row."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import gradsmith as gs
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.arguments import show

Tensors = Tensor | Sequence[Tensor]


def _gradients(total: Tensor, xs: Sequence[Tensor]) -> list[Tensor]:
    found: list[Tensor | None] = [None] * len(xs)
    if not total.stop_gradient:
        found = gs.grad(total, xs, None, True, gs.is_grad_enabled(), allow_unused=True)
    return [gs.zeros_like(x) if g is None else g for x, g in zip(xs, found, strict=True)]


def jacobian(ys: Tensors, xs: Tensors, batch_axis: int | None = None) -> Any:
    """The derivative of each element of y for each of x, in the shape `[*y.shape, *x.shape]`.

    With `batch_axis=0` the samples must be independent, and their dim comes once. Sequences give
    tuples, with `ys` outermost. Under `no_grad` the result cannot be differentiated again.
    """
    if not isinstance(ys, Tensor):
        return tuple(jacobian(y, xs, batch_axis) for y in ys)
    if isinstance(xs, Tensor):
        return jacobian(ys, [xs], batch_axis)[0]
    if batch_axis not in (None, 0):
        raise ValueError(f"batch_axis must be None or 0, not {batch_axis!r}")
    lead = int(batch_axis == 0)
    for x in xs:
        if x.stop_gradient:
            raise ValueError(
                f"{show(x)} has no derivatives; set stop_gradient=False before its use"
            )
        if lead and not (x.ndim and x.shape[:1] == ys.shape[:1]):
            raise ValueError(f"{show(ys)} and {show(x)} must have the same batch in dim 0")
    with gs.enable_grad():
        flat = ys.reshape([*ys.shape[:lead], prod(ys.shape[lead:])])
        totals = [flat[..., index].sum() for index in range(flat.shape[-1])]
    columns = zip(*(_gradients(total, xs) for total in totals), strict=True)
    return tuple(
        gs.stack(rows, lead).reshape([*ys.shape, *x.shape[lead:]])
        for x, rows in zip(xs, columns, strict=True)
    )


def hessian(ys: Tensor, xs: Tensors, batch_axis: int | None = None) -> Any:
    """The second derivatives of one number, or of one for each sample. See `jacobian`."""
    lead = int(batch_axis == 0)
    if prod(ys.shape[lead:]) != 1:
        raise ValueError(f"hessian needs one number, or one for each sample, not {show(ys)}")
    with gs.enable_grad():
        first = jacobian(ys.reshape(ys.shape[:lead]), xs, batch_axis)
    return jacobian(first, xs, batch_axis)
