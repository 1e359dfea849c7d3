"""The values for the part of a forward function that calls its kernel, dense or sharded."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace as Values

from ..model import Argument, Constant, Entry, Kind, Step
from .record import infer_meta_params, views
from .scope import theirs
from .signature import has_rule, is_single
from .text import commas, literal, unpacked


def kernel_call(entry: Entry, kernel: Step, mirror: Argument | None) -> Values:
    inputs = entry.inputs
    attributes = {arg.name: theirs(arg.name) for arg in entry.attributes}
    dense = attributes | {arg.name: _field(arg, "data") for arg in inputs}
    sharded = attributes | {arg.name: f"{arg.name}_in" for arg in inputs}
    shapes = _shape_attributes(entry, kernel)
    sharded |= dict.fromkeys(shapes, "local_shape")
    used = {*(p for p in kernel.params if isinstance(p, str)), *dict(views(entry))}
    key = commas(_key(entry))
    return Values(
        key=key or "()",
        key_items=key,
        dense_arguments=_arguments(kernel, dense),
        dist_arguments=_arguments(kernel, sharded),
        converted=unpacked(theirs(arg.name) for arg in inputs),
        resharded=unpacked(sharded[arg.name] if arg.name in used else "_" for arg in inputs),
        rule_arguments=commas(["plan", *attributes.values()]) if _plans_by_value(entry) else "plan",
        mirror=mirror and theirs(mirror.name),
        local_shape=entry.local_shape,
        passes_local_shape=bool(shapes),
    )


def _shape_attributes(entry: Entry, kernel: Step) -> list[str]:
    """The attributes in whose place the kernel of a shard gets the local shape."""
    if not entry.local_shape:
        return []
    return [arg.name for arg in entry.args if arg.kind is Kind.INTS and arg.name in kernel.params]


def _plans_by_value(entry: Entry) -> bool:
    """A named rule and a formula read the attributes, and an inline rule does not."""
    is_named = entry.spmd_rule is not None and entry.spmd_rule.function is not None
    return (is_named and has_rule(entry)) or (entry.formula is not None and not entry.is_backward)


def _key(entry: Entry) -> list[str]:
    """What a plan is found by: the inputs' specs, and the attributes that metadata reads."""
    read = (*infer_meta_params(entry), *(entry.data_type if entry.support_trans_dtype else ()))
    key = [_field(arg, "spec") for arg in entry.inputs]
    for arg in entry.attributes:
        if arg.name in read:
            is_scalar = arg.kind in (Kind.SCALAR, Kind.SCALARS)
            key.append(f"typed({theirs(arg.name)})" if is_scalar else theirs(arg.name))
    return key


def _arguments(kernel: Step, values: Mapping[str, str]) -> str:
    return commas(literal(p.value) if isinstance(p, Constant) else values[p] for p in kernel.params)


def _field(arg: Argument, field: str) -> str:
    name = theirs(arg.name)
    return f"{name}._{field}" if is_single(arg) else f"{field}({name})"
