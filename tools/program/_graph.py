"""A program: its inputs, the tensors that it closes over, its ops and its outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from gradsmith.runtime import Tensor
from gradsmith.runtime.base.callers import warn
from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.core.access import node_of, stamp_of, type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.node import Node
from gradsmith.runtime.core.state import current_state, no_grad
from gradsmith.runtime.core.tensor import wrap
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.spec import NoData, Spec
from gradsmith.runtime.primitives.aliasing import check_readable
from gradsmith.runtime.primitives.reshard import copy_of

from ._ir import Operation, Printer, Value, leaves, mapped
from ._replay import Compiler, Draws, Frame, Step, run

_Program = TypeVar("_Program", bound="Graph")


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """All of a `Program` but its JSON."""

    inputs: tuple[Value, ...]
    _ops: tuple[Operation, ...]
    outputs: Any  # Values, nested as the function nested its tensors
    _captures: Mapping[Value, Tensor]
    _constants: Mapping[Value, Array | None]  # None in a dry run
    _gradients: Mapping[Value, Value]  # of captured tensors
    has_grad: bool
    _frozen: frozenset[Value] = frozenset()  # inputs and captures traced with stop_gradient set

    @property
    def ops(self) -> list[Operation]:
        return list(self._ops)

    @property
    def captures(self) -> list[Tensor]:
        """The tensors that the function closed over, in the order of their first use."""
        return list(self._captures.values())

    @property
    def ranks(self) -> list[int]:
        """The ranks of all its meshes, or just 0 if it has none."""
        return sorted({rank for mesh in self._meshes for rank in mesh.process_ids}) or [0]

    def __call__(self, *inputs: Tensor) -> Any:
        self._check(inputs)
        blank, slot, steps = self._compiled
        frame = self._frame(blank, inputs)
        frame[slot] = Draws(self._key_count), 0
        with no_grad():
            run(steps, frame)
        return self._finish(lambda value: frame[value.id], inputs)

    def __str__(self) -> str:
        return self._text("program")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self._ops)} ops>"

    def _text(self, title: str) -> str:
        printer = Printer()
        head = f"{title}({', '.join(map(printer.definition, self.inputs))}):"
        lines = [f"{printer.definition(value)} = captured" for value in self._captures]
        for value, array in self._constants.items():
            shown = "..." if array is None or array.ndim else str(array)
            lines.append(f"{printer.definition(value)} = {shown}")
        lines += map(printer.operation, self.ops)
        lines += (f"%{value.id}.grad += %{grad.id}" for value, grad in self._gradients.items())
        lines.append(f"return {printer.use(self.outputs)}")
        meshes = [f"{name} = {mesh}" for mesh, name in printer.meshes.items()]
        return "\n".join([*meshes, head, *(f"  {line}" for line in lines)])

    @cached_property
    def _size(self) -> int:
        given = [value.id for value in (*self.inputs, *self._captures, *self._constants)]
        return 1 + max([-1, *given, *(id for op in self._ops for id in op._defines)])

    @cached_property
    def _meshes(self) -> set[ProcessMesh]:
        layouts = (value._type.layout for value in (*self.inputs, *self._captures))
        given = {layout.mesh for layout in layouts if layout is not None}
        return given.union(*(op._meshes for op in self._ops))

    @cached_property
    def _written(self) -> set[Value]:
        return {op.operands[0] for op in self._ops if op.name == "write"}

    @cached_property
    def _results(self) -> list[Value]:
        return [*leaves(self.outputs), *self._gradients.values()]

    @cached_property
    def _keys(self) -> dict[int, int]:
        """By the id of each random op, which of a call's keys it takes."""
        fresh = (op for op in self._ops if op._draws and op._repeats is None)
        index = {op._defines[0]: at for at, op in enumerate(fresh)}
        drawing = (op for op in self._ops if op._draws)
        return {id(o): index[o._defines[0] if o._repeats is None else o._repeats] for o in drawing}

    @cached_property
    def _key_count(self) -> int:
        return len(set(self._keys.values()))

    @cached_property
    def _compiled(self) -> tuple[Frame, int, list[Step]]:
        compiler = Compiler(self._size, self._keys)
        steps = compiler.steps(self._ops, {value.id for value in self._results})
        return compiler.blank, compiler.draws_slot, steps

    def _check(self, inputs: Sequence[Any], where: str = "") -> None:
        if len(inputs) != len(self.inputs):
            raise TypeError(
                f"{where}the program takes {len(self.inputs)} inputs, not {len(inputs)}"
            )
        for index, (value, tensor) in enumerate(zip(self.inputs, inputs, strict=True)):
            check_fits(f"{where}input {index}", tensor, value._type)
        for index, (value, tensor) in enumerate(self._captures.items()):
            if type_of(tensor) is not value._type:
                check_fits(f"captured tensor {index}", tensor, value._type)
        if self._frozen and current_state().records:
            self._check_flags(inputs, where)
        if self._written:
            given = {**dict(zip(self.inputs, inputs, strict=True)), **self._captures}
            stamps = Counter(id(stamp_of(tensor)) for tensor in given.values())
            for value in self._written & given.keys():
                if stamps[id(stamp_of(given[value]))] > 1:
                    raise ValueError(
                        f"{where}the program writes {value} in place, and another of its inputs "
                        "or captured tensors shares that memory; clone() one of them"
                    )

    def _check_flags(self, inputs: Sequence[Tensor], where: str) -> None:
        cause = "wants a gradient, but had stop_gradient set when the program was traced"
        for index, (value, tensor) in enumerate(self._captures.items()):
            if value in self._frozen and not tensor.stop_gradient:
                raise RuntimeError(f"{where}captured tensor {index} {cause}; trace again")
        for index, (value, tensor) in enumerate(zip(self.inputs, inputs, strict=True)):
            if value in self._frozen and not tensor.stop_gradient:
                warn(f"input {index} {cause}, so it gets None; trace again, or detach() it")

    def _frame(self, blank: Frame, inputs: Sequence[Tensor]) -> Frame:
        frame = blank.copy()
        for value, tensor in (*zip(self.inputs, inputs, strict=True), *self._given.items()):
            frame[value.id] = tensor
        return frame

    @cached_property
    def _given(self) -> dict[Value, Tensor]:
        constants = {value: _constant(value._type, a) for value, a in self._constants.items()}
        return {**self._captures, **constants}

    def _finish(
        self,
        found: Callable[[Value], Tensor],
        inputs: Sequence[Tensor],
        done: Collection[Value] = (),
    ) -> Any:
        """Give the outputs. In grad mode, add the gradients that are not `done` into `.grad`."""
        for value, grad in self._gradients.items() if current_state().records else ():
            if value not in done and not self._captures[value].stop_gradient:
                self._captures[value].backward(found(grad))
        sources = [
            node_of(t) for t in (*inputs, *self._captures.values()) if node_of(t) is not None
        ]
        seems_recorded = sources and current_state().records and not self.has_grad
        taken = {id(stamp_of(tensor)) for tensor in (*inputs, *self._given.values())}

        def output(value: Value) -> Tensor:
            tensor = found(value)
            if id(stamp_of(tensor)) in taken:
                with no_grad():
                    tensor = copy_of(tensor)
            taken.add(id(stamp_of(tensor)))
            if seems_recorded:
                _NoGradient().attach(tensor, sources)
            return tensor

        return mapped(output, self.outputs)


