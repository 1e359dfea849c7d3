"""Load a checkpoint in place. Everything is checked, on every rank, before anything is written."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, MutableMapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.base.errors import quiet
from gradsmith.runtime.comm.seeds import set_rng_state
from gradsmith.runtime.core.access import alias_of, data_of, type_of
from gradsmith.runtime.core.tensor import wrap
from gradsmith.runtime.layout.spec import NoData, members
from gradsmith.runtime.primitives.writes import write

from .source import Source
from .state import Flat, check_group, flatten, together

_KEYS_SHOWN = 8


def load_state_dict(
    state_dict: Mapping[Any, Any],
    path: str | os.PathLike[str],
    process_group: None = None,
    coordinator_rank: int = 0,
    *,
    restore_random: bool = True,
) -> None:
    """Fill `state_dict` from a checkpoint's folder or a `.safetensors` file.

    Tensors keep their layouts, and each rank reads just its own slices. Every rank must call it.
    The random numbers go on from where the saving program was, unless `restore_random` is off.
    """
    check_group(process_group, coordinator_rank)
    flat = together(lambda: flatten(state_dict))
    source = together(lambda: _checked(Source(Path(path)), flat))
    together(lambda: _fill(source, flat))
    if restore_random and source.index.random is not None:
        set_rng_state(source.index.random)


def _checked(source: Source, flat: Flat) -> Source:
    for key in flat.tensors:
        if dtype := source.unsupported_dtype(key):
            raise TypeError(f"{key!r} has the unsupported dtype {dtype} in {source.path}")
    _check_keys(source, "tensor", flat.tensors, source.index.tensors)
    _check_keys(source, "plain value", flat.values, source.index.values)
    for key, tensor in flat.tensors.items():
        _check_target(source, key, tensor)
        source.check(key)
    _check_tied(source, flat.tensors)
    for key, slot in flat.values.items():
        if not isinstance(slot.owner, (MutableMapping, list)):
            kind = type(slot.owner).__name__
            raise TypeError(f"{key!r} cannot be replaced inside a {kind}; use a dict or a list")
    return source


def _check_keys(source: Source, kind: str, wanted: Collection[str], held: Collection[str]) -> None:
    missing = [key for key in wanted if key not in held]
    if missing:
        shown = ", ".join(map(repr, missing[:_KEYS_SHOWN]))
        more = f" and {len(missing) - _KEYS_SHOWN} more" if len(missing) > _KEYS_SHOWN else ""
        close = get_close_matches(missing[0], [key for key in held if key not in wanted], 1)
        hint = f" (it has {close[0]!r})" if close else ""
        raise ValueError(
            f"{source.path} has no {kind} for the key {shown}{more}{hint}; "
            "rename such keys in the state, or leave them out"
        )


def _check_target(source: Source, key: str, tensor: Tensor) -> None:
    entry = source.index.tensors[key]
    if entry.shape != type_of(tensor).shape:
        raise ValueError(
            f"{key!r} has shape {list(entry.shape)} in {source.path}, but {list(tensor.shape)} "
            "in the state; build the model with the sizes that were saved"
        )
    kinds = dtypes.category(entry.dtype), dtypes.category(tensor.dtype)
    if kinds[0] != kinds[1] or not (
        dtypes.is_inexact(entry.dtype) or np.can_cast(entry.dtype, tensor.dtype)
    ):
        raise TypeError(
            f"{key!r} is {entry.dtype} in {source.path}, but {tensor.dtype} in the state; "
            "load it in its own dtype, and cast it afterwards"
        )
    data, alias = data_of(tensor), alias_of(tensor)
    arrays = [] if type(data) is NoData else data if type(data) is list else [data]
    is_snapshot = alias is not None and alias.is_snapshot
    if is_snapshot or not all(array.flags.writeable for array in arrays):
        raise ValueError(f"{key!r} is a read-only view; load into its base, or into a clone()")


def _check_tied(source: Source, tensors: Mapping[str, Tensor]) -> None:
    """One tensor under two keys cannot take two values."""
    first_keys: dict[int, str] = {}
    for key, tensor in tensors.items():
        first = first_keys.setdefault(id(tensor), key)
        if first != key:
            one, other = (members([quiet().run(_data, source, k, tensor)]) for k in (first, key))
            pairs = zip(one, other, strict=True)
            if any(type(a) is not NoData and a.tobytes() != b.tobytes() for a, b in pairs):
                raise ValueError(
                    f"{first!r} and {key!r} are one tensor in the state, but differ in "
                    f"{source.path}; untie them, or leave one key out"
                )


def _fill(source: Source, flat: Flat) -> None:
    for key, tensor in flat.tensors.items():
        write(tensor, wrap(quiet().run(_data, source, key, tensor), type_of(tensor)))
    for key, (owner, name) in flat.values.items():
        value = source.index.values[key]
        is_tuple = type(owner[name]) is tuple and type(value) is list
        owner[name] = tuple(value) if is_tuple else value


def _data(source: Source, key: str, tensor: Tensor) -> Any:
    spec, layout = type_of(tensor), type_of(tensor).layout
    if layout is None:
        return source.read(key, spec.whole, spec.dtype)
    shards = []
    for cell in layout.cells:
        block = layout.block(spec.shape, cell)
        is_zero = any(cell[axis] for axis in layout.partial_axes)  # one term holds the whole sum
        shards.append(
            np.zeros(block.shape, spec.dtype) if is_zero else source.read(key, block, spec.dtype)
        )
    return shards or NoData()
