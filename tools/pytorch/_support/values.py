"""For generated torch ops: tensors, dtypes and attributes between PyTorch's forms and ours."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Replicate

from gradsmith.runtime import Array, DType, dtypes

Operand: TypeAlias = Tensor | complex
Ints: TypeAlias = int | Sequence[int] | None
DTypeLike: TypeAlias = torch.dtype | str | None
HALVES = (torch.float16, torch.bfloat16)


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif type(value) in (list, tuple):
        for member in value:
            yield from tensors_in(member)


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)([map_tensors(function, member) for member in value])
    return function(value) if isinstance(value, Tensor) else value


def grouped(structure: Sequence[Any], flat: Sequence[Any]) -> tuple[Any, ...]:
    """Outputs from one list. `structure` has True, None or a list of those for each."""
    rest = iter(flat)
    return tuple(
        [has and next(rest) for has in item] if type(item) is list else item and next(rest)
        for item in structure
    )


def dtype_name(value: Any) -> Any:
    """A torch dtype's name. Any other value stays as it is."""
    if type(value) in (list, tuple):
        return tuple(map(dtype_name, value))
    return str(value).removeprefix("torch.") if isinstance(value, torch.dtype) else value


@cache
def numpy_dtype(dtype: torch.dtype) -> DType:
    return dtypes.as_dtype(dtype_name(dtype))


def as_dtype(value: Any) -> Any:
    """A torch dtype or None, also from a name or a NumPy dtype."""
    if value is None or isinstance(value, torch.dtype):
        return value
    found = getattr(torch, value if isinstance(value, str) else np.dtype(value).name, None)
    if not isinstance(found, torch.dtype):
        raise TypeError(f"{value!r} is not a dtype; use one such as torch.float32")
    return found


def as_ints(value: Any) -> tuple[int, ...]:
    if isinstance(value, (tuple, list, range)):
        return tuple(value)
    return () if value is None else (value,)


def to_array(value: Any) -> Any:
    """The memory of a CPU tensor, or of each in a list."""
    if value is None:
        return None
    if type(value) is list:
        return [to_array(member) for member in value]
    if value.dtype is torch.bfloat16:
        return value.detach().view(torch.int16).numpy().view(numpy_dtype(value.dtype))
    return value.numpy(force=True)


def from_array(array: Array) -> Tensor:
    """A contiguous tensor, as fake kernels promise."""
    array = array if array.flags.carray else array.copy()
    if array.dtype.kind == "V":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def beside(like: Any, new: Any) -> Any:
    """New tensors on the device of `like`, and replicated on its mesh if it has one."""
    others = list(tensors_in(like))
    mesh = next((other.device_mesh for other in others if isinstance(other, DTensor)), None)

    def moved(tensor: Tensor) -> Tensor:
        if isinstance(tensor, DTensor) or not others:
            return tensor
        tensor = tensor.to(others[0].device)
        return (
            tensor if mesh is None else DTensor.from_local(tensor, mesh, [Replicate()] * mesh.ndim)
        )

    return map_tensors(moved, new)


def as_tensors(*values: Any) -> Sequence[Any]:
    """Operands, among which numbers become 0-D tensors. A number counts only by its kind."""
    if not any(isinstance(value, (int, float, complex, torch.SymInt)) for value in values):
        return values
    given = list(tensors_in(values))
    dtype = given[0].dtype if given else torch.bool
    for tensor in given:
        dtype = torch.promote_types(dtype, tensor.dtype)
    for value in values:
        if isinstance(value, complex) and not dtype.is_complex:
            dtype = torch.promote_types(dtype, torch.complex64)
        elif isinstance(value, float) and not (dtype.is_floating_point or dtype.is_complex):
            dtype = torch.float32
        elif isinstance(value, (int, torch.SymInt)) and not isinstance(value, bool):
            dtype = torch.int64 if dtype is torch.bool else dtype

    def tensor_of(number: Any) -> Tensor:
        return beside(given, torch.full((), number, dtype=dtype))

    kept = (Tensor, list, tuple)
    return [v if v is None or isinstance(v, kept) else tensor_of(v) for v in values]


def promoted(*values: Any) -> Sequence[Any]:
    """Operands in their common dtype, which a 0-D tensor has a say in too."""
    operands = as_tensors(*values)
    found = {tensor.dtype for tensor in tensors_in(operands)}
    if len(found) < 2:
        return operands
    common = as_dtype(dtypes.promote(*map(numpy_dtype, found)))
    return map_tensors(lambda tensor: tensor.to(common), operands)


def floating(value: Any) -> Any:
    return map_tensors(lambda x: x if x.is_floating_point() or x.is_complex() else x.float(), value)


def numeric(value: Any) -> Any:
    return value.long() if isinstance(value, Tensor) and value.dtype is torch.bool else value


def detached(value: Any) -> Any:
    return map_tensors(Tensor.detach, value)


def widened(*values: Any) -> Sequence[Any]:
    """Half precision as float32. Autograd rounds each gradient to its input's dtype."""
    return map_tensors(lambda x: x.float() if x.dtype in HALVES else x, values)


class Reversible:
    """Indexes as NumPy does, where a slice may step backwards."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getitem__(self, index: Any) -> Any:
        value = self.value
        if not isinstance(value, Tensor):
            return value[index]
        parts = list(index) if type(index) is tuple else [index]
        counts = [_dims_taken(part) for part in parts]
        if skipping := [at for at, part in enumerate(parts) if part is ...]:
            counts[skipping[0]] = value.ndim - sum(counts)
        for at, part in enumerate(parts):
            if isinstance(part, slice) and (part.step or 1) < 0:
                dim = sum(counts[:at])
                start, stop, step = part.indices(value.shape[dim])
                last = value.shape[dim] - 1
                value, parts[at] = value.flip(dim), slice(last - start, last - stop, -step)
        return value[tuple(parts)]


def _dims_taken(index: Any) -> int:
    if isinstance(index, Tensor) and index.dtype is torch.bool:
        return index.ndim
    return int(index is not None and index is not ...)
