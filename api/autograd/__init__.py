"""Gradients that you write yourself, and control over what backward keeps."""

from gradsmith._left_out import explain_missing
from gradsmith.runtime.autograd.engine import backward_all as backward

from ._hooks import saved_tensors_hooks
from ._jacobian import hessian, jacobian
from ._py_layer import PyLayer, PyLayerContext

Function = PyLayer

__all__ = [
    "Function",
    "PyLayer",
    "PyLayerContext",
    "backward",
    "hessian",
    "jacobian",
    "saved_tensors_hooks",
]

explain_missing(__name__)
