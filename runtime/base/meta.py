"""What `infer_meta` functions and kernels are told about tensors."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np

Array = np.ndarray[Any, Any]
DType = np.dtype[Any]
Dims = tuple[int, ...]
_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])

UNKNOWN = -1
"""In an `infer_meta` result: a size that depends on the data."""


class Meta(NamedTuple):
    """A tensor's global shape and dtype."""

    shape: Dims
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)


class Block(NamedTuple):
    """The part of a tensor that one rank holds."""

    global_shape: Dims
    offset: Dims
    shape: Dims

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(at, at + n) for at, n in zip(self.offset, self.shape, strict=True))


class ShardInfo(NamedTuple):
    """The keyword-only `shard` of a kernel: a block for each tensor, in `param` order.

    An absent tensor has None, and a `Tensor[]` a list of blocks.
    """

    inputs: tuple[Any, ...]
    outputs: tuple[Any, ...]


def computes_in_float32(kernel: _Kernel) -> _Kernel:
    """Mark a kernel that writes in place: like others, it then gets half precision as float32."""
    kernel.computes_in_float32 = True  # type: ignore[attr-defined]
    return kernel


def moves_data(kernel: _Kernel) -> _Kernel:
    """Mark a kernel that only copies or picks elements: it gets half precision as it is stored."""
    kernel.moves_data = True  # type: ignore[attr-defined]
    return kernel
