"""The values for the template of a grad node, and for the code that records it."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from ..model import Argument, Entry, Formula, Function, Gradient, Kind, Link, Output, Registry, Role
from .formula import Writer, canonical, needed_for, op_reference
from .record import missing_functions, views
from .scope import Scope, theirs
from .signature import is_single, mirror_argument
from .text import Block, commas, literal, tuple_of, unpacked


def _missing_gradient(entry: Entry, name: str) -> Gradient:
    """For a `backward` that leads nowhere: a node that takes every gradient, and raises."""
    outputs = [(f"{o.name}_grad", i) for i, o in enumerate(entry.outputs) if not o.intermediate]
    args = tuple(Argument(grad, entry.outputs[i].kind, entry.position) for grad, i in outputs)
    results = {f"{arg.name}_grad": index for index, arg in enumerate(entry.inputs)}
    given = tuple(Output(grad, Kind.TENSOR, entry.position) for grad in results)
    backward = Entry(
        name, entry.position, args, given, True, composite=Function(name, entry.position)
    )
    return Gradient(backward, {grad: Link(Role.OUTPUT_GRAD, i) for grad, i in outputs}, results)


class NodeWriter:
    """`outputs` gives the forward function's local for each of its outputs."""

    def __init__(
        self,
        forward: Entry,
        gradient: Gradient,
        registry: Registry,
        scope: Scope,
        outputs: Mapping[str, str],
    ) -> None:
        self.forward, self.gradient, self.entry = forward, gradient, gradient.entry
        self.registry, self.scope, self.outputs = registry, scope, outputs
        entry = self.entry
        self.formula = entry.formula
        self.lines = needed_for(self.formula, gradient.results) if self.formula else {}
        has_other = self.formula or (entry.composite and entry.composite.module)
        self.uses_kernel = bool(entry.kernel) and not (has_other and missing_functions(entry))
        self.uses_composite = not self.formula and (
            not self.uses_kernel or bool(has_other and entry.gradient is None)
        )
        self.uses_args = self.uses_kernel or self.uses_composite
        read = {name for line in self.lines for name in line.reads}
        read |= {arg.name for arg in entry.args if self.uses_args}
        self.read = read
        links = sorted(gradient.names.items(), key=lambda i: (i[1].role.value, i[1].index))
        self.incoming = {n: link for n, link in links if link.role is Role.OUTPUT_GRAD}
        self.attributes = {n: k for n, k in links if k.role is Role.ATTRIBUTE and n in read}
        self.saved = {n: k for n, k in links if k.role in (Role.INPUT, Role.OUTPUT) and n in read}
        self.has_lists = any(arg.kind is Kind.TENSORS for arg in forward.inputs)
        received = [forward.outputs[link.index] for link in self.incoming.values()]
        self.is_joint = len(received) > 1 or not all(map(is_single, received))

    @classmethod
    def of(
        cls, entry: Entry, registry: Registry, scope: Scope, outputs: Mapping[str, str]
    ) -> NodeWriter | None:
        gradient = entry.gradient
        if gradient is None and entry.missing_backward:
            gradient = _missing_gradient(entry, entry.missing_backward)
        writer = gradient and cls(entry, gradient, registry, scope, outputs)
        return writer if writer and writer.incoming and writer.gradient.results else None

    @property
    def saves_inputs(self) -> bool:
        return any(link.role is Role.INPUT and self._users(n) for n, link in self.saved.items())

    def _users(self, name: str) -> frozenset[str]:
        """The gradients that need the values of a saved tensor."""
        entry = self.entry
        if name in entry.no_need_buffer:
            return frozenset()
        by_kernel = self.uses_kernel and entry.kernel is not None and name in entry.kernel.params
        if by_kernel or self.uses_composite:
            return frozenset(self.gradient.results)
        needs = (users for line, users in self.lines.items() if name in line.reads_values)
        return frozenset[str]().union(*needs)

    def values(self) -> dict[str, Any]:
        entry = self.entry
        by_input = {index: theirs(name) for name, index in self.gradient.results.items()}
        results = [by_input.get(index, "None") for index in range(len(self.forward.inputs))]
        saved, incoming = list(map(theirs, self.saved)), list(map(theirs, self.incoming))
        array_body = self._array_body()
        flags = {
            "has_array_body": array_body,
            "has_formula": self.formula and not self.formula.is_invoke,
            "is_view": views(self.forward) and not self.is_joint,
            "saves_values": any(map(self._users, self.saved)),
        }
        optional = {arg.name for arg in entry.args if arg.optional}
        lacking = [index for index, name in enumerate(self.incoming) if name in optional]
        return (
            self._recording()
            | self._tensor_body()
            | {
                "name": entry.name,
                "class_name": "".join(
                    part[:1].upper() + part[1:] for part in entry.name.split("_")
                ),
                "flags": [flag for flag, is_set in flags.items() if is_set],
                "is_joint": self.is_joint,
                "incoming": commas(incoming),
                "incoming_targets": unpacked(incoming),
                "incoming_arguments": f"grads, optional={literal(lacking)}" if lacking else "grads",
                "saved": unpacked(saved),
                "saved_names": commas(saved),
                "attributes": unpacked(map(theirs, self.attributes)),
                "array_body": array_body,
                "sets_dist_attr": not self._invokes_op(),
                "results": commas(results),
                "result_tuple": (
                    f"self.flat({commas(results)})" if self.has_lists else _bare_tuple(results)
                ),
            }
        )

    def _invokes_op(self) -> bool:
        formula = self.formula
        return bool(
            formula and formula.is_invoke and not any(c.function for c in formula.callees.values())
        )

    # The forward's side.

    def _recording(self) -> dict[str, Any]:
        forward = self.forward
        differentiable = set(self.gradient.results.values())
        inputs = [(arg, index in differentiable) for index, arg in enumerate(forward.inputs)]
        if not self.has_lists and all(is_single(arg) for arg, has_grad in inputs if has_grad):
            edges = [f"{theirs(a.name)}._node" if has_grad else "None" for a, has_grad in inputs]
            tests = [edge for edge in edges if edge != "None"]
            condition = tests[0] if len(tests) == 1 else f"({' or '.join(tests)})"
            edge_text = tuple_of(edges)
        else:
            condition = f"any(edges := edges_of({commas(_edge_source(*pair) for pair in inputs)}))"
            edge_text = "edges"
        attached = [self._local(link) for link in self.incoming.values()]
        params = forward.kernel.params if forward.kernel else ()
        saved = [
            forward.args[k.index].name
            for n, k in self.saved.items()
            if k.role is Role.INPUT and self._users(n)
        ]
        return {
            "condition": condition,
            "edges": edge_text,
            "attached": f"[{commas(attached)}]" if self.is_joint else attached[0],
            "saved_values": tuple_of(map(self._saving, self.saved)),
            "saved_inputs": [(theirs(name), f"{name}_in") for name in saved if name in params],
            "attribute_values": tuple_of(map(self._local, self.attributes.values())),
            "keeps_layouts": self.uses_kernel and bool(self.formula or self._mirror()),
        }

    def _local(self, link: Link) -> str:
        if link.role in (Role.INPUT, Role.ATTRIBUTE):
            return theirs(self.forward.args[link.index].name)
        return self.outputs[self.forward.outputs[link.index].name]

    def _saving(self, name: str) -> str:
        """Values where a wanted gradient needs them, and otherwise metadata."""
        link, users, forward = self.saved[name], self._users(name), self.forward
        local, is_input = self._local(link), link.role is Role.INPUT
        item = forward.args[link.index] if is_input else forward.outputs[link.index]
        meta = f"{local}._spec" if is_single(item) else f"save_meta({local})"
        values = f"save({local})" if is_input else f"save_output({local})"
        owners = [forward.args[i] for n, i in self.gradient.results.items() if n in users]
        if not users:
            return meta
        if len(users) == len(self.gradient.results) or not all(map(is_single, owners)):
            return values
        return f"{values} if {' or '.join(f'{theirs(a.name)}._node' for a in owners)} else {meta}"

    # The node's side.

    def _writer(self, on_arrays: bool) -> Writer:
        args = self.forward.args
        int_lists = {n for n, k in self.attributes.items() if args[k.index].kind is Kind.INTS}
        return Writer(self.registry, self.scope, int_lists, on_arrays)

    def _defaults(self) -> list[Block]:
        """The attributes that the backward entry has and the forward lacks."""
        own = (a for a in self.entry.attributes if a.name in self.read - self.attributes.keys())
        lines = [
            f"{theirs(a.name)} = {canonical(a.kind, a.default and a.default.value)}" for a in own
        ]
        return [Block("", lines)] if lines else []

    def _formula_blocks(self, formula: Formula, on_arrays: bool) -> list[Block]:
        """The assignments, each under the condition that a gradient that needs it is wanted."""
        writer, results = self._writer(on_arrays), self.gradient.results
        flags = {name: f"{self.forward.args[i].name}_wanted" for name, i in results.items()}
        blocks, tested = [], set[str]()
        for users, lines in groupby(self.lines, self.lines.__getitem__):
            needing = [flags[name] for name in results if name in users]
            condition = " or ".join(needing) if len(needing) < len(results) else ""
            tested.update(needing if condition else ())
            blocks.append(Block(condition, [writer.statement(a, formula.callees) for a in lines]))
        always = {
            t for a, users in self.lines.items() if len(users) == len(results) for t in a.targets
        }
        opening = []
        if tested:
            names = (f"{arg.name}_wanted" for arg in self.forward.inputs)
            source = "self.wanted_inputs(wanted)" if self.has_lists else "wanted"
            opening.append(f"{unpacked(n if n in tested else '_' for n in names)} = {source}")
        if skipped := [theirs(name) for name in results if name not in always]:
            opening.append(" = ".join([*skipped, "None"]))
        return [Block("", opening), *blocks]

    def _call(self, text: str) -> Block:
        results = self.gradient.results
        targets = (theirs(o.name) if o.name in results else "_" for o in self.entry.outputs)
        return Block("", [f"{commas(targets)} = {text}"])

    def _mirror(self) -> str:
        entry, forward, links = self.entry, self.forward, self.gradient.names
        if not mirror_argument(entry) or any(
            o.name not in self.gradient.results for o in entry.outputs
        ):
            return ""
        sources = []
        for link in (links[arg.name] for arg in entry.inputs):
            side = forward.args if link.role is Role.INPUT else forward.outputs
            sources.append(f'"{link.role.value} {side[link.index].name}"')
        owners = (forward.args[self.gradient.results[output.name]] for output in entry.outputs)
        sources += [f'"input_grad {arg.name}"' for arg in owners]
        return f"self.mirror({commas(sources)})"

    def _kernel_blocks(self) -> list[Block]:
        entry, mirror = self.entry, self._mirror()
        args = [theirs(arg.name) for arg in entry.args] + (["mirror"] if mirror else [])
        function = op_reference(entry.name, self.gradient.is_builtin)
        if any(output.intermediate for output in entry.outputs):
            function = f"{function.partition('.')[0]}._package.op({entry.name!r}).function"
        is_final = not (
            self.formula or self.uses_composite or entry.gradient or entry.missing_backward
        )
        opening = ["self.refuse_create_graph()"] if is_final else []
        opening += [f"mirror = {mirror}"] if mirror else []
        return [Block("", opening), self._call(f"{function}({commas(args)})")]

    def _tensor_body(self) -> dict[str, Any]:
        entry, choice = self.entry, ""
        if self.formula is not None:
            body, choice = self._formula_blocks(self.formula, False), "self.needs_formula()"
        elif self.uses_composite and entry.composite is not None:
            args = commas(theirs(arg.name) for arg in entry.args)
            body = [self._call(f"{self.scope.function(entry.composite)}({args})")]
            choice = "current_state().records"
        else:
            body = self._kernel_blocks()
        choice = choice if self.uses_kernel else ""
        return {
            "body": self._defaults() + body,
            "choice": choice,
            "kernel_body": self._defaults() + self._kernel_blocks() if choice else [],
        }

    def _array_body(self) -> list[Block]:
        forward, formula = self.forward, self.formula
        if self.is_joint or self.has_lists or any(o.kind is Kind.TENSORS for o in forward.outputs):
            return []
        if self.uses_kernel:
            if any(output.intermediate for output in self.entry.outputs):
                return []
            args = [theirs(arg.name) for arg in self.entry.args]
            call = self._writer(True).array_call(self.entry, self.gradient.is_builtin, args)
            return [*self._defaults(), self._call(call)]
        if formula is None or (formula.is_invoke and not self._invokes_op()):
            return []
        return self._defaults() + self._formula_blocks(formula, True)


def _edge_source(arg: Argument, has_grad: bool) -> str:
    if has_grad:
        return theirs(arg.name)
    return f"no_edges({theirs(arg.name)})" if arg.kind is Kind.TENSORS else "None"


def _bare_tuple(items: list[str]) -> str:
    return commas(items) if len(items) > 1 else tuple_of(items)
