"""Load a checkpoint in place. Every rank reads and checks its part before any of them writes."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradsmith.nn._loading import may_overflow, too_large
from gradsmith.runtime import Array, Block, DType, Tensor
from gradsmith.runtime.base.errors import quiet
from gradsmith.runtime.comm.backend import communicator
from gradsmith.runtime.comm.seeds import set_rng_state
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.links import links_of, original_of
from gradsmith.runtime.core.tensor import wrap, wrap_array
from gradsmith.runtime.layout.spec import NoData, Spec, spec_of
from gradsmith.runtime.primitives.writes import write

from . import values
from .request import Request
from .source import Source
from .state import Flat, check_group, flatten, together

_ATTEMPTS = 10


class _Read(NamedTuple):
    request: Request
    arrays: dict[str, Array]


def load_state_dict(
    state_dict: Mapping[Any, Any],
    path: str | os.PathLike[str],
    process_group: None = None,
    coordinator_rank: int = 0,
    *,
    restore_random: bool = True,
    offload: bool = False,
) -> None:
    """Fill `state_dict` from a checkpoint's folder or a `.safetensors` file, wholly or not at all.

    Tensors keep their layouts, and each rank reads just its own slices. Every rank must call it.
    The random numbers go on from where the saving program was, unless `restore_random` is off.
    Paddle's `offload` has no effect, as all tensors are on the host.
    """
    check_group(process_group, coordinator_rank)
    flat = together(lambda: flatten(state_dict))
    read = _read_one_save(Path(path), flat)
    together(lambda: _fill(*read))
    random = read.request.source.index.random
    if restore_random and random is not None:
        set_rng_state(random)


def _read_one_save(path: Path, flat: Flat) -> _Read:
    """Another job may save to the folder meanwhile. Then all ranks start again."""
    for _ in range(_ATTEMPTS):
        read = together(partial(_attempt, path, flat))
        saves = communicator().gather_objects(read and read.request.source.identity)
        if read is not None and len(set(saves)) == 1:
            return read
        del read  # so that two attempts are never in memory together
    raise OSError(
        f"{path} was saved to during each of {_ATTEMPTS} attempts to read it, or the ranks see "
        "different checkpoints there; nothing was loaded. Load from a copy of the folder"
    )


def _attempt(path: Path, flat: Flat) -> _Read | None:
    request = Request(source := Source(path), flat)
    entries = source.index.tensors
    specs = {key: spec_of(entries[key].shape, entries[key].dtype) for key in request.loose}
    specs |= {key: type_of(tensor) for key, tensor in request.tensors.items()}
    blocks = {key: block for key, spec in specs.items() if (block := _hosted(spec)) is not None}
    try:
        arrays = source.read(blocks)
    except (OSError, ValueError):
        if source.is_replaced():
            return None
        raise
    for key, array in arrays.items():
        arrays[key] = _cast(key, array, specs[key].dtype)
    _check_tied(request, arrays)
    return _Read(request, arrays)


def _hosted(spec: Spec) -> Block | None:
    """What this process needs. For several shards it takes the whole, to read no piece twice."""
    layout = spec.layout
    if layout is None or len(layout.cells) > 1:
        return spec.whole
    return next((layout.block(spec.shape, cell) for cell in layout.cells), None)


def _cast(key: str, array: Array, dtype: DType) -> Array:
    cast: Array = quiet().run(array.astype, dtype, copy=False)
    if may_overflow(array.dtype, dtype) and (np.isinf(cast) & np.isfinite(array)).any():
        raise too_large(key, dtype)
    return cast


def _check_tied(request: Request, arrays: Mapping[str, Array]) -> None:
    """One tensor under two keys cannot take two values."""
    first_keys: dict[int, str] = {}
    for key, tensor in request.tensors.items():
        first = first_keys.setdefault(id(original_of(tensor)), key)
        if first != key and key in arrays and arrays[first].tobytes() != arrays[key].tobytes():
            raise ValueError(
                f"{first!r} and {key!r} are one tensor in the state, but differ in "
                f"{request.source.path}; untie them, or leave one key out"
            )


def _fill(request: Request, arrays: dict[str, Array]) -> None:
    saved = request.source.index.values

    def leaf(key: str, word: str) -> Any:
        if word == "value":
            return saved[key]
        return arrays[key] if word == "array" else wrap_array(arrays[key])

    for key, (container, tree) in request.unfilled.items():
        add = container.extend if isinstance(container, list) else container.update
        add(values.rebuilt(tree, key, leaf))
    for key, tensor in request.tensors.items():
        write(tensor, _in_shards(arrays.pop(key, None), type_of(tensor)))
        if "_links" in vars(tensor) and (source := links_of(tensor).cast_from) is not None:
            source.set_value(tensor)
    for key, (owner, name) in request.values.items():
        owner[name] = values.like(saved[key], owner[name])
    for plan in request.optimizers:
        plan.finish()


def _in_shards(array: Array | None, spec: Spec) -> Tensor:
    layout = spec.layout
    if array is None or layout is None:
        return wrap(NoData() if array is None else array, spec)
    shards, is_whole = [], len(layout.cells) > 1
    for cell in layout.cells:
        shard = np.asarray(array[layout.block(spec.shape, cell).slices]) if is_whole else array
        is_zero = any(cell[axis] for axis in layout.partial_axes)  # one term holds the whole sum
        shards.append(np.zeros_like(shard) if is_zero else shard)
    return wrap(shards, spec)
