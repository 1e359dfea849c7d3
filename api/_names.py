"""The names at the top of the package. Importing this gives Tensor all its methods."""

from importlib import import_module
from typing import Any

import gradsmith.generated as generated
from gradsmith.runtime.autograd.engine import grad
from gradsmith.runtime.random import seed
from gradsmith.runtime.state import enable_grad, is_grad_enabled, no_grad
from gradsmith.runtime.tensor import Tensor, to_tensor

_OWN = {
    value.__name__: value
    for value in (Tensor, enable_grad, grad, is_grad_enabled, no_grad, seed, to_tensor)
}

_ELSEWHERE = {"check_nan_inf": "debug", "profile": "debug"}


def find(name: str) -> Any:
    if name == "__all__":
        return sorted({*_OWN, *_ELSEWHERE, *generated.__all__})
    if name in _OWN:
        return _OWN[name]
    if name in _ELSEWHERE:
        return getattr(import_module(f"gradsmith.{_ELSEWHERE[name]}"), name)
    if name in generated.__all__:
        return getattr(generated, name)
    raise AttributeError(f"module 'gradsmith' has no attribute {name!r}")
