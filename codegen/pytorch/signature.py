"""An entry's signature as a PyTorch schema, and in Python."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence

from ..emit.scope import theirs
from ..emit.text import commas, literal
from ..model import Argument, Entry, Kind, Output

# The type in a schema, and the annotation.
_TYPES = {
    Kind.TENSOR: ("Tensor", "Tensor"),
    Kind.TENSORS: ("Tensor[]", "Sequence[Tensor]"),
    Kind.BOOL: ("bool", "bool"),
    Kind.INT: ("SymInt", "int"),
    Kind.FLOAT: ("float", "float"),
    Kind.STR: ("str", "str"),
    Kind.SCALAR: ("Scalar", "complex"),
    Kind.BOOLS: ("bool[]", "Sequence[bool]"),
    Kind.INTS: ("SymInt[]", "Sequence[int]"),
    Kind.FLOATS: ("float[]", "Sequence[float]"),
    Kind.STRS: ("str[]", "Sequence[str]"),
    Kind.SCALARS: ("Scalar[]", "Sequence[complex]"),
    Kind.DTYPE: ("ScalarType?", "torch.dtype | None"),
    Kind.PLACE: ("Device?", "torch.device | str | None"),
}
_LENIENT = {Kind.INTS: "rt.Ints", Kind.DTYPE: "rt.DTypeLike"}
_CONVERSIONS = {Kind.INTS: "rt.as_ints", Kind.DTYPE: "rt.as_dtype"}


def _schema_default(arg: Argument) -> str | None:
    """None where it has no default, or one that a schema cannot spell."""
    if arg.default is None:
        return "None" if arg.optional else None
    value = arg.default.value
    if arg.kind is Kind.PLACE or (arg.kind is Kind.DTYPE and value is None):
        return "None"
    if arg.kind is Kind.STR and re.fullmatch(r"[\w .,>-]*", value, re.ASCII):
        return f"'{value}'"
    if arg.kind in (Kind.INTS, Kind.FLOATS, Kind.BOOLS):
        return str(list(value)) if all(map(math.isfinite, value)) else None
    return repr(value) if isinstance(value, (int, float)) and math.isfinite(value) else None


def _defaults(args: Sequence[Argument]) -> dict[str, str]:
    """Those of the last arguments, as far back as each has one."""
    found = {}
    for arg in reversed(args):
        if (text := _schema_default(arg)) is None:
            break
        found[arg.name] = text
    return found


def schema(
    args: Sequence[Argument], outputs: Sequence[Output], writes: Collection[str] = ()
) -> str:
    defaults = _defaults(args)

    def declared(index: int, arg: Argument) -> str:
        kind = _TYPES[arg.kind][0] + "?" * arg.optional
        kind = kind.replace("Tensor", f"Tensor(a{index}!)") if arg.name in writes else kind
        return f"{kind} {arg.name}" + (f"={defaults[arg.name]}" if arg.name in defaults else "")

    types = commas(_TYPES[output.kind][0] for output in outputs)
    returned = types if len(outputs) == 1 else f"({types})"
    return literal(f"({commas(declared(*pair) for pair in enumerate(args))}) -> {returned}")


def parameters(args: Sequence[Argument]) -> str:
    """With the defaults of the schema, which the dispatcher leaves out of its calls."""
    defaults = _defaults(args)

    def parameter(arg: Argument) -> str:
        text = f"{theirs(arg.name)}: {_TYPES[arg.kind][1]}" + " | None" * arg.optional
        if arg.name not in defaults:
            return text
        has_value = arg.default and arg.kind is not Kind.PLACE
        return f"{text} = {literal(arg.default.value) if arg.default and has_value else None}"

    return commas(map(parameter, args))


def public_parameters(entry: Entry, args: Sequence[Argument]) -> str:
    """For a function that converts its arguments."""

    def parameter(index: int, arg: Argument) -> str:
        is_operand = arg.name in entry.promote and arg.kind is Kind.TENSOR
        kind = "rt.Operand" if is_operand else _LENIENT.get(arg.kind, _TYPES[arg.kind][1])
        text = f"{theirs(arg.name)}: {kind}" + " | None" * arg.optional
        if arg.default is not None:
            return f"{text} = {literal(arg.default.value)}"
        may_be_left_out = all(later.optional or later.default for later in args[index:])
        return f"{text} = None" if may_be_left_out else text

    return commas(parameter(*pair) for pair in enumerate(args))


def needs_function(entry: Entry) -> bool:
    """Whether callers may pass, or leave out, what the schema does not let them."""
    spelled = _defaults(entry.args)
    return bool(entry.promote) or any(
        arg.kind in _CONVERSIONS or (arg.default and arg.name not in spelled) for arg in entry.args
    )


def conversions(entry: Entry) -> list[str]:
    """Statements that turn what a caller may pass into what the schema takes."""
    lines = [
        f"{theirs(arg.name)} = {_CONVERSIONS[arg.kind]}({theirs(arg.name)})"
        for arg in entry.args
        if arg.kind in _CONVERSIONS
    ]
    return [*assigning("rt.as_tensors", entry.promote), *lines]


def dtype_conversions(entry: Entry) -> list[str]:
    """Statements that do what `promote` and `floating` say, where no kernel's plan does."""
    promoted = [name for name in entry.promote if name not in entry.skip_transform]
    floating = (f"{theirs(name)} = rt.floating({theirs(name)})" for name in entry.floating)
    return [*assigning("rt.promoted", promoted), *floating]


def assigning(function: str, names: Sequence[str]) -> list[str]:
    listed = commas(map(theirs, names))
    return (
        [f"{f'[{listed}]' if len(names) == 1 else listed} = {function}({listed})"] if names else []
    )


def returns(outputs: Sequence[Output]) -> str:
    types = [
        ("Tensor" if output.kind is Kind.TENSOR else "list[Tensor]") + " | None" * output.optional
        for output in outputs
    ]
    return types[0] if len(types) == 1 else f"tuple[{commas(types)}]" if types else "None"
