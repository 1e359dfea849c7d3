"""The names at the top of the package.

A name that is not listed here is the op itself. Everything loads on first use.
"""

from typing import Any

import gradsmith.generated as generated
from gradsmith._method_table import FUNCTIONS_AND_METHODS, homes, load
from gradsmith.runtime.base.dtypes import as_dtype

_HOMES = FUNCTIONS_AND_METHODS | homes(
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
        "runtime.comm.seeds": "get_rng_state seed set_rng_state",
        "runtime.core.state": "enable_grad is_grad_enabled no_grad set_grad_enabled",
        "runtime.core.tensor": "Tensor to_tensor",
    }
)
_DTYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)


def find(name: str) -> Any:
    if name == "__all__":
        return sorted({*_HOMES, *_DTYPES, *generated.__all__})
    if name in _HOMES:
        return load(f"{_HOMES[name]}.{name}")
    if name in _DTYPES:
        return as_dtype(name)
    if name in generated.__all__:
        return getattr(generated, name)
    raise AttributeError(f"module 'gradsmith' has no attribute {name!r}")
