"""The default dtype, the limits of dtypes, and the device."""

from __future__ import annotations

from dataclasses import dataclass

import ml_dtypes
import numpy as np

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


@dataclass(init=False)
class finfo:
    """The limits of a float dtype, or of the parts of a complex one."""

    min: float
    max: float
    eps: float
    resolution: float
    smallest_normal: float
    tiny: float
    bits: int
    dtype: str

    def __init__(self, dtype: DTypeLike) -> None:
        if not dtypes.is_inexact(given := dtypes.as_dtype(dtype)):
            raise ValueError(f"finfo takes a float or complex dtype, not {given}; use iinfo")
        info = ml_dtypes.finfo(given)  # type: ignore[no-untyped-call]
        self.min, self.max, self.eps = float(info.min), float(info.max), float(info.eps)
        self.smallest_normal = self.tiny = float(info.smallest_normal)
        self.resolution = float(f"1e-{info.precision}")
        self.bits, self.dtype = info.bits, info.dtype.name


@dataclass(init=False)
class iinfo:
    """The limits of an integer dtype."""

    min: int
    max: int
    bits: int
    dtype: str

    def __init__(self, dtype: DTypeLike) -> None:
        if dtypes.category(given := dtypes.as_dtype(dtype)) != dtypes.INTEGER:
            raise ValueError(f"iinfo takes an integer dtype, not {given}")
        info = np.iinfo(given)
        self.min, self.max, self.bits, self.dtype = info.min, info.max, info.bits, given.name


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


def set_flags(flags: dict[str, object]) -> None:
    """Accept those of Paddle's flags that ask for what always holds here, and refuse the rest."""
    for flag, value in flags.items():
        if flag != "FLAGS_use_stride_kernel" or not value:
            raise ValueError(f"set_flags: gradsmith has no switch for {flag}={value!r}; remove it")


def is_compiled_with_cuda() -> bool:
    return False


def in_dynamic_mode() -> bool:
    """True: ops always run at once."""
    return True


def disable_static(place: str | None = None) -> None:
    """Has no effect, as there is no static mode."""
    set_device(place or "cpu")
