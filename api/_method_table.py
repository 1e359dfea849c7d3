"""Tensor's methods. These come first, then the built-in ops, and last a user's ops.

Importing this loads none of them, and no NumPy.
"""

from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from gradsmith.runtime.base.methods import add_method


def homes(names_by_module: dict[str, str]) -> dict[str, str]:
    return {name: module for module, names in names_by_module.items() for name in names.split()}


FUNCTIONS_AND_METHODS = homes(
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
    "__repr__": "runtime.primitives.reading.describe",
    "__setitem__": "_indexing.setitem",
    "_assign_grad": "runtime.autograd.given.assign_grad",
    "_copy": "runtime.primitives.reshard.copy_of",
    "backward": "runtime.autograd.engine.backward",
    "clear_grad": "_methods.clear_grad",
    "clear_gradient": "_methods.clear_grad",
    "copy_": "_methods.copy_",
    "cpu": "_methods.itself",
    "detach": "runtime.primitives.aliasing.detach",
    "dim": "_methods.dim",
    "local_shards": "runtime.primitives.reading.local_shards",
    "normal_": "_methods.normal_",
    "numpy": "runtime.primitives.reading.global_value",
    "reshape": "_methods.reshape",
    "retain_grads": "_methods.retain_grads",
    "set_value": "_methods.set_value",
    "uniform_": "_methods.uniform_",
    "zero_": "_methods.zero_",
} | {name: f"{module}.{name}" for name, module in FUNCTIONS_AND_METHODS.items()}
_PROPERTIES = {"T": "_methods.reverse_dims", "mT": "_methods.swap_last_dims"}


def load(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"gradsmith.{module}"), name)


def _property(path: str) -> property:
    return property(load(path))


for _name, _path in (_METHODS | _PROPERTIES).items():
    add_method(_name, partial(_property if _name in _PROPERTIES else load, _path))

# The generator must run while its output is absent or broken. Any use of an op raises again.
with suppress(ImportError, SyntaxError):
    import gradsmith.generated  # noqa: F401
