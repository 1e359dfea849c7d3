"""Layers, losses and gradient clipping, with Paddle's names, arguments and defaults."""

from typing import TYPE_CHECKING

from gradsmith._left_out import explain_missing
from gradsmith._names import serve

from . import functional, initializer, loss, utils
from ._attention import MultiHeadAttention
from ._clip import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
from ._layer import Layer
from ._parameter import Parameter

if TYPE_CHECKING:
    from ._cells import *  # noqa: F403
    from ._containers import *  # noqa: F403
    from ._decoding import *  # noqa: F403
    from ._rarer import *  # noqa: F403
    from ._recurrent import *  # noqa: F403
    from ._spatial import *  # noqa: F403
    from ._stateless import *  # noqa: F403
    from ._transformer import *  # noqa: F403
    from ._weighted import *  # noqa: F403
    from .loss import *  # noqa: F403

_HOMES = """_containers _weighted _stateless loss _spatial _rarer _cells _recurrent _transformer
    _decoding"""
__getattr__, _layers = serve(__name__, *(f"nn.{home}" for home in _HOMES.split()))

__all__ = [
    "ClipGradByGlobalNorm",
    "ClipGradByNorm",
    "ClipGradByValue",
    "Layer",
    "MultiHeadAttention",
    "Parameter",
    "functional",
    "initializer",
    "loss",
    "utils",
]
if not TYPE_CHECKING:
    __all__ += _layers()
    __dir__ = __all__.copy

explain_missing(__name__)
