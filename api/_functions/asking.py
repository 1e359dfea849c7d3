"""Questions about tensors and shapes, whose answers are Python's values."""

from __future__ import annotations

from typing import Any

from gradsmith.oplib import _axes
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.core.arguments import Ints, as_ints


def is_floating_point(x: Tensor) -> bool:
    return dtypes.category(x.dtype) == dtypes.FLOAT


def is_integer(x: Tensor) -> bool:
    return dtypes.category(x.dtype) == dtypes.INTEGER


def is_complex(x: Tensor) -> bool:
    return x.dtype.kind == "c"


def tolist(x: Tensor) -> Any:
    return x.tolist()


def broadcast_shapes(*shapes: Ints) -> list[int]:
    """The shape that tensors of these shapes broadcast to."""
    return list(_axes.broadcast_shapes(*map(as_ints, shapes)))


def broadcast_shape(x_shape: Ints, y_shape: Ints) -> list[int]:
    """`broadcast_shapes` of two."""
    return broadcast_shapes(x_shape, y_shape)
