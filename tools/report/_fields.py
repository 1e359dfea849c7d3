"""Check the fields of a frozen dataclass, and make NumPy's numbers plain."""

from __future__ import annotations

from collections.abc import Collection
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np


def checked_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
    return int(value)


def check_counts(owner: object, *names: str) -> None:
    fields = vars(owner)
    for name in names:
        if type(fields[name]) is not int or fields[name] < 1:
            fields[name] = checked_count(_place(owner, name), fields[name])


def check_amounts(owner: object, *names: str) -> None:
    for name in names:
        value = vars(owner)[name]
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError(f"{_place(owner, name)} must be a number, not {value!r}")
        if not 0 < float(value) < inf:
            raise ValueError(f"{_place(owner, name)} must be finite and above 0, not {value}")
        vars(owner)[name] = float(value)


def check_flags(owner: object, *names: str) -> None:
    for name in names:
        if not isinstance(value := vars(owner)[name], (bool, np.bool_)):
            raise TypeError(f"{_place(owner, name)} must be True or False, not {value!r}")
        vars(owner)[name] = bool(value)


def check_choice(owner: object, name: str, choices: Collection[Any]) -> None:
    value = vars(owner)[name]
    found = [choice for choice in choices if choice == value]
    if not found or isinstance(value, bool):
        raise ValueError(f"{_place(owner, name)} must be one of {list(choices)}, not {value!r}")
    vars(owner)[name] = found[0]


def _place(owner: object, name: str) -> str:
    return f"{type(owner).__name__}: {name}"
