"""What a grad node needs from its forward, and which of the backward entry's bodies it runs."""

from __future__ import annotations

from ..model import Argument, Entry, Function, Gradient, Kind, Link, Output, Role
from .formula import needed_for
from .record import missing_functions
from .signature import is_single, mirror_argument
from .text import commas


class Needs:
    """`incoming`, `saved` and `attributes` hold the backward entry's names, in the node's order."""

    def __init__(self, forward: Entry, gradient: Gradient) -> None:
        self.forward, self.gradient = forward, gradient
        self.entry = entry = gradient.entry
        self.results = gradient.results

        # A kernel gives way where it cannot run, and a composite serves where it has no gradient.
        has_other = bool(entry.formula or (entry.composite and entry.composite.module))
        self.uses_kernel = entry.kernel is not None and not (has_other and missing_functions(entry))
        self.uses_composite = entry.formula is None and (
            not self.uses_kernel or (has_other and entry.gradient is None)
        )

        self.lines = needed_for(entry.formula, self.results) if entry.formula else {}
        self.read = {name for line in self.lines for name in line.reads}
        if self.uses_kernel or self.uses_composite:
            self.read.update(arg.name for arg in entry.args)

        self.incoming = self._names(Role.OUTPUT_GRAD)
        self.attributes = [name for name in self._names(Role.ATTRIBUTE) if name in self.read]
        tensors = self._names(Role.INPUT) + self._names(Role.OUTPUT)
        # For each saved tensor, the gradients that need its values.
        self.saved = {name: self._users(name) for name in tensors if name in self.read}

        self.has_lists = any(arg.kind is Kind.TENSORS for arg in forward.args)
        self.is_joint = len(self.incoming) > 1 or not all(
            is_single(self.source(name)) for name in self.incoming
        )
        self.mirror = self._mirror()

    @classmethod
    def of(cls, forward: Entry) -> Needs | None:
        """None where the op records no node."""
        gradient = forward.gradient
        if gradient is None and forward.missing_backward:
            gradient = _missing_gradient(forward, forward.missing_backward)
        if gradient is None or not gradient.results:
            return None
        needs = cls(forward, gradient)
        return needs if needs.incoming else None

    def is_input(self, name: str) -> bool:
        return self.gradient.names[name].role is Role.INPUT

    def source(self, name: str) -> Argument | Output:
        """The forward's argument or output that a name stands for, or is the gradient of."""
        link = self.gradient.names[name]
        is_argument = link.role in (Role.INPUT, Role.ATTRIBUTE)
        return self.forward.args[link.index] if is_argument else self.forward.outputs[link.index]

    def owner(self, result: str) -> Argument:
        """The input that a result is the gradient of."""
        return self.forward.args[self.results[result]]

    @property
    def saved_inputs(self) -> list[str]:
        """The forward's names for the inputs whose values are saved."""
        kept = (name for name, users in self.saved.items() if users and self.is_input(name))
        return [self.source(name).name for name in kept]

    @property
    def saved_tensors(self) -> list[str]:
        """The same, with the outputs."""
        return [self.source(name).name for name, users in self.saved.items() if users]

    def _names(self, role: Role) -> list[str]:
        links = self.gradient.names
        return sorted((n for n in links if links[n].role is role), key=lambda n: links[n].index)

    def _users(self, name: str) -> frozenset[str]:
        kernel = self.entry.kernel
        if name in self.entry.no_need_buffer:
            return frozenset()
        if self.uses_composite or (self.uses_kernel and kernel and name in kernel.params):
            return frozenset(self.results)
        each = (users for line, users in self.lines.items() if name in line.reads_values)
        return frozenset[str]().union(*each)

    def _mirror(self) -> str:
        """The call that gives a kernel without a rule the layouts of its forward, or nothing."""
        entry, links = self.entry, self.gradient.names
        if not self.uses_kernel or not mirror_argument(entry):
            return ""
        if any(output.name not in self.results for output in entry.outputs):
            return ""
        taken = [f'"{links[a.name].role.value} {self.source(a.name).name}"' for a in entry.inputs]
        given = [f'"input_grad {self.owner(output.name).name}"' for output in entry.outputs]
        return f"self.mirror({commas(taken + given)})"


def _missing_gradient(forward: Entry, name: str) -> Gradient:
    """For a `backward` that leads nowhere: a node that takes every gradient, and raises."""
    at = forward.position
    links = {
        f"{output.name}_grad": Link(Role.OUTPUT_GRAD, index)
        for index, output in enumerate(forward.outputs)
        if not output.intermediate
    }
    results = {f"{arg.name}_grad": index for index, arg in enumerate(forward.inputs)}
    args = tuple(Argument(n, forward.outputs[link.index].kind, at) for n, link in links.items())
    outputs = tuple(Output(result, Kind.TENSOR, at) for result in results)
    entry = Entry(name, at, args, outputs, is_backward=True, composite=Function(name, at))
    return Gradient(entry, links, results)
