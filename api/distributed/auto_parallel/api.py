"""Paddle has its local tensors only here, so its scripts import these names from here."""

from gradsmith._left_out import explain_missing

from .._dataloader import shard_dataloader
from .._layers import shard_layer
from .._local import dtensor_from_local, dtensor_to_local
from .._optimizers import (
    ShardingStage1,
    ShardingStage2,
    ShardingStage3,
    shard_optimizer,
    shard_scaler,
)
from .._tensors import dtensor_from_fn, reshard, shard_tensor, unshard_dtensor

__all__ = [
    "ShardingStage1",
    "ShardingStage2",
    "ShardingStage3",
    "dtensor_from_fn",
    "dtensor_from_local",
    "dtensor_to_local",
    "reshard",
    "shard_dataloader",
    "shard_layer",
    "shard_optimizer",
    "shard_scaler",
    "shard_tensor",
    "unshard_dtensor",
]

explain_missing(__name__)
