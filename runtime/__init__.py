"""What generated code, kernels and rules stand on."""

from .blocks import in_blocks
from .buffers import empty
from .meta import Block, Meta, ShardInfo, computes_in_float32
from .sharding.rule import Each, Rule
from .shortcuts import with_shortcut
from .tensor import Tensor

__all__ = [
    "Block",
    "Each",
    "Meta",
    "Rule",
    "ShardInfo",
    "Tensor",
    "computes_in_float32",
    "empty",
    "in_blocks",
    "with_shortcut",
]
