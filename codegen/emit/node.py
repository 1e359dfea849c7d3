"""The values for the template of a grad node."""

from __future__ import annotations

import ast
from itertools import groupby
from types import SimpleNamespace as Values

from ..model import Formula, Kind, Registry
from .formula import Writer, canonical, namespace
from .needs import Needs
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
        body, choice = self._body(), self._choice()
        defaults = self._defaults()
        return Values(
            class_name="".join(part[:1].upper() + part[1:] for part in name.split("_")),
            flags=self._flags(),
            is_joint=needs.is_joint,
            incoming=commas(incoming),
            incoming_targets=unpacked(incoming),
            incoming_arguments=self._incoming_arguments(),
            saved=unpacked(saved),
            attributes=unpacked(map(theirs, needs.attributes)),
            body=[defaults, *body],
            choice=choice,
            kernel_body=[defaults, *self._kernel_blocks()] if choice else [],
            sets_dist_attr=not self._invokes_op(),
            results=commas(results),
            result_tuple=self._result_tuple(results),
        )

    def _flags(self) -> list[str]:
        formula = self.entry.formula
        flags = {
            "takes_arrays": self._takes_arrays(),
            "has_formula": formula and not formula.is_invoke,
            "passes_gradient": self._passes_gradient(),
            "saves_values": any(self.needs.saved.values()),
        }
        return [flag for flag, is_set in flags.items() if is_set]

    def _passes_gradient(self) -> bool:
        """Whether the op has one input, which gets the incoming gradient as it is."""
        lines = self.entry.formula.assignments if self.entry.formula else ()
        given = [ast.unparse(line.value) for line in lines]
        return len(self.forward.inputs) == len(given) == 1 and given == [*self.needs.incoming]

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

    def _takes_arrays(self) -> bool:
        """Whether the body can run on bare arrays too."""
        needs, formula = self.needs, self.entry.formula
        returns_list = any(output.kind is Kind.TENSORS for output in self.forward.outputs)
        if needs.is_joint or needs.has_lists or returns_list:
            return False
        if needs.uses_kernel:
            return not self.hides_outputs
        return formula is not None and (not formula.is_invoke or self._invokes_op())

    def _body(self) -> list[Block]:
        entry = self.entry
        if entry.formula is not None:
            return self._formula_blocks(entry.formula)
        if self.needs.uses_composite and entry.composite is not None:
            function = self.scope.function(entry.composite)
            return [self._assigning(f"{function}({commas(self.arguments)})")]
        return self._kernel_blocks()

    def _choice(self) -> str:
        """For an entry with a kernel and another body, the condition for running the other."""
        if not self.needs.uses_kernel:
            return ""
        if self.entry.formula is not None:
            return "self.needs_formula(ops)"
        return "current_state().records" if self.needs.uses_composite else ""

    def _kernel_blocks(self) -> list[Block]:
        needs, entry = self.needs, self.entry
        opening, arguments = [], self.arguments
        if not (entry.formula or needs.uses_composite or entry.gradient or entry.missing_backward):
            opening.append("self.refuse_create_graph(ops)")
        if needs.mirror:
            opening.append(f"mirror = {needs.mirror}")
            arguments = [*arguments, "mirror"]
        ops = namespace(self.registry, entry.name, needs.gradient.is_builtin)
        function = f"{ops}._whole({entry.name!r})" if self.hides_outputs else f"{ops}.{entry.name}"
        return [Block("", opening), self._assigning(f"{function}({commas(arguments)})")]

    def _assigning(self, call: str) -> Block:
        names = (output.name for output in self.entry.outputs)
        targets = commas(theirs(name) if name in self.needs.results else "_" for name in names)
        return Block("", [f"{targets} = {call}"])

    def _writer(self) -> Writer:
        needs = self.needs
        int_lists = {name for name in needs.attributes if needs.source(name).kind is Kind.INTS}
        return Writer(
            self.registry, self.scope, int_lists, self._takes_arrays() and not needs.uses_kernel
        )

    def _formula_blocks(self, formula: Formula) -> list[Block]:
        """The assignments, each under the condition that a gradient that needs it is wanted."""
        needs, writer = self.needs, self._writer()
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

    def _wanted(self) -> str:
        return "self.wanted_inputs(wanted)" if self.needs.has_lists else "wanted"

    def _formula_opening(self, tested: set[str], always_assigned: set[str]) -> Block:
        """Name the flags that are tested, and start the results that may be skipped as None."""
        lines = []
        if tested:
            flags = (f"{arg.name}_wanted" for arg in self.forward.inputs)
            targets = unpacked(flag if flag in tested else "_" for flag in flags)
            lines.append(f"{targets} = {self._wanted()}")
        if skipped := [theirs(name) for name in self.needs.results if name not in always_assigned]:
            lines.append(" = ".join([*skipped, "None"]))
        return Block("", lines)
