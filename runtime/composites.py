"""Functions over tensors that entries name under `composite`, or `invoke` as `_impl`.

They reach ops through the tensors' methods, so they are recorded, traced and sharded like any code.
"""

from __future__ import annotations

from functools import reduce
from operator import add
from typing import Any

from .infer_meta.join import add_n_infer_meta
from .infer_meta.shape import align_repeats
from .meta import Dims, Meta

__all__ = ["add_n_impl", "tile_grad"]


def add_n_impl(inputs: list[Any]) -> Any:
    add_n_infer_meta([Meta(tuple(x.shape), x.dtype) for x in inputs])
    return reduce(add, inputs) if len(inputs) > 1 else inputs[0].assign()


def tile_grad(x: Any, out_grad: Any, repeat_times: Dims) -> Any:
    """Add up the copies, one dim at a time, so that the other dims keep their sharding."""
    for dim, (times, size) in enumerate(align_repeats(tuple(x.shape), repeat_times)):
        if times != 1:
            shape = tuple(out_grad.shape)
            out_grad = out_grad.reshape((*shape[:dim], times, size, *shape[dim + 1 :])).sum(dim)
    return out_grad.reshape(tuple(x.shape))
