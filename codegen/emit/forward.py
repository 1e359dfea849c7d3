"""The values for the templates of an entry's module."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..model import Argument, Constant, Entry, Kind, Output, Registry
from . import signature
from .formula import Writer
from .node import NodeWriter
from .record import infer_meta_params, missing_functions, record, views
from .scope import Scope, theirs
from .signature import is_single
from .text import commas, docstring, literal, unpacked


def function_names(entry: Entry) -> list[str]:
    """The functions that an entry's module offers."""
    has_inplace_form = entry.inplace and not entry.is_backward and not entry.name.endswith("_")
    return [entry.name, f"{entry.name}_"] if has_inplace_form else [entry.name]


class ForwardWriter:
    def __init__(self, entry: Entry, registry: Registry, scope: Scope) -> None:
        self.entry, self.registry, self.scope = entry, registry, scope
        self.mirror = signature.mirror_argument(entry)
        self.args = (*entry.args, self.mirror) if self.mirror else entry.args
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

    def values(self) -> dict[str, Any]:
        entry = self.entry
        node = NodeWriter.of(entry, self.registry, self.scope, self.locals)
        outputs = self._outputs(entry.outputs)
        summary = entry.description or f"The op `{entry.name}`."
        return {
            "name": entry.name,
            "doc": docstring(summary),
            "record": record(entry, self.args, node is not None and node.saves_inputs, self.scope),
            "function": self.function,
            "is_public": self.is_public,
            "is_missing": bool(missing_functions(entry)),
            "parameters": signature.parameters(entry, self.args),
            "returns": signature.returns(entry.outputs),
            "checks": signature.checks(entry, self.args),
            "arguments": _names(self.args),
            "inputs": _names(entry.inputs),
            "outputs": outputs,
            "formula_outputs": outputs if len(entry.outputs) == 1 else f"({outputs})",
            "formula": self._formula(),
            "kernel": self._kernel(),
            "views": self._views(),
            "visible": None if self.is_public or self.is_update else self._visible(),
            "inplace": self._inplace() if entry.inplace and not entry.is_backward else None,
            "node": node and node.values(),
        }

    def _outputs(self, outputs: Sequence[Output]) -> str:
        return commas(self.locals[output.name] for output in outputs) or "None"

    def _formula(self) -> dict[str, Any] | None:
        entry, formula = self.entry, self.entry.formula
        if formula is None or entry.is_backward:  # a backward formula lives in the grad node
            return None
        int_lists = {arg.name for arg in entry.args if arg.kind is Kind.INTS}
        writer = Writer(self.registry, self.scope, int_lists)
        return {
            "name": f"_{entry.name}_formula",
            "parameters": commas(f"{theirs(arg.name)}: Any" for arg in entry.args),
            "lines": [writer.statement(line, formula.callees) for line in formula.assignments],
            "results": commas(theirs(output.name) for output in entry.outputs),
        }

    def _key(self) -> list[str]:
        """What a plan is found by: the inputs' specs, and the attributes that metadata reads."""
        entry = self.entry
        read = (*infer_meta_params(entry), *(entry.data_type if entry.support_trans_dtype else ()))
        key = [_field(arg, "spec") for arg in entry.inputs]
        for arg in entry.attributes:
            if arg.name in read:
                is_scalar = arg.kind in (Kind.SCALAR, Kind.SCALARS)
                key.append(f"typed({theirs(arg.name)})" if is_scalar else theirs(arg.name))
        return key

    def _kernel(self) -> dict[str, Any] | None:
        entry, kernel = self.entry, self.entry.kernel
        if kernel is None:
            return None
        dense = {arg.name: theirs(arg.name) for arg in entry.attributes}
        sharded = dense | {arg.name: f"{arg.name}_in" for arg in entry.inputs}
        dense |= {arg.name: _field(arg, "data") for arg in entry.inputs}
        shapes = [a.name for a in entry.args if a.kind is Kind.INTS and a.name in kernel.params]
        if entry.local_shape:
            sharded |= dict.fromkeys(shapes, "local_shape")

        def params(values: dict[str, str]) -> str:
            given = kernel.params
            return commas(literal(p.value) if isinstance(p, Constant) else values[p] for p in given)

        rule = entry.spmd_rule if signature.has_rule(entry) else None
        reads_attributes = (rule and rule.function) or (entry.formula and not entry.is_backward)
        attributes = [theirs(arg.name) for arg in entry.attributes if reads_attributes]
        return {
            "key": commas(self._key()) or "()",
            "key_items": commas(self._key()),
            "dense_arguments": params(dense),
            "dist_arguments": params(sharded),
            "converted": unpacked(theirs(arg.name) for arg in entry.inputs),
            "resharded": unpacked(
                f"{arg.name}_in" if self._is_used(arg) else "_" for arg in entry.inputs
            ),
            "rule_arguments": commas(["plan", *attributes]),
            "mirror": self.mirror and theirs(self.mirror.name),
            "local_shape": entry.local_shape,
            "passes_local_shape": bool(entry.local_shape and shapes),
        }

    def _is_used(self, arg: Argument) -> bool:
        entry = self.entry
        is_viewed = any(base == arg.name for base, _ in views(entry))
        return is_viewed or (entry.kernel is not None and arg.name in entry.kernel.params)

    def _views(self) -> list[dict[str, str]]:
        pairs = views(self.entry)
        return [
            {
                "input": theirs(base),
                "base": "base" if len(pairs) == 1 else f"{base}_base",
                "resharded": f"{base}_in",
                "output": self.locals[view],
            }
            for base, view in pairs
        ]

    def _targets(self, kept: Sequence[str]) -> str:
        outputs = self.entry.outputs
        return commas(self.locals[out.name] if out.name in kept else "_" for out in outputs)

    def _visible(self) -> dict[str, str]:
        return {
            "name": theirs(self.entry.name),
            "returns": signature.returns(self.visible),
            "targets": self._targets([output.name for output in self.visible]),
            "results": self._outputs(self.visible),
        }

    def _inplace(self) -> dict[str, Any]:
        entry = self.entry
        is_shadowed = self.is_public and entry.name in (*self.locals, *(a.name for a in entry.args))
        written = [target for target, _ in entry.inplace]
        given = [f"{a.name}_old" if a.name in written else theirs(a.name) for a in entry.args]
        kept = [output.name for output in self.visible] + [result for _, result in entry.inplace]
        return {
            "name": theirs(function_names(entry)[-1]),
            "returns": signature.returns(self.visible),
            "described": " and ".join(f"`{target}`" for target in written),
            "written": commas(map(theirs, written)),
            "function": "OP.function" if is_shadowed else self.function,
            "arguments": commas(given),
            "spared": unpacked(given[: len(entry.inputs)]),
            "targets": self._targets(kept),
            "writes": [
                {
                    "target": theirs(target),
                    "result": self.locals[result],
                    "global_shape": result == entry.global_shape,
                }
                for target, result in entry.inplace
            ],
            "results": self._outputs(self.visible),
        }


def _names(args: Sequence[Argument]) -> str:
    return commas(theirs(arg.name) for arg in args)


def _field(arg: Argument, field: str) -> str:
    name = theirs(arg.name)
    return f"{name}._{field}" if is_single(arg) else f"{field}({name})"
