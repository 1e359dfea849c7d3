"""The values for the template of an op's `setup_context` and `backward`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import SimpleNamespace as Values

from ..emit.formula import Writer
from ..emit.needs import Needs
from ..emit.node import NodeWriter
from ..emit.recording import cut_inputs
from ..emit.scope import theirs
from ..emit.signature import default_dtype
from ..emit.text import Block, commas, tuple_of, unpacked
from ..model import Argument, Kind
from . import signature
from .formula import TorchScope, TorchWriter, bound_function, op_function
from .target import Target

_LISTS = (Kind.BOOLS, Kind.INTS, Kind.FLOATS, Kind.STRS, Kind.SCALARS)


class GradientWriter(NodeWriter):
    """`args` are those of the registered op, and `is_flat` says that it returns one list."""

    scope: TorchScope

    def __init__(
        self,
        needs: Needs,
        target: Target,
        scope: TorchScope,
        args: Sequence[Argument],
        is_flat: bool,
    ) -> None:
        super().__init__(needs, target.registry, scope)
        self.target, self.args, self.is_flat = target, args, is_flat
        taken = {arg.name for arg in args}
        self.outputs = [
            f"{output.name}_out" if output.name in taken else theirs(output.name)
            for output in self.forward.outputs
        ]
        self.tensors = [*needs.saved, *needs.incoming]
        self.saves_lists = any(needs.source(name).kind is Kind.TENSORS for name in needs.saved)
        is_own = self.forward.kernel and needs.uses_kernel and not needs.gradient.is_builtin
        self.mirror = needs.mirror.removeprefix("self.mirror(") if is_own else ""

    def values(self) -> Values:
        needs, formula = self.needs, self.entry.formula
        by_input = {index: theirs(result) for result, index in needs.results.items()}
        by_output = {needs.gradient.names[name].index: theirs(name) for name in needs.incoming}
        incoming = [by_output.get(index, "_") for index in range(len(self.outputs))]
        is_joint = len(incoming) > 1 or self.forward.outputs[0].kind is Kind.TENSORS
        body, choice = self._body(), self._choice()
        return Values(
            setup=self._setup(by_output),
            is_formula=formula is not None and not formula.is_invoke,
            parameter="*grads: Any" if is_joint else f"{incoming[0]}: Tensor",
            opening=self._opening(incoming if is_joint else []),
            body=body,
            choice=choice,
            kernel_body=self._kernel_blocks() if choice else [],
            results=commas(by_input.get(index, "None") for index in range(max(by_input) + 1)),
        )

    def _local(self, name: str) -> str:
        """What `setup_context` calls the value that the backward entry knows by `name`."""
        source = self.needs.source(name)
        if isinstance(source, Argument):
            return f"tuple({theirs(source.name)})" if source.kind in _LISTS else theirs(source.name)
        return self.outputs[self.needs.gradient.names[name].index]

    def _setup(self, by_output: Mapping[int, str]) -> list[Block]:
        needs, names = self.needs, [theirs(arg.name) for arg in self.args]
        saved = [
            self._local(name) if users else f"rt.stand_in({self._local(name)})"
            for name, users in needs.saved.items()
        ]
        constants = [out for index, out in enumerate(self.outputs) if index not in by_output]
        lines = []
        if self.is_flat:
            lines.append("ctx.structure = OP.structure(*inputs)")
            lines.append(f"{commas(self.outputs)} = rt.grouped(ctx.structure, output)")
        elif constants or not all(map(needs.is_input, needs.saved)):
            lines.append(f"{commas(self.outputs)} = output")
        if constants:
            lines.append(f"rt.mark_constant(ctx, {commas(constants)})")
        if cuts := cut_inputs(self.forward):
            named = commas(f"{name}={theirs(name)}" for name in cuts)
            lines.append(f"rt.warn_of_cuts({self.forward.name!r}, {named})")
        if saved:
            saving = "rt.save(ctx, " if self.saves_lists else "ctx.save_for_backward("
            lines.append(f"{saving}{commas(saved)})")
        if needs.attributes:
            lines.append(f"ctx.attributes = {tuple_of(map(self._local, needs.attributes))}")
        if self.mirror:
            lines.append(f"ctx.mirror = OP.mirror(inputs, {self.mirror}")
        unpacking = Block("", [f"{unpacked(names)} = inputs"])
        return [unpacking, *default_dtype(self.forward), Block("", lines)]

    def _opening(self, incoming: list[str]) -> list[str]:
        needs, lines = self.needs, []
        if incoming:
            lines.append(f"{unpacked(incoming)} = rt.incoming(ctx, grads)")
        if needs.saved:
            restoring = "rt.restore(ctx)" if self.saves_lists else "ctx.saved_tensors"
            lines.append(f"{unpacked(map(theirs, needs.saved))} = {restoring}")
        if needs.attributes:
            lines.append(f"{unpacked(map(theirs, needs.attributes))} = ctx.attributes")
        return lines + self._defaults().lines

    def _uses_composite(self) -> bool:
        function = self.entry.composite
        is_bound = function is not None and function.name in self.target.bound
        return self.needs.uses_composite and (is_bound or not self.needs.uses_kernel)

    def _body(self) -> list[Block]:
        entry = self.entry
        if entry.formula is not None:
            widened = [] if entry.formula.is_invoke else self.tensors
            widening = Block("", signature.assigning("rt.widened", widened))
            return [widening, *self._formula_blocks(entry.formula)]
        if entry.composite is not None and self._uses_composite():
            function = bound_function(self.target, self.scope, entry.composite)
            return [self._assigning(f"{function}({commas(self.arguments)})")]
        return self._kernel_blocks()

    def _choice(self) -> str:
        kernel = self.entry.kernel
        if kernel is None or not self.needs.uses_kernel:
            return ""
        if self.entry.formula is None:
            return "torch.is_grad_enabled()" if self._uses_composite() else ""
        keywords = ", any_device=True" if kernel.function.name in self.target.bound else ""
        return f"rt.needs_formula({commas(map(theirs, self.tensors))}{keywords})"

    def _kernel_blocks(self) -> list[Block]:
        is_builtin = self.needs.gradient.is_builtin
        function = op_function(self.target, self.scope, self.entry.name, is_builtin)
        arguments = [*self.arguments, *["ctx.mirror"] * bool(self.mirror and not self.entry.torch)]
        return [self._assigning(f"{function}({commas(arguments)})")]

    def _wanted(self) -> str:
        return f"rt.wanted(ctx, {len(self.forward.inputs)})"

    def _writer(self) -> Writer:
        needs = self.needs
        sources = (needs.source(name)._replace(name=name) for name in needs.attributes)
        args = [arg for arg in sources if isinstance(arg, Argument)]
        incoming = list(map(theirs, needs.incoming))
        like = incoming[0] if len(incoming) == 1 else f"[{commas(incoming)}]"
        return TorchWriter(self.target, self.scope, args, like)
