"""The values for the template of an entry's module.

An op is up to three functions, each calling the one before: the custom op that runs its kernel, a
composite op, and a plain function that converts arguments. Most ops need only one of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace as Values

from ..emit.needs import Needs
from ..emit.record import record, signature_parts
from ..emit.recording import cut_inputs
from ..emit.scope import named, theirs
from ..emit.signature import default_dtype, mirror_argument
from ..emit.text import Block, commas, docstring, literal
from ..model import Argument, Constant, Entry, Kind, Output
from . import signature
from .formula import TorchScope, formula_lines, torch_lines
from .gradient import GradientWriter
from .target import Target, has_inplace_form

# The fields of a record that mean something in PyTorch.
_FIELDS = (
    *("kernel", "kernel_params", "infer_meta", "infer_meta_params", "spmd_rule", "rule_keys"),
    *("linear", "local_shape", "data_type", "promote", "floating", "skip_transform"),
    *("support_trans_dtype", "no_need_buffer", "mirrors", "optional", "intermediate"),
)


def function_names(entry: Entry) -> list[str]:
    has_twin = has_inplace_form(entry) and not entry.name.endswith("_")
    return [entry.name, f"{entry.name}_"] if has_twin else [entry.name]


def _names(args: Sequence[Argument]) -> str:
    return commas(theirs(arg.name) for arg in args)


class ModuleWriter:
    def __init__(self, entry: Entry, target: Target, scope: TorchScope) -> None:
        self.entry, self.target, self.scope = entry, target, scope
        self.kernel = None if entry.torch else entry.kernel
        self.is_update = entry.name.endswith("_") and has_inplace_form(entry)
        self.stem = f"_{entry.name.rstrip('_')}"
        self.visible = [o for o in entry.outputs if entry.is_backward or not o.intermediate]
        self.outputs = self.visible if entry.torch else list(entry.outputs)

        mirror = mirror_argument(entry) if self.kernel else None
        self.args = (*entry.args, *([_as_text(mirror)] if mirror else []))
        self.draws = self.kernel is not None and "draw" in self.kernel.function.keywords
        self.kernel_args = (*self.args, *([self._draw()] if self.draws else []))
        # DTensor knows several tensors, or one list.
        has_list = any(output.kind is Kind.TENSORS for output in entry.outputs)
        self.is_flat = bool(self.kernel) and has_list and len(entry.outputs) > 1
        self.has_composite = not self.kernel or self.is_flat or self.draws
        is_shadowed = any(arg.name == entry.name for arg in entry.args)
        hides_outputs = self.visible != self.outputs
        self.has_function = signature.needs_function(entry) or hides_outputs or is_shadowed
        is_hidden = self.has_function or self.is_update
        self.op = f"{self.stem}_op" if is_hidden else theirs(entry.name)
        self.kernel_op = f"{self.stem}_kernel" if self.has_composite else self.op

    def _draw(self) -> Argument:
        name = "draw"
        while any(arg.name == name for arg in self.args):
            name += "_"
        return Argument(name, Kind.TENSOR, self.entry.position)

    def values(self) -> dict[str, object]:
        entry = self.entry
        needs = None if entry.torch else Needs.of(entry)
        writer = needs and GradientWriter(
            needs, self.target, self.scope, self.kernel_args, self.is_flat
        )
        return {
            "namespace": self.target.namespace,
            "doc": docstring(entry.description or f"The op `{entry.name}`."),
            "signature": signature_parts(entry, entry.args),
            "record": self._record(),
            "formula": self._formula(has_gradient=bool(needs)),
            "kernel": self.kernel and self._kernel_op(),
            "gradient": writer and writer.values(),
            "is_constant": not needs and not entry.is_backward and not cut_inputs(entry),
            "composites": [*self._composite(bool(needs)), *self._inplace_op()],
            "functions": [*self._function(), *self._inplace_function()],
        }

    def _record(self) -> dict[str, str]:
        entry = self.entry
        if entry.kernel is None or not (self.kernel or self.target.runs_by_rule(entry)):
            return {}
        fields = record(entry, self.target.registry, entry.args, saves=())
        fields = {key: value for key, value in fields.items() if key in _FIELDS}
        if function := self.target.bound.get(entry.kernel.function.name):
            fields["torch_kernel"] = named(function)
        extras = {
            "offsets": self.target.offsets(entry),
            "inplace": self.is_update and entry.inplace,
            "flat": self.is_flat,
        }
        return fields | {key: literal(value) for key, value in extras.items() if value}

    def _formula(self, has_gradient: bool) -> Values | None:
        """A formula that is a function of its own: beside a kernel, or with a backward entry."""
        entry, formula = self.entry, self.entry.formula
        if formula is None or entry.is_backward or entry.torch or not (self.kernel or has_gradient):
            return None
        return Values(
            name=f"{self.stem}_formula",
            has_steps=not formula.is_invoke,
            parameters=commas(f"{theirs(arg.name)}: Any" for arg in entry.args),
            lines=formula_lines(self.target, self.scope, entry, formula),
        )

    def _kernel_op(self) -> Values:
        flat = [Output("", Kind.TENSORS, self.entry.position)]
        is_inner = self.has_composite or self.is_update
        return Values(
            name=self.kernel_op,
            registered=f"{self.stem}_kernel" if is_inner else self.entry.name,
            is_public=not (is_inner or self.has_function),
            schema=signature.schema(self.kernel_args, flat if self.is_flat else self.outputs),
            parameters=signature.parameters(self.kernel_args),
            returns=signature.returns(flat if self.is_flat else self.outputs),
            arguments=_names(self.kernel_args),
            is_shardable=bool(self.entry.inputs),
        )

    def _composite(self, has_gradient: bool) -> list[Values]:
        entry, arguments = self.entry, _names(self.args)
        if not self.has_composite:
            return []
        decorator = ""
        if entry.torch:
            decorator = "rt.by_rule(OP)" if self.target.runs_by_rule(entry) else ""
            lines = [*signature.dtype_conversions(entry), *torch_lines(entry.torch)]
        elif self.kernel:
            draw = f"rt.draw({_names(entry.inputs)})"
            call = f"{self.kernel_op}({commas(filter(None, [arguments, draw * self.draws]))})"
            grouped = f"rt.grouped(OP.structure({arguments}), {call})"
            lines = [f"return {grouped if self.is_flat else call}"]
        elif has_gradient:
            lines = [f"return {self.stem}_formula({arguments})"]
        else:
            assert entry.formula is not None
            lines = formula_lines(self.target, self.scope, entry, entry.formula)
            decorator = "" if entry.formula.is_invoke else "rt.in_float32"
        lists = [a.name for a in entry.attributes if a.kind.value.endswith("s") and not self.kernel]
        tuples = Block("", [f"{theirs(name)} = tuple({theirs(name)})" for name in lists])
        return [
            Values(
                name=self.op,
                registered=f"{self.stem}_op" if self.is_update else entry.name,
                doc=None if self.has_function or self.is_update else "",
                decorator=decorator,
                schema=signature.schema(self.args, self.outputs),
                parameters=signature.parameters(self.args),
                returns=signature.returns(self.outputs),
                body=[tuples, *([] if self.kernel else default_dtype(entry)), Block("", lines)],
            )
        ]

    def _locals(self, outputs: Sequence[Output], kept: Sequence[Output]) -> list[str]:
        taken = {arg.name for arg in self.args}
        names = (f"{o.name}_out" if o.name in taken else theirs(o.name) for o in outputs)
        return [name if out in kept else "_" for name, out in zip(names, outputs, strict=True)]

    def _unwritten(self) -> list[Output]:
        written = {output for _, output in self.entry.inplace}
        return [output for output in self.visible if output.name not in written]

    def _inplace_op(self) -> list[Values]:
        """As PyTorch asks of an op that writes, it returns only its other outputs."""
        entry = self.entry
        if not has_inplace_form(entry):
            return []
        by_output = {output: name for name, output in entry.inplace}
        arguments, others = _names(self.args), self._unwritten()
        targets = commas(
            theirs(by_output[o.name]) if o.name in by_output else "None" for o in self.outputs
        )
        keywords = ", is_update=True" if self.is_update and entry.gradient is None else ""
        call = f"rt.run_in_place({self.op}, [{arguments}], [{targets}]{keywords})"
        lines = [call]
        if others:
            names = self._locals(self.outputs, others)
            lines = [f"{commas(names)} = {call}", f"return {commas(self._locals(others, others))}"]
        return [
            Values(
                name=f"{self.stem}_in_place",
                registered=function_names(entry)[-1],
                doc=None,
                decorator="",
                schema=signature.schema(self.args, others, by_output.values()),
                parameters=signature.parameters(self.args),
                returns=signature.returns(others),
                body=[Block("", lines)],
            )
        ]

    def _public(self, name: str, lines: list[str], doc: str = "") -> Values:
        return Values(
            name=theirs(name),
            doc=doc,
            parameters=signature.public_parameters(self.entry, self.args),
            returns=signature.returns(self.visible),
            lines=[*signature.conversions(self.entry), *lines],
        )

    def _function(self) -> list[Values]:
        if not self.has_function or self.is_update:
            return []
        call = f"{self.op}({_names(self.args)})"
        lines = [f"return {call}"]
        if self.visible != self.outputs:
            results = commas(self._locals(self.visible, self.visible))
            lines = [
                f"{commas(self._locals(self.outputs, self.visible))} = {call}",
                f"return {results}",
            ]
        return [self._public(self.entry.name, lines)]

    def _inplace_function(self) -> list[Values]:
        entry = self.entry
        if not has_inplace_form(entry):
            return []
        by_output = {output: theirs(name) for name, output in entry.inplace}
        call, others = f"{self.stem}_in_place({_names(self.args)})", self._unwritten()
        own = zip(self.visible, self._locals(self.visible, self.visible), strict=True)
        lines = [
            f"{commas(self._locals(others, others))} = {call}" if others else call,
            f"return {commas(by_output.get(output.name, name) for output, name in own)}",
        ]
        described = " and ".join(f"`{name}`" for name, _ in entry.inplace)
        return [
            self._public(
                function_names(entry)[-1], lines, f" The result is written into {described}."
            )
        ]


def _as_text(mirror: Argument) -> Argument:
    """One string, which DTensor can hash."""
    return mirror._replace(kind=Kind.STR, default=Constant(""))
