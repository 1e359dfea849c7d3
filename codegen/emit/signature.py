"""An entry's signature in Python, and the statements that check its arguments."""

from __future__ import annotations

from collections.abc import Sequence

from ..model import Argument, Constant, Entry, Kind, Output
from .scope import theirs
from .text import Block, commas, literal, unpacked

_ANNOTATIONS = {
    Kind.TENSOR: "Tensor",
    Kind.TENSORS: "Sequence[Tensor]",
    Kind.BOOL: "bool",
    Kind.INT: "int",
    Kind.FLOAT: "float",
    Kind.STR: "str",
    Kind.SCALAR: "rt.Scalar",
    Kind.BOOLS: "Sequence[bool]",
    Kind.INTS: "rt.Ints",
    Kind.FLOATS: "Sequence[float]",
    Kind.STRS: "Sequence[str]",
    Kind.SCALARS: "Sequence[rt.Scalar]",
    Kind.DTYPE: "rt.DTypeLike",
    Kind.PLACE: "str | None",
}
# Kinds whose usual values need no conversion, and the type of those.
_EXACT = {
    Kind.BOOL: "bool",
    Kind.INT: "int",
    Kind.FLOAT: "float",
    Kind.STR: "str",
    Kind.SCALAR: "float",
}
# Paddle's functions take it to label a static graph's variables.
IGNORED_NAME = f"{theirs('name')}: str | None = None"
_MOST_TESTED = 3  # attributes. With more, one call reads better than a test for each


def has_rule(entry: Entry) -> bool:
    rule = entry.spmd_rule
    return rule is not None and (rule.function is None or rule.function.module is not None)


def mirror_argument(entry: Entry) -> Argument | None:
    """A gradient kernel without a rule is also told the layouts that its forward implies."""
    if not entry.is_backward or has_rule(entry) or not entry.inputs:
        return None
    name = "mirror"
    while any(item.name == name for item in (*entry.args, *entry.outputs)):  # type: ignore[attr-defined]
        name += "_"
    return Argument(name, Kind.STRS, entry.position, Constant(()))


def is_single(item: Argument | Output) -> bool:
    """Whether it is surely one tensor, so that generated code may read its fields."""
    return item.kind is Kind.TENSOR and not item.optional


def annotation(entry: Entry, arg: Argument) -> str:
    is_operand = arg.name in entry.promote and arg.kind is Kind.TENSOR
    return ("rt.Operand" if is_operand else _ANNOTATIONS[arg.kind]) + " | None" * arg.optional


def takes_ignored_name(entry: Entry) -> bool:
    return not entry.is_backward and all(arg.name != "name" for arg in entry.args)


def parameters(entry: Entry, args: Sequence[Argument]) -> str:
    def parameter(index: int, arg: Argument) -> str:
        text = f"{theirs(arg.name)}: {annotation(entry, arg)}"
        if arg.default is not None:
            return f"{text} = {literal(arg.default.value)}"
        may_be_left_out = all(later.optional or later.default for later in args[index:])
        return f"{text} = None" if arg.optional and may_be_left_out else text

    ignored = ["*", IGNORED_NAME] if takes_ignored_name(entry) else []
    return commas([*(parameter(index, arg) for index, arg in enumerate(args)), *ignored])


def returns(outputs: Sequence[Output]) -> str:
    types = [
        ("Tensor" if output.kind is Kind.TENSOR else "list[Tensor]")
        + (" | None" if output.optional else "")
        for output in outputs
    ]
    return types[0] if len(types) == 1 else f"tuple[{commas(types)}]" if types else "None"


def checks(entry: Entry, args: Sequence[Argument]) -> list[Block]:
    """Cheap tests for the usual case, with the conversions behind them."""
    if len(args) - len(entry.inputs) > _MOST_TESTED:
        names = commas(theirs(arg.name) for arg in args)
        return [Block("", [f"{names} = OP.checked({names})"]), *default_dtype(entry)]
    blocks = []
    if inputs := [theirs(arg.name) for arg in entry.inputs]:
        tests = (f"not isinstance({name}, Tensor)" for name in inputs)
        condition = " or ".join(tests) if all(map(is_single, entry.inputs)) else ""
        blocks.append(Block(condition, [f"{unpacked(inputs)} = OP.tensors({commas(inputs)})"]))
    attributes = [arg for arg in args if not arg.kind.is_tensor]
    if exact := [arg for arg in attributes if arg.kind in _EXACT]:
        tests = (f"type({theirs(arg.name)}) is not {_EXACT[arg.kind]}" for arg in exact)
        blocks.append(Block(" or ".join(tests), list(map(_conversion, exact))))
    for arg in attributes:
        if arg.kind not in _EXACT:
            blocks.append(Block(_unless_default(arg), [_conversion(arg)]))
    return blocks + default_dtype(entry)


def _unless_default(arg: Argument) -> str:
    """The condition that lets an empty default pass without a call."""
    name = theirs(arg.name)
    if arg.kind is Kind.DTYPE:
        return f"{name} is not None"
    return f"type({name}) is not tuple or {name}" if arg.default == Constant(()) else ""


def _conversion(arg: Argument) -> str:
    return f'{theirs(arg.name)} = OP.attribute("{arg.name}", {theirs(arg.name)})'


def default_dtype(entry: Entry) -> list[Block]:
    """`data_type: dtype > x`."""
    by_name = {arg.name: arg for arg in entry.args}
    picks = [by_name[name] for name in entry.data_type if isinstance(name, str)]
    if len(picks) != 2 or picks[0].kind is not Kind.DTYPE or not is_single(picks[1]):
        return []
    dtype, tensor = (theirs(arg.name) for arg in picks)
    return [Block(f"{dtype} is None", [f"{dtype} = {tensor}.dtype"])]
