"""The values for the templates of an entry's module."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace as Values

from ..model import PIECE_NAMES, Argument, Entry, Formula, Kind, Output, Registry
from . import signature
from .formula import Writer
from .kernel import kernel_call
from .needs import Needs
from .node import NodeWriter
from .record import missing_functions, record, signature_parts, views
from .recording import cut_inputs, recording
from .scope import Scope, theirs
from .text import commas, docstring, literal


def function_names(entry: Entry) -> list[str]:
    """The functions that an entry's module offers."""
    has_inplace_form = entry.inplace and not entry.is_backward and not entry.name.endswith("_")
    return [entry.name, f"{entry.name}_"] if has_inplace_form else [entry.name]


class ForwardWriter:
    def __init__(self, entry: Entry, registry: Registry, scope: Scope) -> None:
        self.entry, self.registry, self.scope = entry, registry, scope
        mirror = signature.mirror_argument(entry)
        self.args = (*entry.args, mirror) if mirror else entry.args
        self.visible = [output for output in entry.outputs if not output.intermediate]
        self.is_update = entry.name.endswith("_") and bool(entry.inplace) and not entry.is_backward
        # Modes and in-place forms need every output, so a function that hides some is a second one.
        self.is_public = len(self.visible) == len(entry.outputs) and not self.is_update
        self.function = theirs(entry.name) if self.is_public else f"_{entry.name}"
        taken = {arg.name for arg in self.args}
        self.locals = {
            output.name: f"{output.name}_out" if output.name in taken else theirs(output.name)
            for output in entry.outputs
        }

    def values(self) -> dict[str, object]:
        entry, needs = self.entry, Needs.of(self.entry)
        outputs, saved = self._outputs(entry.outputs), needs.saved_inputs if needs else ()
        return {
            "name": entry.name,
            "doc": docstring(entry.description or f"The op `{entry.name}`."),
            "signature": signature_parts(entry, self.args),
            "record": record(entry, self.registry, self.args, needs.saved_tensors if needs else ()),
            "function": self.function,
            "is_public": self.is_public,
            "is_missing": bool(missing_functions(entry)),
            "parameters": signature.parameters(entry, self.args),
            "returns": signature.returns(entry.outputs),
            "checks": signature.checks(entry, self.args),
            "arguments": _names(self.args),
            "inputs": _names(entry.inputs),
            "outputs": outputs,
            "packed_outputs": outputs if len(entry.outputs) == 1 else f"({outputs})",
            "formula": self._formula(),
            "merge": self._merge(),
            "flops": self._flops(),
            "kernel": entry.kernel and kernel_call(entry, entry.kernel, self.args, saved),
            "views": self._views(),
            "visible": None if self.is_public or self.is_update else self._visible(),
            "inplace": self._inplace() if entry.inplace and not entry.is_backward else None,
            "cuts": commas(f"{name}={theirs(name)}" for name in cut_inputs(entry)),
            "recording": needs and recording(needs, self.locals),
            "node": needs and NodeWriter(needs, self.registry, self.scope).values(),
        }

    def _outputs(self, outputs: Sequence[Output]) -> str:
        return commas(self.locals[output.name] for output in outputs) or "None"

    def _formula(self) -> Values | None:
        entry, formula = self.entry, self.entry.formula
        if formula is None or entry.is_backward:  # a backward formula lives in the grad node
            return None
        return self._function("formula", formula, [arg.name for arg in entry.args])

    def _merge(self) -> Values | None:
        entry, merge = self.entry, self.entry.merge
        if merge is None:
            return None
        read = {name for line in merge.assignments for name in line.reads}
        names = [*(a.name for a in entry.args), *(f"{o.name}_pieces" for o in entry.outputs)]
        return self._function("merge", merge, names + [n for n in PIECE_NAMES if n in read])

    def _flops(self) -> Values | None:
        flops = self.entry.flops
        return flops and self._function("flops", flops, [arg.name for arg in self.entry.args])

    def _function(self, kind: str, formula: Formula, parameters: Sequence[str]) -> Values:
        entry = self.entry
        int_lists = {arg.name for arg in entry.args if arg.kind is Kind.INTS}
        writer = Writer(self.registry, self.scope, int_lists)
        if not all(callee.function for callee in formula.callees.values()):
            self.scope.bound["ops"] = "OP.ops"
        lines = [writer.statement(line, formula.callees) for line in formula.assignments]
        if formula.assignments[-1].targets:
            lines.append(f"return {commas(theirs(output.name) for output in entry.outputs)}")
        return Values(
            has_steps=kind != "flops" and not formula.is_invoke,
            kind=kind,
            name=f"_{entry.name}_{kind}",
            parameters=commas(f"{theirs(name)}: Any" for name in parameters),
            lines=lines,
        )

    def _views(self) -> list[Values]:
        pairs = views(self.entry)
        return [
            Values(
                input=theirs(base),
                base="base" if len(pairs) == 1 else f"{base}_base",
                output=self.locals[view],
            )
            for base, view in pairs
        ]

    def _targets(self, kept: Sequence[str]) -> str:
        outputs = self.entry.outputs
        return commas(self.locals[out.name] if out.name in kept else "_" for out in outputs)

    def _visible(self) -> Values:
        return Values(
            name=theirs(self.entry.name),
            returns=signature.returns(self.visible),
            targets=self._targets([output.name for output in self.visible]),
            results=self._outputs(self.visible),
        )

    def _inplace(self) -> Values:
        entry = self.entry
        return Values(
            name=theirs(function_names(entry)[-1]),
            returns=signature.returns(self.visible),
            doc=(
                docstring(entry.description or "In place.")
                if self.is_update
                else f"`{entry.name}`, in place."
            ),
            described=" and ".join(f"`{target}`" for target, _ in entry.inplace),
            keywords=f", global_shape={literal(entry.global_shape)}" if entry.global_shape else "",
        )


def _names(args: Sequence[Argument]) -> str:
    return commas(theirs(arg.name) for arg in args)
