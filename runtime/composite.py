"""Support for ops that have a gradient of their own but no kernel, and for what is missing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .autograd.node import Slots
from .op import Op
from .plan import pack
from .sharding.reshard import copy_of
from .spec import each, members
from .state import changed_state


def run_formula(op: Op, *args: Any) -> tuple[Slots, Any]:
    """The slots and the outputs. Nothing is recorded, because the op's own node will be."""
    inputs = args[: len(op.inputs)]
    given = {id(tensor._stamp) for tensor in members(inputs) if tensor is not None}
    with changed_state(records=False):
        result = op.formula(*args)
        outputs = [
            each(lambda out: copy_of(out) if id(out._stamp) in given else out, value)
            for value in ([result] if len(op.outputs) == 1 else result)
        ]

    def specs(values: Sequence[Any]) -> list[Any]:
        return [each(lambda tensor: tensor._spec, value) for value in values]

    return Slots(specs(inputs), list(members(specs(outputs))), False), pack(outputs)


def missing(name: str) -> Callable[..., Any]:
    """Stands for a function that the registry names and no module has."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            f"{name} is missing; write it in a module, and generate again with --bind MODULE"
        )

    return refuse
