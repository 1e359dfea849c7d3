"""What generated code, kernels and rules stand on."""

from . import dtypes, random
from .blocks import by_elements, in_blocks
from .buffers import LARGE, empty
from .meta import UNKNOWN, Array, Block, Dims, DType, Meta, ShardInfo, computes_in_float32
from .sharding.rule import Each, Fits, Rule, Term
from .shortcuts import SMALL, Shortcut, with_shortcut
from .tensor import Tensor

__all__ = [
    "LARGE",
    "SMALL",
    "UNKNOWN",
    "Array",
    "Block",
    "DType",
    "Dims",
    "Each",
    "Fits",
    "Meta",
    "Rule",
    "ShardInfo",
    "Shortcut",
    "Tensor",
    "Term",
    "by_elements",
    "computes_in_float32",
    "dtypes",
    "empty",
    "in_blocks",
    "random",
    "with_shortcut",
]
