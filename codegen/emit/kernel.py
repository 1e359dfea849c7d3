"""The values for the part of a forward function that calls its kernel, dense or sharded."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from types import SimpleNamespace as Values

from ..model import Argument, Constant, Entry, Kind, Step
from .record import infer_meta_params
from .scope import theirs
from .signature import is_single
from .text import commas, literal, unpacked


def kernel_call(
    entry: Entry, kernel: Step, args: Sequence[Argument], saved: Collection[str]
) -> Values:
    """`saved` names the inputs whose values the grad node keeps."""
    inputs, shapes = entry.inputs, _shape_attributes(entry, kernel)
    names = {arg.name: theirs(arg.name) for arg in args}
    dense = names | {arg.name: _field(arg, "data") for arg in inputs}
    sharded = names | {name: f"rt.local_shape(plan, {names[name]})" for name in shapes}
    kept = [names[arg.name] if arg.name in saved else "_" for arg in inputs]
    return Values(
        key=commas(_key(entry)) or "()",
        dense_arguments=_arguments(kernel, dense),
        dist_arguments=commas(sharded.values()),
        converted=unpacked(names[arg.name] for arg in inputs),
        saved=f"[{commas(kept)}]" if saved else "_",
        reshaped=None if shapes else entry.local_shape,
    )


def _shape_attributes(entry: Entry, kernel: Step) -> list[str]:
    """The attributes in whose place the kernel of a shard gets the local shape."""
    if not entry.local_shape:
        return []
    return [arg.name for arg in entry.args if arg.kind is Kind.INTS and arg.name in kernel.params]


def _key(entry: Entry) -> list[str]:
    """What a plan is found by: the inputs' specs, and the attributes that metadata reads."""
    read = (*infer_meta_params(entry), *(entry.data_type if entry.support_trans_dtype else ()))
    key = [_field(arg, "spec") for arg in entry.inputs]
    for arg in entry.attributes:
        if arg.name in read:
            is_scalar = arg.kind in (Kind.SCALAR, Kind.SCALARS)
            key.append(f"rt.typed({theirs(arg.name)})" if is_scalar else theirs(arg.name))
    return key


def _arguments(kernel: Step, values: Mapping[str, str]) -> str:
    return commas(literal(p.value) if isinstance(p, Constant) else values[p] for p in kernel.params)


def _field(arg: Argument, field: str) -> str:
    name = theirs(arg.name)
    return f"{name}._{field}" if is_single(arg) else f"rt.{field}({name})"
