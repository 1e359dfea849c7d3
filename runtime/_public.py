"""The public names of the runtime: all that a kernel, an `infer_meta` function or a rule needs."""

import gradsmith.runtime.random as random

from .base import dtypes
from .base.blocks import by_elements, in_blocks
from .base.buffers import LARGE, changes_a_copy, copy, copy_to_change, empty
from .base.meta import (
    UNKNOWN,
    Array,
    Block,
    Dims,
    DType,
    Meta,
    ShardInfo,
    computes_in_float32,
    moves_data,
)
from .core.tensor import Tensor
from .layout.rule import Each, Fits, Product, Rule, Term
from .plan.shortcuts import SMALL, Shortcut, with_shortcut
from .plan.widening import in_float32
from .primitives.cyclic import rotate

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
    "Product",
    "Rule",
    "ShardInfo",
    "Shortcut",
    "Tensor",
    "Term",
    "by_elements",
    "changes_a_copy",
    "computes_in_float32",
    "copy",
    "copy_to_change",
    "dtypes",
    "empty",
    "in_blocks",
    "in_float32",
    "moves_data",
    "random",
    "rotate",
    "with_shortcut",
]
