"""Write the values of a state dict into tensors: all of them, or none."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

import gradsmith.generated as ops
from gradsmith.runtime import Array, DType, Tensor, dtypes
from gradsmith.runtime.core.access import alias_of, data_of, stamp_of, type_of
from gradsmith.runtime.core.links import links_of
from gradsmith.runtime.core.state import current_state, no_grad
from gradsmith.runtime.layout.spec import members
from gradsmith.runtime.primitives.reshard import copy_of, in_layout
from gradsmith.runtime.primitives.writes import write


def is_named_array(value: Any) -> bool:
    """Whether it is a tensor in the form in which Paddle pickles one."""
    return type(value) is tuple and [type(part) for part in value] == [str, np.ndarray]


def as_bfloat16(array: Array) -> Array:
    """Paddle stores bfloat16 as the uint16 of the same bits."""
    return array.view(dtypes.as_dtype("bfloat16")) if array.dtype == np.uint16 else array


def check_writable(key: str, tensor: Tensor) -> None:
    alias, arrays = alias_of(tensor), members([data_of(tensor)])
    is_snapshot = alias is not None and alias.is_snapshot
    if is_snapshot or any(type(a) is np.ndarray and not a.flags.writeable for a in arrays):
        raise ValueError(f"{key!r} is a read-only view; load into its base, or into a clone()")


def may_overflow(source: DType, target: DType) -> bool:
    if source == target or not dtypes.is_inexact(target):
        return False
    return target == np.float16 or target.itemsize < source.itemsize


def too_large(key: str, dtype: DType) -> ValueError:
    return ValueError(
        f"{key!r} has values that are too large for {dtype}, and would load as inf; "
        "load it into a wider dtype. Nothing was loaded"
    )


@no_grad
def load_into(targets: Mapping[str, Tensor], state: Mapping[str, Any]) -> None:
    """Write the entries that both have. Nothing is written unless all of them fit."""
    storages = {id(stamp_of(target)) for target in targets.values()}
    values: dict[int, tuple[str, Tensor]] = {}
    for key, target in targets.items():
        if key in state:
            check_writable(key, target)
            value = _fitted(key, state[key], target)
            if value is not target and id(stamp_of(value)) in storages:
                value = copy_of(value)  # an earlier write would change it
            first, other = values.get(id(target), (key, value))
            if other is not value and _holds(ops.not_equal(other, value)):
                warnings.warn(
                    f"set_state_dict: {first!r} and {key!r} are one tensor here, but differ in "
                    "the state, and it gets the second; untie them, or leave one key out",
                    stacklevel=4,
                )
            values[id(target)] = key, value
    for key, value in values.values():
        if value is not targets[key]:
            write(targets[key], value)


def _fitted(key: str, given: Any, target: Tensor) -> Tensor:
    value = given if isinstance(given, Tensor) else _tensor(key, given, target.dtype)
    if type_of(value).shape != type_of(target).shape:
        raise ValueError(
            f"set_state_dict: {key!r} has shape {list(value.shape)} in the state, "
            f"but {list(target.shape)} here; nothing was loaded"
        )
    cast = value if value.dtype == target.dtype else ops.cast(value, target.dtype)
    if may_overflow(value.dtype, cast.dtype) and _holds(ops.isinf(cast) & ops.isfinite(value)):
        raise too_large(key, target.dtype)
    return in_layout(cast, type_of(target).layout, "set_value")


def _tensor(key: str, given: Any, dtype: DType) -> Tensor:
    if not dtypes.is_inexact(dtype):
        return Tensor(given, dtype)
    array: Array = as_bfloat16(given[1]) if is_named_array(given) else np.asarray(given)
    if array.dtype == np.uint16 and dtype.name == "bfloat16":
        array = as_bfloat16(array)
    elif array.dtype == np.uint16:
        warnings.warn(
            f"set_state_dict: {key!r} is uint16, and loads as whole numbers; if Paddle stored "
            "bfloat16 in it, pass its view(gs.bfloat16)",
            stacklevel=6,
        )
    return Tensor(array)


def _holds(anywhere: Tensor) -> bool:
    return not current_state().dry and bool(ops.any(anywhere))


def cast_for_saving(tensor: Tensor, dtype: Any) -> Tensor:
    """A float tensor in `dtype`. A checkpoint that is loaded into the copy reaches the tensor."""
    if dtypes.category(tensor.dtype) != dtypes.FLOAT or tensor.dtype == dtypes.as_dtype(dtype):
        return tensor
    copy = tensor.detach().astype(dtype)
    links_of(copy).cast_from = tensor
    return copy
