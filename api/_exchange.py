"""What other libraries see of a tensor: NumPy's functions, and DLPack.

Tensor has no `__array_ufunc__`. With one, `array * tensor` could not be told from `np.multiply`,
and `array += tensor` would no longer make a tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.base.callers import warn
from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.core.access import data_of, type_of
from gradsmith.runtime.core.state import is_grad_enabled
from gradsmith.runtime.core.tensor import wrap_array

_DLPACK_CPU = (1, 0)
# These would use the tensor's member of their name, which has Paddle's arguments and meaning.
_MISLED = {np.sum, np.prod, np.mean, np.std, np.var, np.max, np.min, np.amax, np.amin}
_MISLED |= {np.all, np.any, np.nonzero, np.argwhere, np.real, np.imag, np.isreal, np.iscomplex}
_IGNORE_VALUES = {np.zeros_like, np.ones_like, np.empty_like, np.full_like}
_PLAIN = np.empty(0)


def _wants_gradient(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_wants_gradient, value))
    return isinstance(value, Tensor) and not value.stop_gradient


def _could_have_gradient(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_could_have_gradient, value))
    is_numpy = isinstance(value, (np.ndarray, np.generic))
    return is_numpy and (value.dtype.kind in "fc" or dtypes.is_half(value.dtype))


def _warn_of_cut(result: Any, arguments: Iterable[Any]) -> None:
    if is_grad_enabled() and _wants_gradient([*arguments]) and _could_have_gradient(result):
        warn(
            "a NumPy function or ufunc took a tensor that wants a gradient, and its result passes "
            "none back; use the gradsmith function, or give NumPy x.detach() or x.numpy()"
        )


def array_wrap(x: Tensor, result: Array, context: Any = None, return_scalar: bool = False) -> Any:
    """NumPy shows the result of a ufunc to the operand of the highest priority."""
    operands = (x,) if context is None else context[1]
    _warn_of_cut(result, operands)
    for other in operands:
        if isinstance(other, np.ndarray) and type(other) is not np.ndarray:  # as a masked array
            return other.__array_wrap__(result, context, return_scalar)
    return result[()] if return_scalar else result


def _values(value: Any) -> Any:
    return value.numpy() if isinstance(value, Tensor) else value


def array_function(
    x: Tensor, function: Callable[..., Any], types: Any, args: Any, keywords: dict[str, Any]
) -> Any:
    """Run one of NumPy's functions as NumPy defines it."""
    given = (*args, *keywords.values())
    if function is np.transpose and all(value is x or value is None for value in given):
        return x.T
    if function in _MISLED:
        args = (*map(_values, args[:1]), *args[1:])
        keywords = {key: v if key == "out" else _values(v) for key, v in keywords.items()}
    result = _PLAIN.__array_function__(function, (np.ndarray,), args, keywords)
    if function not in _IGNORE_VALUES:
        _warn_of_cut(result, given)
    return result


def dlpack(x: Tensor, **options: Any) -> Any:
    """Share a dense tensor's memory. Writes by the consumer are not seen by autograd."""
    if type(data_of(x)) is not np.ndarray:
        raise BufferError(f"{type_of(x)} is not one array in memory; export its numpy() instead")
    array = data_of(x.detach())
    # PyTorch aborts on a negative stride, and Paddle reads past the memory.
    if min(array.strides, default=0) < 0:
        if options.get("copy") is False:
            raise BufferError(f"this {type_of(x)} runs backwards in memory; leave out copy=False")
        array = array.copy()
    return array.__dlpack__(**options)


def dlpack_device(x: Tensor) -> tuple[int, int]:
    return _DLPACK_CPU


def to_dlpack(x: Tensor) -> Tensor:
    """What a library's `from_dlpack` takes. It is no bare capsule, which would arrive read-only."""
    return x.detach()


def from_numpy(ndarray: Any) -> Tensor:
    """A tensor that shares the memory of an array, if its elements lie side by side."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy takes an array, not {type(ndarray).__name__}; use to_tensor")
    return from_dlpack(ndarray)


def from_dlpack(source: Any) -> Tensor:
    """A tensor that shares the memory of an array, of any library, that has `__dlpack__`."""
    if isinstance(source, Tensor):
        return source.detach()
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"from_dlpack takes an array with __dlpack__, not {type(source).__name__}")
    array = np.from_dlpack(source)
    return wrap_array(array) if array.flags.c_contiguous else Tensor(array)
