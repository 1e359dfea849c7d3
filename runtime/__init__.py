"""What generated code, kernels and rules stand on."""

from .meta import Block, Meta, ShardInfo, computes_in_float32
from .sharding.rule import Each, Rule

__all__ = ["Block", "Each", "Meta", "Rule", "ShardInfo", "computes_in_float32"]
