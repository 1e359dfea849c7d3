"""The op on inputs that are not contiguous, as views of other tensors are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradsmith.runtime.base.meta import Array

from ._case import Case, Fault, raised
from ._kernels import check_inplace


def _transposed(index: int, array: Array) -> Array:
    return np.array(array, order="F")


def _strided(index: int, array: Array) -> Array:
    """Every other element of rows with a gap between them, so that no reshape is a view."""
    if not array.ndim:
        return np.array(array)
    view = np.ones((*array.shape[:-1], 2 * array.shape[-1] + 1), array.dtype)[..., 1::2]
    view[...] = array
    return view


def _unlike(index: int, array: Array) -> Array:
    return np.array(array, order="C" if index % 2 else "F")


_STORES: dict[str, Callable[[int, Array], Array]] = {
    "are transposed": _transposed,
    "are strided": _strided,
    "differ in memory order": _unlike,
}
_ADVICE = "ravel and reshape may copy such an array, and empty_like keeps its order"


def check_memory_order(case: Case) -> None:
    matrices = sum(array.ndim > 1 for array in case.arrays)
    needed = (matrices > 0, any(array.ndim for array in case.arrays), matrices > 1)
    for (how, store), is_needed in zip(_STORES.items(), needed, strict=True):
        if is_needed:
            _compare(case, replace(case, store=store), how)


def _compare(case: Case, other: Case, how: str) -> None:
    what, entry, sides = "the op", case.subject.entry, ("this call", "a contiguous one")
    try:
        found = case.difference(case.output_names, other.outputs, case.outputs, sides)
        if not found and case.gradients is not None:
            what, entry = "the gradient", case.subject.backward
            got = other.dense_gradients()
            found = case.difference(case.gradient_names, got, case.gradients, sides)
        if not found:
            what, entry = "the in-place form", case.subject.entry
            check_inplace(other)
    except Fault as fault:
        found = fault.details[-1]
    except Exception as error:
        found = raised(error)
    if found:
        message = f"{what} depends on memory order: it is wrong where the inputs {how}"
        raise Fault(message, case.describe(), found, _ADVICE, entry=entry)
    case.subject.compared.append("memory")
