"""The one tensor class. A DistTensor is a Tensor whose spec has a layout."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..base import dtypes
from ..base.callers import is_users, warn
from ..base.errors import quiet
from ..base.meta import Array, DType
from ..base.methods import Methods
from ..layout.mesh import ProcessMesh
from ..layout.placements import Placement, plain
from ..layout.spec import NoData, Shape, Spec, spec_of
from .node import HookHandle, Leaf, Node
from .state import current_state

if TYPE_CHECKING:
    from .alias import Alias

    _Operator = Callable[["Tensor", Any], "Tensor"]


class _NoSetting:
    """An attribute that looks like a setting and is none. `__setattr__` would slow every op."""

    def __init__(self, advice: str) -> None:
        self._advice = advice

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, tensor: Tensor | None, owner: type | None = None) -> Any:
        if tensor is None:
            return self
        if self._name not in vars(tensor):
            raise AttributeError(f"a tensor has no attribute {self._name!r}; {self._advice}")
        return vars(tensor)[self._name]

    def __set__(self, tensor: Tensor, value: Any) -> None:
        if value is not None:
            warnings.warn(f"a tensor's {self._name} has no effect; {self._advice}", stacklevel=2)
        vars(tensor)[self._name] = value


class Tensor(Methods):
    """An array that can record its gradient and be sharded over a mesh. Ops are its methods."""

    __slots__ = (
        *("_data", "_spec", "_node", "_stamp", "_alias", "_reduced"),
        *("__dict__", "__weakref__"),
    )
    __array_priority__ = 1000  # `array * tensor` is the tensor's business

    _data: Any  # an array; for a DistTensor, one for each of its layout's cells; or NoData
    _spec: Spec
    _node: Node | None  # where its gradient goes
    _stamp: list[int]  # when its storage was last written; aliases share the list
    _alias: Alias | None
    _reduced: tuple[Any, int, Tensor]  # a pending sum's data and stamp, and their reduced form
    _leaf: Leaf | None = None  # keeps `.grad`, also while `stop_gradient` is set

    skip_check_mesh = False
    """Whether the tensor may meet tensors of another mesh in an op, as 0-D tensors may."""

    def __init__(self, data: Any, dtype: Any = None, stop_gradient: bool = True) -> None:
        check_flag("stop_gradient", stop_gradient)
        if isinstance(data, Tensor):
            made = (data.detach() if dtype is None else data.detach().astype(dtype))._copy()
            self._data, self._spec = made._data, made._spec
        else:
            self._data, self._spec = _convert(data, dtype)
        self._node, self._stamp, self._alias = None, [0], None
        if not stop_gradient:
            self.stop_gradient = False

    @property
    def shape(self) -> Shape:
        """The global shape."""
        if self._spec.ragged:
            raise RuntimeError(
                "the ranks of this local tensor may have different shapes; "
                "look at local_shards(), or call dtensor_from_local first"
            )
        return self._spec.public_shape

    @property
    def dtype(self) -> DType:
        return self._spec.dtype

    @property
    def ndim(self) -> int:
        return len(self._spec.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def stop_gradient(self) -> bool:
        return self._node is None

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if stop:
            self._node = None
        elif self._node is None and self._spec.differentiable:  # integers have no gradient to stop
            self._node = self._as_leaf()

    @property
    def trainable(self) -> bool:
        """The opposite of `stop_gradient`, as is `requires_grad`."""
        return self._node is not None

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable

    requires_grad = trainable

    @property
    def data(self) -> Tensor:
        """`detach()`. Assigning to it gives this tensor a copy of other values."""
        return self.detach()

    @data.setter
    def data(self, value: Any) -> None:
        self._assign_data(value)

    stop_grad = _NoSetting("set stop_gradient")
    stop_gradients = _NoSetting("set stop_gradient")
    require_grad = _NoSetting("set stop_gradient")
    requires_gradient = _NoSetting("set stop_gradient")

    regularizer: Any = None
    """What an optimizer applies to this tensor in place of its `weight_decay`."""

    @property
    def is_leaf(self) -> bool:
        return self._node is None or self._node is self._leaf

    @property
    def grad_fn(self) -> Node | None:
        """The grad node of the op that made this tensor."""
        return None if self._node is None or self.is_leaf else self._node.producer

    @property
    def grad(self) -> Tensor | None:
        return None if self._leaf is None else self._leaf.grad

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None or self._leaf is not None:
            self._assign_grad(value)

    def _as_leaf(self) -> Leaf:
        if self._leaf is None or self._leaf.of is not self._spec:
            if not self._spec.differentiable:
                raise TypeError(
                    f"a tensor of dtype {self.dtype} cannot have a gradient; cast it to a float"
                )
            hooks = self._leaf and self._leaf.hooks
            self._leaf = Leaf(self._spec)
            if hooks:
                self._leaf.hooks = hooks
        return self._leaf

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
        """Call `hook` with this tensor's whole gradient. What it returns replaces the gradient."""
        if self._node is None:
            raise RuntimeError("this tensor gets no gradient to hook; set stop_gradient=False")
        return self._node.add_hook(hook)

    def is_dist(self) -> bool:
        return self._spec.layout is not None

    @property
    def process_mesh(self) -> ProcessMesh | None:
        return None if self._spec.layout is None else self._spec.layout.mesh

    @property
    def placements(self) -> list[Placement] | None:
        return None if self._spec.layout is None else [*map(plain, self._spec.layout.placements)]

    def item(self, *index: int) -> Any:
        """The one element, or the one at `index`, as a Python number."""
        if not index and prod(self._spec.shape) != 1:
            raise ValueError(f"only a tensor of one element is a number, and this is {self._spec}")
        return self.numpy().item(*index)

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if dtypes.category(self.dtype) != dtypes.INTEGER or prod(self._spec.shape) != 1:
            raise TypeError(f"only a tensor of one integer is an index, and this is {self._spec}")
        # NumPy asks for this before it asks for an array, and nothing shows that it is NumPy.
        if self._spec.shape and is_users(sys._getframe(1)):
            warn(
                f"this tensor {self._spec} is taken as one integer, so an array that it indexes "
                "loses a dim; write x.numpy() to keep the dim, or x.item() for the integer"
            )
        return int(self.item())

    def __len__(self) -> int:
        if not self._spec.shape:
            raise TypeError("a 0-D tensor has no len()")
        return int(self.shape[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor's values are always copied; leave out copy=False")
        return np.asarray(self.numpy(), dtype)

    if TYPE_CHECKING:  # the table of methods has these, as they need the floors above

        def backward(
            self,
            grad: Tensor | None = None,
            retain_graph: bool = False,
            *,
            grad_tensor: Tensor | None = None,
        ) -> None: ...
        def detach(self) -> Tensor: ...
        def local_shards(self) -> dict[int, Array]: ...
        def numpy(self) -> Array: ...
        def __getattr__(self, name: str) -> Any: ...
        def __neg__(self) -> Tensor: ...
        def __invert__(self) -> Tensor: ...
        def __eq__(self, other: object) -> Any: ...
        def __ne__(self, other: object) -> Any: ...
        def __hash__(self) -> int: ...

        __add__: ClassVar[_Operator]
        __sub__: ClassVar[_Operator]
        __mul__: ClassVar[_Operator]
        __truediv__: ClassVar[_Operator]
        __floordiv__: ClassVar[_Operator]
        __mod__: ClassVar[_Operator]
        __pow__: ClassVar[_Operator]
        __matmul__: ClassVar[_Operator]
        __and__: ClassVar[_Operator]
        __or__: ClassVar[_Operator]
        __lshift__: ClassVar[_Operator]
        __rshift__: ClassVar[_Operator]
        __lt__: ClassVar[_Operator]
        __le__: ClassVar[_Operator]
        __gt__: ClassVar[_Operator]
        __ge__: ClassVar[_Operator]
        __radd__: ClassVar[_Operator]
        __rsub__: ClassVar[_Operator]
        __rmul__: ClassVar[_Operator]
        __rtruediv__: ClassVar[_Operator]
        __rpow__: ClassVar[_Operator]
        __getitem__: ClassVar[_Operator]
        __setitem__: ClassVar[Callable[[Tensor, Any, Any], None]]


_new = object.__new__
_LIST_CUTS = "tensors in a list get no gradient; join them with stack(), or detach() them"


def wrap(data: Any, spec: Spec) -> Tensor:
    """A tensor that owns `data`, without any check or copy."""
    tensor = _new(Tensor)
    tensor._data = data
    tensor._spec = spec
    tensor._node = tensor._alias = None
    tensor._stamp = [0]
    return tensor


def wrap_array(array: Array) -> Tensor:
    return wrap(array, spec_of(array.shape, array.dtype))


def stand_in(tensor: Tensor, data: Any, spec: Spec) -> Tensor:
    """The same value in another form, for the length of one op. Its gradient goes to `tensor`."""
    other = wrap(data, spec)
    other._node, other._stamp = tensor._node, tensor._stamp
    return other


def check_flag(name: str, value: Any) -> None:
    """Catches a dtype or a place that stands where Paddle's order of arguments would put it."""
    if not isinstance(value, (int, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}; pass arguments by keyword")


def hides_gradient(data: Any) -> bool:
    """Whether a nested list holds a tensor whose gradient a conversion to an array would cut."""
    if not isinstance(data, (list, tuple)) or set(map(type, data)) <= {float, int, bool}:
        return False
    return current_state().records and any(
        item._node is not None if isinstance(item, Tensor) else hides_gradient(item)
        for item in data
    )


def as_operand(data: Any, place: str, dtype: Any = None) -> Tensor:
    if hides_gradient(data):
        raise TypeError(f"{place}: {_LIST_CUTS}")
    return Tensor(data, dtype)


def to_tensor(
    data: Any, dtype: Any = None, stop_gradient: bool = True, *, place: str | None = None
) -> Tensor:
    """A new tensor with a copy of `data`. An array keeps its dtype; Python floats are float32."""
    if place not in (None, "cpu"):
        raise ValueError(f"gradsmith runs on 'cpu' only, not on {place!r}")
    if hides_gradient(data):
        warn(f"to_tensor: {_LIST_CUTS}")
    return Tensor(data, dtype, stop_gradient)


def _convert(data: Any, dtype: Any) -> tuple[Any, Spec]:
    dtype = None if dtype is None else dtypes.as_dtype(dtype)
    state = current_state()
    is_dry = state.dry and not (state.mode and state.mode.keeps_constants)
    if is_dry and isinstance(data, np.ndarray) and data.ndim:
        return NoData(), spec_of(data.shape, dtype or dtypes.as_dtype(data.dtype))
    try:
        array = np.asarray(data)
        found = dtypes.as_dtype(array.dtype)
    except (TypeError, ValueError) as error:
        raise type(error)(f"cannot make a tensor of this {type(data).__name__}: {error}") from None
    if dtype is None:
        is_default = dtypes.is_inexact(found) and _holds_python_numbers(data)
        dtype = dtypes.DEFAULTS[dtypes.category(found)] if is_default else found
    elif dtypes.category(dtype) == dtypes.INTEGER and _holds_python_numbers(data):
        try:
            array = np.array(data, dtype)  # unlike a cast, this refuses what does not fit
        except (OverflowError, ValueError) as error:
            raise ValueError(f"cannot make a tensor of {dtype}: {error}") from None
    array = quiet().run(np.array, array, dtype, order="C")
    return array, spec_of(array.shape, array.dtype)


def _holds_python_numbers(data: Any) -> bool:
    while isinstance(data, (list, tuple)) and data:
        data = data[0]
    return type(data) in (bool, int, float, complex, list, tuple)


def spec(value: Any) -> Any:
    """The metadata of a tensor, a tuple of that for a list, and anything else as it is."""
    if isinstance(value, Tensor):
        return value._spec
    return tuple(map(spec, value)) if type(value) in (list, tuple) else value


def data(value: Any) -> Any:
    """The arrays of a tensor, a list of them for a list, and None for None."""
    if type(value) is list:
        return [member._data for member in value]
    return None if value is None else value._data
