"""The built-in ops' functions. A family's kernels, infer_meta, rules and helpers share a file.

Every public function that a family's file defines is a built-in, and no two have one name. The name
tells its purpose: `*_infer_meta`, `*_rule` or `*_infer_spmd`, `*_reference`, `*_impl`. Any other is
a kernel, unless it has one of the marks below. Modules with an underscore hold no built-ins.
"""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def helper(function: _Function) -> _Function:
    """Mark a function of shapes and attributes that formulas may call."""
    vars(function)["purpose"] = "HELPER"
    return function


def composite(function: _Function) -> _Function:
    """Mark a function over tensors that an entry names under `composite`.

    It reaches ops through the tensors' methods, so it is recorded and sharded like any code.
    """
    vars(function)["purpose"] = "COMPOSITE"
    return function
