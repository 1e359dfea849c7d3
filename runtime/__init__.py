"""What generated code, kernels and rules stand on."""

from .meta import Block, Meta, ShardInfo, computes_in_float32
from .sharding.rule import Each, Rule
from .tensor import Tensor

__all__ = ["Block", "Each", "Meta", "Rule", "ShardInfo", "Tensor", "computes_in_float32"]
