"""The values for the template of a grad node."""

from __future__ import annotations

from itertools import groupby
from types import SimpleNamespace as Values

from ..model import Formula, Kind, Registry
from .formula import Writer, canonical, op_reference
from .needs import Needs
from .record import views
from .scope import Scope, theirs
from .text import Block, commas, literal, tuple_of, unpacked


class NodeWriter:
    def __init__(self, needs: Needs, registry: Registry, scope: Scope) -> None:
        self.needs, self.registry, self.scope = needs, registry, scope
        self.forward, self.entry = needs.forward, needs.entry
        self.arguments = [theirs(arg.name) for arg in self.entry.args]
        self.hides_outputs = any(output.intermediate for output in self.entry.outputs)

    def values(self) -> Values:
        needs, name = self.needs, self.entry.name
        saved, incoming = list(map(theirs, needs.saved)), list(map(theirs, needs.incoming))
        by_input = {index: theirs(result) for result, index in needs.results.items()}
        results = [by_input.get(index, "None") for index in range(len(self.forward.inputs))]
        array_body, body, choice = self._array_body(), self._tensor_body(), self._choice()
        defaults = self._defaults()
        return Values(
            name=name,
            class_name="".join(part[:1].upper() + part[1:] for part in name.split("_")),
            flags=self._flags(bool(array_body)),
            is_joint=needs.is_joint,
            incoming=commas(incoming),
            incoming_targets=unpacked(incoming),
            incoming_arguments=self._incoming_arguments(),
            saved=unpacked(saved),
            saved_names=commas(saved),
            attributes=unpacked(map(theirs, needs.attributes)),
            array_body=[defaults, *array_body] if array_body else [],
            body=[defaults, *body],
            choice=choice,
            kernel_body=[defaults, *self._kernel_blocks()] if choice else [],
            sets_dist_attr=not self._invokes_op(),
            results=commas(results),
            result_tuple=self._result_tuple(results),
        )

    def _flags(self, has_array_body: bool) -> list[str]:
        formula = self.entry.formula
        flags = {
            "has_array_body": has_array_body,
            "has_formula": formula and not formula.is_invoke,
            "is_view": views(self.forward) and not self.needs.is_joint,
            "saves_values": any(self.needs.saved.values()),
        }
        return [flag for flag, is_set in flags.items() if is_set]

    def _incoming_arguments(self) -> str:
        optional = {arg.name for arg in self.entry.args if arg.optional}
        may_lack = [index for index, name in enumerate(self.needs.incoming) if name in optional]
        return f"grads, optional={literal(may_lack)}" if may_lack else "grads"

    def _result_tuple(self, results: list[str]) -> str:
        if self.needs.has_lists:
            return f"self.flat({commas(results)})"
        return commas(results) if len(results) > 1 else tuple_of(results)

    def _invokes_op(self) -> bool:
        formula = self.entry.formula
        if formula is None or not formula.is_invoke:
            return False
        return not any(callee.function for callee in formula.callees.values())

    def _defaults(self) -> Block:
        """The attributes that the backward entry has and the forward lacks."""
        own = self.needs.read.difference(self.needs.attributes)
        lines = [
            f"{theirs(arg.name)} = {canonical(arg.kind, arg.default and arg.default.value)}"
            for arg in self.entry.attributes
            if arg.name in own
        ]
        return Block("", lines)

    def _array_body(self) -> list[Block]:
        """Empty where the node cannot work on bare arrays."""
        needs, formula = self.needs, self.entry.formula
        returns_list = any(output.kind is Kind.TENSORS for output in self.forward.outputs)
        if needs.is_joint or needs.has_lists or returns_list:
            return []
        if needs.uses_kernel:
            if self.hides_outputs:
                return []
            writer, is_builtin = self._writer(on_arrays=True), needs.gradient.is_builtin
            return [self._assigning(writer.array_call(self.entry, is_builtin, self.arguments))]
        if formula is None or (formula.is_invoke and not self._invokes_op()):
            return []
        return self._formula_blocks(formula, on_arrays=True)

    def _tensor_body(self) -> list[Block]:
        entry = self.entry
        if entry.formula is not None:
            return self._formula_blocks(entry.formula, on_arrays=False)
        if self.needs.uses_composite and entry.composite is not None:
            function = self.scope.function(entry.composite)
            return [self._assigning(f"{function}({commas(self.arguments)})")]
        return self._kernel_blocks()

    def _choice(self) -> str:
        """For an entry with a kernel and another body, the condition for running the other."""
        if not self.needs.uses_kernel:
            return ""
        if self.entry.formula is not None:
            return "self.needs_formula()"
        return "current_state().records" if self.needs.uses_composite else ""

    def _kernel_blocks(self) -> list[Block]:
        needs, entry = self.needs, self.entry
        opening, arguments = [], self.arguments
        if not (entry.formula or needs.uses_composite or entry.gradient or entry.missing_backward):
            opening.append("self.refuse_create_graph()")
        if needs.mirror:
            opening.append(f"mirror = {needs.mirror}")
            arguments = [*arguments, "mirror"]
        function = op_reference(entry.name, needs.gradient.is_builtin)
        if self.hides_outputs:
            package = function.partition(".")[0]
            function = f"{package}._package.op({entry.name!r}).function"
        return [Block("", opening), self._assigning(f"{function}({commas(arguments)})")]

    def _assigning(self, call: str) -> Block:
        names = (output.name for output in self.entry.outputs)
        targets = commas(theirs(name) if name in self.needs.results else "_" for name in names)
        return Block("", [f"{targets} = {call}"])

    def _writer(self, on_arrays: bool) -> Writer:
        needs = self.needs
        int_lists = {name for name in needs.attributes if needs.source(name).kind is Kind.INTS}
        return Writer(self.registry, self.scope, int_lists, on_arrays)

    def _formula_blocks(self, formula: Formula, on_arrays: bool) -> list[Block]:
        """The assignments, each under the condition that a gradient that needs it is wanted."""
        needs, writer = self.needs, self._writer(on_arrays)
        blocks, tested, always_assigned = [], set[str](), set[str]()
        for users, group in groupby(needs.lines, needs.lines.__getitem__):
            lines, flags = list(group), []
            if len(users) == len(needs.results):
                always_assigned.update(target for line in lines for target in line.targets)
            else:
                flags = [f"{needs.owner(r).name}_wanted" for r in needs.results if r in users]
                tested.update(flags)
            statements = [writer.statement(line, formula.callees) for line in lines]
            blocks.append(Block(" or ".join(flags), statements))
        return [self._formula_opening(tested, always_assigned), *blocks]

    def _formula_opening(self, tested: set[str], always_assigned: set[str]) -> Block:
        """Name the flags that are tested, and start the results that may be skipped as None."""
        lines = []
        if tested:
            flags = (f"{arg.name}_wanted" for arg in self.forward.inputs)
            source = "self.wanted_inputs(wanted)" if self.needs.has_lists else "wanted"
            lines.append(
                f"{unpacked(flag if flag in tested else '_' for flag in flags)} = {source}"
            )
        if skipped := [theirs(name) for name in self.needs.results if name not in always_assigned]:
            lines.append(" = ".join([*skipped, "None"]))
        return Block("", lines)
