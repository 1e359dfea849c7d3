"""What a load takes from a checkpoint, and where each thing goes. Making it changes nothing."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, MutableMapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from gradsmith.nn._loading import check_writable
from gradsmith.optimizer._saved import KEY, RATE, Loading
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.core.access import type_of

from . import values
from .source import Source
from .state import Flat, rosters

_KEYS_SHOWN = 8


class Request:
    def __init__(self, source: Source, flat: Flat) -> None:
        self.source, self._flat = source, flat
        self.tensors, self.values = dict(flat.tensors), dict(flat.values)  # by the saved key
        self.optimizers: list[Loading] = []
        self.unfilled: dict[str, tuple[Any, Any]] = {}  # empty containers, with their saved trees
        self.loose: list[str] = []  # the tensors in those
        self._match_optimizers()
        self._match_containers()
        self._check()

    def _match_optimizers(self) -> None:
        index, flat = self.source.index, self._flat
        saved: dict[str, set[str]] = defaultdict(set)
        for key in index.tensors if flat.optimizers else ():
            if found := KEY.search(key):
                saved[key[: found.start()]].add(found[0])
        for prefix, own in rosters(flat).items():
            optimizer = flat.optimizers[prefix]
            plan = Loading(optimizer, saved[prefix], index.optimizers.get(prefix, ()), own)
            self.optimizers.append(plan)
            if RATE not in saved[prefix]:
                self.tensors.pop(prefix + RATE, None)
            # What the caller left out of the state stays out.
            given = {key: self.tensors.pop(prefix + key, None) for key in plan.targets}
            for key, tensor in (given | plan.gained).items():
                if tensor is not None and plan.sources[key] is None:
                    raise ValueError(
                        f"{self.source.path} has no state for the parameter of {prefix + key!r}; "
                        "give the optimizer the parameters that were saved, under the same names"
                    )
                if tensor is not None:
                    self.tensors[f"{prefix}{plan.sources[key]}"] = tensor

    def _match_containers(self) -> None:
        index, flat = self.source.index, self._flat
        trees = {} if index.tree is None else dict(values.walk(index.tree, ""))
        slots = {key: slot.owner[slot.name] for key, slot in flat.values.items()}
        lists = {key: value for key, value in slots.items() if type(value) is list and not value}
        for key, container in (flat.containers | lists).items():
            tree = trees.get(key)
            if f"{key}." in flat.optimizers or isinstance(tree, str):
                continue
            if tree is None:
                if index.tree is None and not container and key not in lists:
                    self._warn_if_saved(key)
            elif isinstance(container, Mapping) != ("dict" in tree):
                continue
            elif not container and isinstance(container, (MutableMapping, list)):
                self.unfilled[key] = container, tree
                self.values.pop(key, None)
                inside = values.walk(tree, f"{key}.")
                self.loose += [at for at, word in inside if word in ("tensor", "array")]
            elif "dict" not in tree and len(container) < (count := len(values.members_of(tree))):
                warnings.warn(
                    f"{key!r} has {count} items in {self.source.path}, but only {len(container)} "
                    "in the state; give an empty list to get them all",
                    stacklevel=2,
                )

    def _warn_if_saved(self, key: str) -> None:
        index = self.source.index
        if any(at.startswith(f"{key}.") for at in (*index.tensors, *index.values)):
            warnings.warn(
                f"{key!r} is empty in the state and stays so, as {self.source.path} does not say "
                "how its contents were nested; put the keys that you want in it",
                stacklevel=2,
            )

    def _check(self) -> None:
        source = self.source
        for key in self.tensors:
            if dtype := source.unsupported_dtype(key):
                raise TypeError(f"{key!r} has the unsupported dtype {dtype} in {source.path}")
        _check_keys(source, "tensor", self.tensors, source.index.tensors)
        _check_keys(source, "plain value", self.values, source.index.values)
        for key, tensor in self.tensors.items():
            _check_target(source, key, tensor)
        for key, slot in self.values.items():
            if not isinstance(slot.owner, (MutableMapping, list)):
                kind = type(slot.owner).__name__
                raise TypeError(f"{key!r} cannot be replaced inside a {kind}; use a dict or a list")
        for plan in self.optimizers:
            plan.warn_of_unused()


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
    check_writable(key, tensor)
