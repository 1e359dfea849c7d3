"""The forms in which Paddle pickles tensors.

A flat state dict holds arrays, and a table of their names. Anywhere else a tensor is a call of
`tuple` on its name and its array.
"""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np

from gradsmith.nn._loading import as_bfloat16, is_named_array

_NAMES = "StructuredToParameterName@@"
_SLICES = "UnpackBigParamInfor@@"  # protocols 2 and 3 cut arrays into slices of a gibibyte


class Reader(pickle.Unpickler):
    # A plain tuple has an opcode of its own, so the call tells Paddle's pairs from a user's.
    calls_tuple = False

    def find_class(self, module: str, name: str) -> Any:
        self.calls_tuple |= name == "tuple" and module in ("builtins", "__builtin__")
        return self.look_up(module, name)

    def look_up(self, module: str, name: str) -> Any:
        return super().find_class(module, name)


def unpacked(loaded: Any, has_pairs: bool) -> Any:
    """What a file holds, with a plain array for each of Paddle's tensors."""
    if isinstance(loaded, dict):
        for key, cut in loaded.pop(_SLICES, {}).items():
            slices = [loaded.pop(name) for name in cut["slices"]]
            loaded[key] = np.concatenate(slices).reshape(cut["OriginShape"])
        for key in loaded.pop(_NAMES, ()):
            if type(loaded.get(key)) is np.ndarray:
                loaded[key] = as_bfloat16(loaded[key])
    return _without_names(loaded, set()) if has_pairs else loaded


def _without_names(value: Any, seen: set[int]) -> Any:
    if is_named_array(value):
        return as_bfloat16(value[1])
    if type(value) is tuple:
        return tuple(_without_names(item, seen) for item in value)
    if isinstance(value, (dict, list)) and id(value) not in seen:
        seen.add(id(value))
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            value[key] = _without_names(value[key], seen)
    return value
