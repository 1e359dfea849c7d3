"""Linear algebra, under Paddle's names. Most of it comes from the registry's `python` keys."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import gradsmith.generated as ops
from gradsmith._names import serve
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.arguments import Ints, as_ints

if TYPE_CHECKING:
    from gradsmith.generated.python_linalg import *  # noqa: F403

__getattr__, __dir__ = serve(__name__, "linalg", "generated.python_linalg")


def norm(
    x: Tensor,
    p: float | str | None = None,
    axis: Ints = None,
    keepdim: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """The p-norm of all elements or along one axis, or a matrix norm over two axes."""
    axes = as_ints(axis)
    if p is None or p == "fro":
        return ops.frobenius_norm(x, axes, keepdim, not axes)
    if not isinstance(p, str) and len(axes) < 2:
        return ops.p_norm(x, p, axes[0] if axes else -1, 1e-12, keepdim, not axes)
    if len(axes) != 2 or p not in (1, -1, math.inf, -math.inf):
        raise ValueError(
            f"norm: p={p!r} over the axes {list(axes)} is not supported; "
            "a matrix norm takes two axes and 'fro', 1, -1, inf or -inf"
        )
    summed, compared = axes if p in (1, -1) else axes[::-1]
    extreme = ops.max if p in (1, math.inf) else ops.min
    out = extreme(ops.sum(ops.abs(x), summed, None, True), compared, True)
    return out if keepdim else ops.squeeze(out, axes)
