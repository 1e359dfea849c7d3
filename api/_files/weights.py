"""Read a pickle without running anything that it names.

The unpickler gets only inert stand-ins, which note how they were called. Values are then built
from those notes by the functions here, so not even NumPy's own constructors see the file's words.
"""

from __future__ import annotations

import pickle
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

from gradsmith._methods import restore
from gradsmith.nn import Parameter
from gradsmith.runtime import Array, DType, Tensor, dtypes
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import Partial, Replicate, Shard

from . import paddle


class Refused(Exception):
    """The file names something that is no plain data."""


class _Call:
    """Each name in a file becomes a subclass, and each call of the name an instance."""

    __slots__ = ("arguments", "state")
    name = ""
    arguments: tuple[Any, ...]
    state: Any

    def __new__(cls, *arguments: Any) -> _Call:
        call = super().__new__(cls)
        call.arguments, call.state = arguments, None
        return call

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def _refuse(self, *_: Any) -> None:
        raise Refused(self.name)

    __setitem__ = append = extend = _refuse


class Reader(paddle.Reader):
    def look_up(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict  # the file fills it item by item, and cannot change the class
        return type("Call", (_Call,), {"__slots__": (), "name": f"{module}.{name}"})

    def load(self) -> Any:
        try:
            return _Builder().built(super().load())
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
            raise pickle.UnpicklingError(error) from None


def _dtype(state: Any, code: Any, *_: Any) -> DType:
    if code == "bfloat16":
        return dtypes.as_dtype(code)
    if type(code) is not str or code[:1] not in "biufcSU" or not code[1:].isdigit():
        raise Refused(f"an array of dtype {code!r}")
    dtype: DType = np.dtype(code).newbyteorder(state[1])
    return dtype


def _array(data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Array:
    if not isinstance(dtype, np.dtype):
        raise TypeError(f"{dtype!r} is no dtype")
    flat = np.frombuffer(data, dtype) if dtype.itemsize else np.zeros(1, dtype)
    array = flat.reshape(shape, order=order) if axes is None else flat.reshape(shape)
    return np.array(array if axes is None else array.transpose(axes), order="K")


def _latin1(_: Any, text: str, encoding: str) -> bytes:
    if encoding != "latin1":
        raise Refused(f"text in the encoding {encoding!r}")
    return text.encode("latin1")


def _plain(kind: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *arguments: kind(*arguments)


_PLAIN = (
    *(complex, dict, frozenset, list, set, slice, tuple),
    *(Counter, Partial, ProcessMesh, Replicate),
)
_MODULES = {
    "__builtin__": "builtins",
    "numpy.core.multiarray": "numpy._core.multiarray",
    "numpy.core.numeric": "numpy._core.numeric",
    "gradsmith.runtime.sharding.layout": Shard.__module__,
    "gradsmith.runtime.sharding.mesh": ProcessMesh.__module__,
}
# Each takes the state that the file gave the object, and then the arguments of the call.
_BUILDERS: dict[str, Callable[..., Any]] = {
    "_codecs.encode": _latin1,
    "builtins.bytes": lambda _: b"",
    "numpy.dtype": _dtype,
    "numpy._core.multiarray._reconstruct": lambda s, *_: _array(s[4], s[2], s[1], "CF"[s[3]]),
    "numpy._core.multiarray.scalar": lambda _, dtype, data: _array(data, dtype, (), "C")[()],
    "numpy._core.numeric._frombuffer": _plain(_array),
    f"{Shard.__module__}.Shard": lambda state: Shard(state["_dim"]),
    **{f"{kind.__module__}.{kind.__name__}": _plain(kind) for kind in _PLAIN},
}
_ONLY_NAMED = {"numpy.ndarray": "ndarray", "ml_dtypes.bfloat16": "bfloat16"}
_TENSORS = ("gradsmith.runtime.core.tensor.Tensor", "gradsmith.runtime.tensor.Tensor")


class _Builder:
    def __init__(self) -> None:
        self._done: dict[int, tuple[Any, Any]] = {}  # what a file holds twice is one object

    def built(self, value: Any) -> Any:
        if isinstance(value, type):
            name = getattr(value, "name", value.__name__)
            if name not in _ONLY_NAMED:
                raise Refused(name)
            return _ONLY_NAMED[name]
        if not isinstance(value, (_Call, dict, list, tuple, set, frozenset)):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value, self._new(value)
        return self._done[id(value)][1]

    def _new(self, value: Any) -> Any:
        if isinstance(value, dict):
            return type(value)((self.built(k), self.built(v)) for k, v in dict.items(value))
        if not isinstance(value, _Call):
            return type(value)(map(self.built, value))
        if value.name == f"{restore.__module__}.restore":
            return self._tensor(*value.arguments)
        module, _, name = value.name.rpartition(".")
        build = _BUILDERS.get(f"{_MODULES.get(module, module)}.{name}")
        if build is None:
            raise Refused(value.name)
        arguments = self.built(value.arguments)
        return build(self.built(value.state), *arguments)

    def _tensor(self, version: Any, kind: Any, *fields: Any) -> Tensor:
        # A class of the user's own would have to be imported, so it comes as a Parameter.
        return restore(version, Tensor if kind.name in _TENSORS else Parameter, *self.built(fields))
