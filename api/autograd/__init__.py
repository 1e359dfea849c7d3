"""Gradients that you write yourself, and control over what backward keeps."""

from gradsmith.runtime.autograd.engine import backward_all as backward

from ._hooks import saved_tensors_hooks
from ._py_layer import PyLayer, PyLayerContext

Function = PyLayer

__all__ = ["Function", "PyLayer", "PyLayerContext", "backward", "saved_tensors_hooks"]
