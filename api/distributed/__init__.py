"""Meshes, placements, and tensors that are spread over them."""

from importlib import import_module as _import_module
from typing import Any as _Any

from gradsmith._left_out import missing as _missing
from gradsmith.runtime.comm.events import record_comms
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import Partial, Placement, ReduceType, Replicate, Shard

from ._local import dtensor_from_local, dtensor_to_local, per_rank, shift
from ._meshes import get_mesh, set_mesh
from ._tensors import (
    dtensor_from_fn,
    get_rank,
    get_world_size,
    reshard,
    shard_tensor,
    unshard_dtensor,
)

__all__ = [
    "Partial",
    "Placement",
    "ProcessMesh",
    "ReduceType",
    "Replicate",
    "Shard",
    "dtensor_from_fn",
    "dtensor_from_local",
    "dtensor_to_local",
    "get_mesh",
    "get_rank",
    "get_world_size",
    "per_rank",
    "record_comms",
    "reshard",
    "set_mesh",
    "shard_tensor",
    "shift",
    "unshard_dtensor",
]

# Loaded on first use, because most programs need few of them.
_ELSEWHERE = {
    "check_against_dense": "gradsmith.distributed._dense_check",
    "dry_run": "gradsmith.report",
    "load_state_dict": "gradsmith.distributed._checkpoint",
    "save_state_dict": "gradsmith.distributed._checkpoint",
    "shard_layer": "gradsmith.distributed._layers",
    "visualize": "gradsmith.report",
}
_MORE = {
    "_dataloader": "shard_dataloader",
    "_local_map": "LocalLayer local_map",
    "_optimizers": "ShardingStage1 ShardingStage2 ShardingStage3 shard_optimizer shard_scaler",
    "_parallel.model": "parallelize",
    "_parallel.plans": """ColWiseParallel ContextParallel PrepareContextParallel PrepareLayerInput
        PrepareLayerOutput RowWiseParallel SequenceParallelBegin SequenceParallelDisable
        SequenceParallelEnable SequenceParallelEnd""",
    "_parallel.stages": "SplitPoint",
}
_ELSEWHERE |= {
    name: f"{__name__}.{home}" for home, names in _MORE.items() for name in names.split()
}
__all__ += list(_ELSEWHERE)


def __getattr__(name: str) -> _Any:
    if name in ("auto_parallel", "fleet"):
        return _import_module(f"{__name__}.{name}")
    if name not in _ELSEWHERE:
        raise _missing(__name__, name, __all__.copy)
    return getattr(_import_module(_ELSEWHERE[name]), name)
