"""Shard what an optimizer holds."""

from __future__ import annotations

from copy import copy
from typing import TypeVar

from gradsmith.amp import GradScaler
from gradsmith.optimizer import Optimizer
from gradsmith.optimizer._sharding import (
    ShardFn,
    Sharding,
    ShardingStage1,
    ShardingStage2,
    ShardingStage3,
)
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.modes import about_to_change

from ._meshes import get_mesh

__all__ = ["ShardingStage1", "ShardingStage2", "ShardingStage3", "shard_optimizer", "shard_scaler"]

_Optimizer = TypeVar("_Optimizer", bound=Optimizer)


def shard_optimizer(
    optimizer: _Optimizer,
    shard_fn: ShardFn | None = None,
    gradient_accumulation_steps: int = 1,
) -> _Optimizer:
    """Change the optimizer and return it. `shard_fn` is a stage, or `fn(name, param, state)`.

    Gradients that are not sharded stay pending sums over any number of backward passes, and `step`
    reduces them once. So `gradient_accumulation_steps` need not be told.
    """
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"shard_optimizer takes an Optimizer, not {show(optimizer)}")
    if isinstance(shard_fn, type) or not (shard_fn is None or callable(shard_fn)):
        raise TypeError(f"shard_fn must be like ShardingStage1('dp', mesh), not {shard_fn!r}")
    sharding = Sharding(shard_fn)
    if isinstance(shard_fn, ShardingStage1):
        sharding = stage = copy(shard_fn)
        stage._mesh = stage._mesh or get_mesh()
    for param in optimizer._parameter_list:
        sharding.prepare(param)
    about_to_change(optimizer)
    optimizer._sharding = sharding
    optimizer._specs.clear()
    for position in list(optimizer._states):
        optimizer._state(optimizer._parameter_list[position])
    return optimizer


def shard_scaler(scaler: GradScaler) -> GradScaler:
    """The scaler itself: any looks at the gradients of all meshes, so all ranks skip alike."""
    if not isinstance(scaler, GradScaler):
        raise TypeError(f"shard_scaler takes a GradScaler, not {show(scaler)}")
    return scaler
