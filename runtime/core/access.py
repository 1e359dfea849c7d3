"""How the API and the tools get at what a tensor is made of. Only the runtime names its fields."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from ..layout.spec import NoData, Spec
from .alias import BORROWED, Alias
from .node import Leaf, Node
from .tensor import Tensor

type_of: Callable[[Tensor], Spec] = attrgetter("_spec")
data_of: Callable[[Tensor], Any] = attrgetter("_data")
node_of: Callable[[Tensor], Node | None] = attrgetter("_node")
leaf_of: Callable[[Tensor], Leaf | None] = attrgetter("_leaf")
stamp_of: Callable[[Tensor], list[int]] = attrgetter("_stamp")
alias_of: Callable[[Tensor], Alias | None] = attrgetter("_alias")

# For whoever must put back what an in-place op changes.
CONTENT_FIELDS = ("_data", "_spec", "_node", "_stamp", "_leaf")
DATA_FIELD, ALIAS_FIELD = "_data", "_alias"


def is_tensor(value: object) -> bool:
    """For any object at all, also a tensor that is still being made, or has no values yet."""
    is_eager = issubclass(type(value), Tensor) and not hasattr(type(value), "__getattr__")
    return is_eager and hasattr(value, "_node")


def set_node(tensor: Tensor, node: Node | None) -> None:
    tensor._node = node


def drop_data(tensor: Tensor) -> None:
    """Give a stand-in a token of its own, so that it is not taken for the tensor behind it."""
    tensor._data = NoData()


def mark_borrowed(tensor: Tensor) -> None:
    tensor._alias = BORROWED


def share_storage(tensor: Tensor, source: Tensor) -> None:
    """Fill in a tensor that is being made, as another name for `source`, without its history."""
    tensor._data, tensor._spec, tensor._stamp = source._data, source._spec, source._stamp
    tensor._node = tensor._alias = None
    if source._alias is not None:
        source._alias.adopt(tensor)
