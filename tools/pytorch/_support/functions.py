"""The Python functions that generated torch code names."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
import torch

from gradsmith.runtime.core import op as core
from gradsmith.runtime.package import built_in

from .values import as_dtype, numpy_dtype

_Function = Callable[..., Any]


def package_of(module: str) -> ModuleType:
    return sys.modules[module.rpartition(".")[0]]


def bind(name: str) -> _Function:
    """A user's function, as `module.name`, or a built-in one by its name alone."""
    import_module("gradsmith.generated")
    return built_in().function(name)


def built_in_record(name: str) -> core.Op:
    import_module("gradsmith.generated")
    return built_in().op(name)


def missing(name: str) -> _Function:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            f"{name} is missing; supply it, and generate again with --bind MODULE or --bind-torch"
        )

    return refuse


def helper(name: str) -> _Function:
    """A formula's helper, which knows tuples and NumPy's dtypes, and may not know symbols."""
    function = bind(name)

    def call(*args: Any, **keywords: Any) -> Any:
        def given(size: _Function) -> Any:
            named = {key: for_numpy(value, size) for key, value in keywords.items()}
            return function(*for_numpy(args, size), **named)

        try:
            result = given(lambda symbol: symbol)
        except TypeError:
            result = given(int)
        return as_dtype(result) if isinstance(result, np.dtype) else result

    return call


def for_numpy(value: Any, size: _Function) -> Any:
    if isinstance(value, (list, tuple)):
        return (list if type(value) is list else tuple)(for_numpy(item, size) for item in value)
    if isinstance(value, torch.SymInt):
        return size(value)
    return numpy_dtype(value) if isinstance(value, torch.dtype) else value
