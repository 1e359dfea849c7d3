"""What saving and loading share: flat keys for a nested state, and failing on all ranks alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gradsmith.optimizer._saved import KEY, Entries, OptimizerState, Owner, Roster, roster_of
from gradsmith.runtime import Tensor
from gradsmith.runtime.comm.backend import communicator
from gradsmith.runtime.core.access import data_of, type_of
from gradsmith.runtime.core.links import original_of
from gradsmith.runtime.core.state import current_state
from gradsmith.runtime.core.tensor import wrap_array
from gradsmith.runtime.layout.spec import NoData
from gradsmith.runtime.primitives.aliasing import check_readable

_Result = TypeVar("_Result")
_MAX_DEPTH = 32


class Slot(NamedTuple):
    """Where a plain value of the state lives, so that loading can replace it."""

    owner: Any
    name: Any


class Flat(NamedTuple):
    tensors: dict[str, Tensor]
    values: dict[str, Slot]
    containers: dict[str, Any]  # the dicts and lists that hold those
    optimizers: dict[str, Owner]  # by what the keys of their state start with


def flatten(state: Any) -> Flat:
    """Nested keys are joined with dots. An array counts as a dense tensor over its own memory."""
    if not isinstance(state, Mapping):
        raise TypeError(
            f"the state must be a dict, not a {type(state).__name__}; pass its state_dict()"
        )
    flat = Flat({}, {}, {}, {})
    for key, slot in _leaves(state, (), flat):
        if key in flat.tensors or key in flat.values:
            raise ValueError(f"two entries of the state have the key {key!r}; rename one")
        value = slot.owner[slot.name]
        if isinstance(value, np.ndarray) and value.dtype.isnative:
            value = wrap_array(value)
        if isinstance(value, Tensor):
            flat.tensors[key] = _checked(key, value)
            roster, found = roster_of(value), KEY.search(key)
            if found and isinstance(roster, Roster) and (optimizer := roster.optimizer()):
                flat.optimizers.setdefault(key[: found.start()], optimizer)
        elif _is_plain(value):
            flat.values[key] = slot
        else:
            raise TypeError(
                f"{key!r} is a {type(value).__name__}, which a checkpoint cannot hold; use "
                "tensors, arrays, numbers, strings and None, in dicts and lists"
            )
    return flat


def rosters(flat: Flat) -> dict[str, Entries]:
    """The parameters of each optimizer. One that the state holds too is best known by its key."""
    keys = {id(original_of(flat.tensors[key])): key for key in sorted(flat.tensors, reverse=True)}
    return {
        prefix: [
            {"key": keys.get(id(original_of(param)), ""), **entry}
            for param, entry in zip(owner._parameter_list, owner._roster.entries(), strict=True)
        ]
        for prefix, owner in flat.optimizers.items()
    }


def is_container(value: Any) -> bool:
    return isinstance(value, Mapping) or (isinstance(value, (list, tuple)) and not _is_plain(value))


def _leaves(owner: Any, path: tuple[str, ...], flat: Flat) -> Iterator[tuple[str, Slot]]:
    if isinstance(owner, OptimizerState) and owner.optimizer is not None:
        flat.optimizers["".join(f"{name}." for name in path)] = owner.optimizer
    if len(path) > _MAX_DEPTH:
        raise ValueError(f"the state nests over {_MAX_DEPTH} deep under {path[0]!r}; flatten it")
    for name in owner if isinstance(owner, Mapping) else range(len(owner)):
        if not isinstance(name, (str, int)):
            raise TypeError(f"the keys of a state must be strings or integers, not {name!r}")
        value, inner = owner[name], (*path, str(name))
        if is_container(value):
            flat.containers[".".join(inner)] = value
            yield from _leaves(value, inner, flat)
        else:
            yield ".".join(inner), Slot(owner, name)


def _is_plain(value: Any, depth: int = 0) -> bool:
    if isinstance(value, (list, tuple)):
        return depth < _MAX_DEPTH and all(_is_plain(item, depth + 1) for item in value)
    numbers = (int, float, np.bool_, np.integer, np.floating)
    return value is None or isinstance(value, (str, *numbers))


def _checked(key: str, tensor: Tensor) -> Tensor:
    check_readable(tensor)
    layout = type_of(tensor).layout
    if layout is not None and layout.is_local:
        raise ValueError(
            f"{key!r} is a local tensor, which has no global value; use dtensor_from_local first"
        )
    is_elsewhere = layout is not None and not layout.mesh._hosted
    if current_state().dry or (type(data_of(tensor)) is NoData and not is_elsewhere):
        raise RuntimeError(f"{key!r} has no data; use checkpoints outside a dry run or a trace")
    return tensor


_KINDS = (TypeError, ValueError, FileNotFoundError, OSError, RuntimeError, Exception)


def together(step: Callable[[], _Result]) -> _Result:
    """Run `step` in every process. If it raises in one, it raises in all, and none goes on."""
    try:
        result = step()
    except Exception as error:
        kind = next(i for i, kind in enumerate(_KINDS) if isinstance(error, kind))
        communicator().gather_objects((kind, str(error)))
        raise
    for rank, fault in enumerate(communicator().gather_objects(None)):
        if fault is not None:
            raise _KINDS[fault[0]](f"{fault[1]} (on rank {rank})")
    return result


def check_group(process_group: object, coordinator_rank: int) -> None:
    """Paddle's two arguments. The group is always the whole job."""
    if process_group is not None:
        raise ValueError(
            "every rank of the job takes part in a checkpoint; leave process_group out"
        )
    if coordinator_rank not in range(communicator().world_size):
        raise ValueError(f"coordinator_rank {coordinator_rank!r} is no process of this job; use 0")
