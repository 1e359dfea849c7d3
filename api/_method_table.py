"""Tensor's methods. These come first, then the built-in ops, and last a user's ops.

Importing this loads none of them, and no NumPy.
"""

from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from gradsmith.runtime.base.methods import WHEN_TENSOR_LOADS, add_method

_METHODS = {
    "__array_function__": "_exchange.array_function",
    "__array_wrap__": "_exchange.array_wrap",
    "__contains__": "_methods.contains",
    "__copy__": "_methods.shallow_copy",
    "__deepcopy__": "_methods.deep_copy",
    "__dlpack__": "_exchange.dlpack",
    "__dlpack_device__": "_exchange.dlpack_device",
    "__format__": "runtime.primitives.reading.formatted",
    "__getitem__": "_indexing.getitem",
    "__iter__": "_methods.iterate",
    "__pos__": "_methods.itself",
    "__reduce__": "_methods.reduce",
    "__repr__": "runtime.primitives.reading.describe",
    "__setitem__": "_indexing.setitem",
    "_assign_data": "_methods.assign_data",
    "_assign_grad": "runtime.autograd.given.assign_grad",
    "_copy": "runtime.primitives.reshard.copy_of",
    "backward": "runtime.autograd.engine.backward",
    "clear_grad": "_methods.clear_grad",
    "clear_gradient": "_methods.clear_grad",
    "contiguous": "_methods.contiguous",
    "copy_": "_methods.copy_",
    "cpu": "_methods.itself",
    "detach": "runtime.primitives.aliasing.detach",
    "dim": "_methods.dim",
    "element_size": "_methods.element_size",
    "gradient": "_methods.gradient",
    "local_shards": "runtime.primitives.reading.local_shards",
    "ndimension": "_methods.dim",
    "normal_": "_methods.normal_",
    "numpy": "runtime.primitives.reading.global_value",
    "reshape": "_methods.reshape",
    "retain_grads": "_methods.retain_grads",
    "set_value": "_methods.set_value",
    "to": "_methods.to",
    "uniform_": "_methods.uniform_",
    "zero_": "_methods.zero_",
}
# The top-level functions that are written by hand and serve as methods too.
_FUNCTIONS = """clip clip_ cumsum_ masked_fill masked_fill_ moveaxis norm put_along_axis
    rank repeat_interleave split std swapaxes t var atleast_1d atleast_2d atleast_3d bernoulli_
    cauchy_ clamp clamp_ combinations diff geometric_ index_fill_ is_complex is_floating_point
    is_integer log_normal_ masked_scatter_ nan_to_num_ permute scatter_add scatter_add_
    scatter_reduce swapdims t_ take_along_dim view_as_complex view_as_real"""
_METHODS |= {name: name for name in _FUNCTIONS.split()}
_METHODS |= {name: f"signal.{name}" for name in ("istft", "stft")}
_LINALG = "cholesky_inverse cond corrcoef cov ormqr pca_lowrank svd_lowrank"
_METHODS |= {name: f"linalg.{name}" for name in _LINALG.split()}
_SHORTHANDS = """apply detach_ is_contiguous new_empty new_full new_ones new_zeros repeat
    requires_grad_ split_with_sizes type_as"""
_METHODS |= {name: f"_shorthands.{name}" for name in _SHORTHANDS.split()}
_CASTS = "bfloat16 bool double float half int long"
_METHODS |= {name: f"_shorthands.to_{name}" for name in _CASTS.split()}
_PROPERTIES = {
    "device": "_methods.place",
    "itemsize": "_methods.element_size",
    "T": "_methods.reverse_dims",
    "mT": "_methods.swap_last_dims",
    "place": "_methods.place",
}


def load(path: str) -> Any:
    module, _, name = f"gradsmith.{path}".rpartition(".")
    return getattr(import_module(module), name)


def _property(path: str) -> property:
    return property(load(path))


for _name, _path in (_METHODS | _PROPERTIES).items():
    add_method(_name, partial(_property if _name in _PROPERTIES else load, _path))
WHEN_TENSOR_LOADS.append(lambda: load("_left_out.mark_methods")())

# The generator must run while its output is absent or broken. Any use of an op raises again.
with suppress(ImportError, SyntaxError):
    import gradsmith.generated  # noqa: F401
