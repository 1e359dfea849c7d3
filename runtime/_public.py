"""The public names of the runtime: all that a kernel, an `infer_meta` function or a rule needs."""

import gradsmith.runtime.random as random

from .base import dtypes
from .base.blocks import by_elements, in_blocks
from .base.buffers import LARGE, empty
from .base.meta import UNKNOWN, Array, Block, Dims, DType, Meta, ShardInfo, computes_in_float32
from .core.tensor import Tensor
from .layout.rule import Each, Fits, Rule, Term
from .plan.shortcuts import SMALL, Shortcut, with_shortcut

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
