"""The default dtype and the device."""

from __future__ import annotations

from gradsmith.runtime import dtypes
from gradsmith.runtime.core.arguments import DTypeLike, number_spec


def get_default_dtype() -> str:
    """The dtype of Python floats, of new float tensors and of parameters."""
    return dtypes.DEFAULTS[dtypes.FLOAT].name


def set_default_dtype(d: DTypeLike) -> None:
    """Choose, for the whole process, the dtype that `get_default_dtype` gives."""
    dtype = dtypes.as_dtype(d)
    if dtypes.category(dtype) != dtypes.FLOAT:
        raise TypeError(f"the default dtype must be a float, not {dtype}")
    dtypes.DEFAULTS[dtypes.FLOAT] = dtype
    number_spec.cache_clear()


def get_device() -> str:
    return "cpu"


def CPUPlace() -> str:
    """The one place there is."""
    return "cpu"


def set_device(device: str) -> str:
    """Only "cpu" exists."""
    if device != "cpu":
        raise ValueError(f"gradsmith runs on 'cpu' only, not on {device!r}")
    return device
