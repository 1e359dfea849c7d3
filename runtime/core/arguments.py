"""Turn what a caller passes into the canonical values that plans and kernels see."""

from __future__ import annotations

import operator
import reprlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from ..base import dtypes
from ..base.meta import DType
from ..layout.spec import Spec, spec_of
from .tensor import Tensor

Operand: TypeAlias = Tensor | Any  # a number or an array will do
Scalar: TypeAlias = bool | int | float | complex
Ints: TypeAlias = int | Sequence[int] | None
DTypeLike: TypeAlias = str | DType | type | None


def _as_bool(value: Any) -> bool:
    if type(value) is bool:
        return value
    if isinstance(value, (int, np.bool_, np.integer)) and value in (0, 1):
        return bool(value)
    raise TypeError


def _as_scalar(value: Any) -> Any:
    if type(value) is float or type(value) is int:
        return value
    if isinstance(value, Tensor) and value._node is not None:
        raise TypeError  # its gradient would be dropped in silence
    if isinstance(value, (np.generic, np.ndarray, Tensor)) and value.size == 1:
        value = value.item()
    if isinstance(value, (int, float, complex)):
        return value
    raise TypeError


def _as_str(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    raise TypeError


def _as_place(value: Any) -> str:
    if value is None or value == "cpu":
        return "cpu"
    raise ValueError if isinstance(value, str) else TypeError


def as_ints(value: Any) -> tuple[int, ...]:
    if isinstance(value, (tuple, list, range)):
        return tuple(map(operator.index, value)) if value else ()
    if isinstance(value, (np.ndarray, Tensor)):
        return as_ints(value.tolist())
    return () if value is None else (operator.index(value),)


def _sequence(convert: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    def as_sequence(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, (tuple, list, np.ndarray)):
            raise TypeError
        return tuple(map(convert, value))

    return as_sequence


def _as_float(value: Any) -> float:
    return float(_as_scalar(value))


# For each kind of attribute: its conversion, and what to tell a caller for whom that fails.
ATTRIBUTES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "bool": (_as_bool, "True or False"),
    "int": (operator.index, "an integer"),
    "float": (_as_float, "a real number that wants no gradient"),
    "str": (_as_str, "a string"),
    "scalar": (_as_scalar, "a number that wants no gradient"),
    "bools": (_sequence(_as_bool), "a list of bools"),
    "ints": (as_ints, "an integer or a list of integers"),
    "floats": (_sequence(_as_float), "a list of real numbers"),
    "strs": (_sequence(_as_str), "a list of strings"),
    "scalars": (_sequence(_as_scalar), "a list of numbers"),
    "dtype": (lambda v: None if v is None else dtypes.as_dtype(v), "a dtype such as 'float32'"),
    "place": (_as_place, "'cpu'"),
}


def show(value: Any) -> str:
    """A short form of an argument, for an error message."""
    if isinstance(value, Tensor):
        return repr(value._spec)
    if isinstance(value, np.ndarray):
        return f"an array {value.dtype.name}{list(value.shape)}"
    if type(value) in (list, tuple) and len(value) <= 8:
        return f"[{', '.join(map(show, value))}]"
    return value.name if isinstance(value, np.dtype) else reprlib.repr(value)


def typed(value: Any) -> tuple[Any, Any]:
    """A Scalar as part of a cache key, where 2, 2.0 and True must differ."""
    return value, tuple(map(type, value)) if type(value) is tuple else type(value)


@cache
def number_spec(dtype: DType, kind: type, floating: bool) -> tuple[Spec, DType]:
    """The 0-D tensor that a Python number of that type becomes beside a tensor of `dtype`, and
    the dtype of its array. Those differ in half precision, where kernels get it unrounded."""
    dtype = dtypes.promote_number(dtype, kind())
    spec = spec_of((), dtypes.float32 if floating and not dtypes.is_inexact(dtype) else dtype)
    return spec, dtypes.float32 if spec.is_half else spec.dtype
