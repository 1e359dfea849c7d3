"""The names at the top of the package. Importing this gives Tensor all its methods.

A name that is not listed here is the op itself. Everything loads on first use.
"""

from importlib import import_module
from typing import Any

import gradsmith._logger  # noqa: F401 (watches the level of the "gradsmith" logger)
import gradsmith.generated as generated
from gradsmith.runtime.dtypes import as_dtype
from gradsmith.runtime.tensor import Tensor


def _homes(names_by_module: dict[str, str]) -> dict[str, str]:
    return {name: module for module, names in names_by_module.items() for name in names.split()}


_FUNCTIONS_AND_METHODS = _homes(
    {
        "_functions.arithmetic": """argmax argmin argsort bincount clip clip_ count_nonzero cummax
            cummin cumprod cumsum log_softmax logcumsumexp logsumexp mm mod norm outer pow prod
            logit logit_ softmax sort std topk var""",
        "_functions.creation": "full_like multinomial",
        "_functions.shaping": """broadcast_to chunk flatten flatten_ index_add index_add_
            masked_fill masked_fill_ moveaxis nonzero put_along_axis repeat_interleave slice split
            gather swapaxes t tril tril_ triu triu_ where""",
    }
)
_HOMES = _FUNCTIONS_AND_METHODS | _homes(
    {
        "_functions.arithmetic": "add_n einsum",
        "_functions.creation": """arange assign empty empty_like eye full get_default_dtype
            get_device is_tensor linspace normal ones rand randint randn randperm
            set_default_dtype set_device uniform zeros""",
        "_functions.files": "load save",
        "_functions.shaping": "clone meshgrid",
        "_methods": "from_dlpack",
        "debug": "check_nan_inf profile",
        "nn._parameter": "ParamAttr create_parameter",
        "runtime.autograd.engine": "grad",
        "runtime.random": "get_rng_state seed set_rng_state",
        "runtime.state": "enable_grad is_grad_enabled no_grad set_grad_enabled",
        "runtime.tensor": "Tensor to_tensor",
    }
)
_DTYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
_METHODS = {
    "__contains__": "_methods.contains",
    "__copy__": "_methods.shallow_copy",
    "__deepcopy__": "_methods.deep_copy",
    "__dlpack__": "_methods.dlpack",
    "__dlpack_device__": "_methods.dlpack_device",
    "__getitem__": "_indexing.getitem",
    "__iter__": "_methods.iterate",
    "__pos__": "_methods.itself",
    "__reduce__": "_methods.reduce",
    "__setitem__": "_indexing.setitem",
    "clear_grad": "_methods.clear_grad",
    "clear_gradient": "_methods.clear_grad",
    "copy_": "_methods.copy_",
    "cpu": "_methods.itself",
    "dim": "_methods.dim",
    "normal_": "_methods.normal_",
    "reshape": "_methods.reshape",
    "retain_grads": "_methods.retain_grads",
    "set_value": "_methods.set_value",
    "uniform_": "_methods.uniform_",
    "zero_": "_methods.zero_",
} | {name: f"{module}.{name}" for name, module in _FUNCTIONS_AND_METHODS.items()}
_PROPERTIES = {"T": "_methods.reverse_dims", "mT": "_methods.swap_last_dims"}


def _load(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"gradsmith.{module}"), name)


def find(name: str) -> Any:
    if name == "__all__":
        return sorted({*_HOMES, *_DTYPES, *generated.__all__})
    if name in _HOMES:
        return _load(f"{_HOMES[name]}.{name}")
    if name in _DTYPES:
        return as_dtype(name)
    if name in generated.__all__:
        return getattr(generated, name)
    raise AttributeError(f"module 'gradsmith' has no attribute {name!r}")


class _OnFirstUse:
    """Loads a method or a property when it is first looked up, and then steps aside."""

    def __init__(self, name: str, path: str) -> None:
        self.name, self.path = name, path

    def __get__(self, tensor: Tensor | None, owner: type | None = None) -> Any:
        function = _load(self.path)
        member = property(function) if self.name in _PROPERTIES else function
        setattr(Tensor, self.name, member)
        return member.__get__(tensor, owner)


for _name, _path in (_METHODS | _PROPERTIES).items():
    setattr(Tensor, _name, _OnFirstUse(_name, _path))