class _NoGradient(Node):
    """Keeps a backward pass from taking a program's output for a constant."""

    __slots__ = ()
    name = "program"

    def on_tensors(self, grad: Any, wanted: object) -> Sequence[Any]:
        raise RuntimeError(
            "a gradient has reached the output of a program that was traced without one; "
            "trace with grad=True, or detach() the output"
        )


def _constant(spec: Spec, array: Array | None) -> Tensor:
    """A constant is dense or replicated."""
    if array is None or (spec.layout is not None and not spec.layout.cells):
        return wrap(NoData(), spec)
    return wrap(array if spec.layout is None else [array], spec)


def check_fits(what: str, tensor: Any, spec: Spec) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{what} must be a Tensor, not {show(tensor)}")
    if type_of(tensor) is not spec:
        raise ValueError(
            f"{what} is {_described(type_of(tensor))}, but the program was traced for "
            f"{_described(spec)}; convert the tensor, or trace again"
        )
    check_readable(tensor)


def _described(spec: Spec) -> str:
    return f"{spec} on {spec.layout.mesh}" if spec.layout else f"a dense {spec}"


def checked_program(function: str, program: _Program) -> _Program:
    if not isinstance(program, Graph):
        raise TypeError(f"{function} takes a Program that trace gave, not {show(program)}")
    return program
