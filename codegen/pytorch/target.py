"""What a registry becomes in PyTorch: the functions that are bound, and what cannot be had."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ..bind import Binder, Call
from ..diagnostics import Diagnostic, Fault, Report, Severity
from ..emit.needs import Needs
from ..emit.signature import has_rule
from ..functions import Purpose
from ..model import Constant, Entry, Formula, Function, Position, Registry
from ..parse.nodes import Text, Word
from ..parse.source import read_text


@dataclass
class Target:
    """`namespace` is the name of the package, and of its ops under `torch.ops`."""

    registry: Registry
    namespace: str
    bound: dict[str, Function] = field(default_factory=dict)  # by their names in the registry

    @property
    def ops(self) -> list[Entry]:
        """A backward entry without a kernel is no op: it lives in its forward's `backward`."""
        return [e for e in self.registry.entries.values() if e.kernel or not e.is_backward]

    def lacking(self, entry: Entry) -> str | None:
        """For a built-in op: the one that keeps it from being written as torch calls."""
        if entry.torch:
            return None
        if entry.formula is None or entry.is_backward:
            return entry.name
        for callee in entry.formula.callees.values():
            if callee.function and callee.name.endswith("_impl"):
                return entry.name
            if not callee.function and (found := self.lacking(self.registry.target(callee))):
                return found if entry.kernel is None else entry.name
        return None

    def reads_shard(self, entry: Entry) -> bool:
        """Whether its kernel, in NumPy or in PyTorch, asks where its block lies."""
        function = entry.kernel and entry.kernel.function
        kernels = (function, self.bound.get(function.name)) if function else ()
        return any("shard" in kernel.keywords for kernel in kernels if kernel)

    def runs_by_rule(self, entry: Entry) -> bool:
        """Whether its `torch` key runs on shards, as its kernel would. Else DTensor splits it."""
        has_rows = has_rule(entry) or not entry.is_backward
        return bool(
            entry.torch and entry.kernel and entry.inputs and has_rows
        ) and not self.reads_shard(entry)

    def offsets(self, entry: Entry) -> str | None:
        """The factors that DTensor must not shard, or `*` for all."""
        if has_rule(entry) and entry.spmd_rule and entry.spmd_rule.offsets is not None:
            return entry.spmd_rule.offsets or None
        if not self.reads_shard(entry):
            return None
        if entry.is_backward and not has_rule(entry):  # it mirrors a row that its forward allowed
            owners = (e for e in self.ops if e.gradient and e.gradient.entry.name == entry.name)
            if any(_declares_offsets(owner) for owner in owners):
                return None
        return "*"


def _declares_offsets(entry: Entry) -> bool:
    return entry.spmd_rule is not None and entry.spmd_rule.offsets is not None


def has_inplace_form(entry: Entry) -> bool:
    """A torch op cannot give its target another shape."""
    changes_shape = (entry.view or entry.global_shape) and not entry.name.endswith("_")
    return bool(entry.inplace) and not entry.is_backward and not changes_shape


def load_target(
    registry: Registry, namespace: str, bind: Sequence[str] = (), allow_missing: bool = False
) -> tuple[Target | None, list[Diagnostic]]:
    """Binds the `--bind-torch` modules, and checks the registry. It is None if there are errors."""
    report = Report(lenient=allow_missing)
    for path in {entry.position.path for entry in registry.entries.values()}:
        with suppress(OSError, Fault):  # built-in entries come without their files
            report.sources[path] = read_text(path).split("\n")
    target, binder = Target(registry, namespace), Binder(bind, report, "--bind-torch")
    for entry in registry.entries.values():
        _bind(target, entry, binder)
    for module in bind if binder.is_complete else ():
        if all(function.module != module for function in target.bound.values()):
            report.add(Severity.WARNING, None, f"--bind-torch: {module} has no kernel's name")
    entries = {name: _trimmed(target, entry, report) for name, entry in registry.entries.items()}
    target.registry = registry._replace(entries=entries)
    for entry in target.ops if binder.is_complete else ():
        if not entry.torch:
            _check(target, entry, report)
            for at, message in _notes(target, entry):
                report.add(Severity.NOTE, at, message)
    return None if report.failed else target, report.diagnostics()


def _bind(target: Target, entry: Entry, binder: Binder) -> None:
    wanted: list[tuple[Purpose, Function, Sequence[str | Constant] | None]] = []
    if entry.kernel:
        wanted.append((Purpose.KERNEL, entry.kernel.function, entry.kernel.params))
    if entry.composite:
        wanted.append((Purpose.COMPOSITE, entry.composite, [arg.name for arg in entry.args]))
    for callee in entry.formula.callees.values() if entry.formula else ():
        if callee.function and callee.name.endswith("_impl"):
            wanted.append((Purpose.COMPOSITE, callee.function, None))
    tensors = {arg.name for arg in entry.inputs}
    for purpose, function, params in wanted:
        if found := binder.own(function.name):
            names = [repr(p.value) if isinstance(p, Constant) else p for p in params or ()]
            call = None if params is None else Call(names, [name in tensors for name in names])
            word = Word(function.name, Text.standing_at(function.position))
            target.bound[function.name] = binder.bind(purpose, word, found, call)


def _trimmed(target: Target, entry: Entry, report: Report) -> Entry:
    """Without the formulas that stand beside a kernel and need gradsmith's own tensors."""
    if entry.gradient and not entry.gradient.is_builtin:
        backward = _trimmed(target, entry.gradient.entry, report)
        entry = entry._replace(gradient=entry.gradient._replace(entry=backward))
    for callee in entry.formula.callees.values() if entry.formula and entry.kernel else ():
        if callee.function and callee.name.endswith("_impl") and callee.name not in target.bound:
            message = f"only the kernel of {entry.name} serves PyTorch: {_unbound(callee.function)}"
            report.add(Severity.NOTE, callee.function.position, message)
            return entry._replace(formula=None)
    return entry


def _check(target: Target, entry: Entry, report: Report) -> None:
    if entry.formula and not entry.is_backward:
        _check_formula(target, entry.formula, report)
    if (needs := Needs.of(entry)) is None:
        return
    backward = needs.entry
    if backward.formula:
        _check_formula(target, backward.formula, report)
    function = backward.composite if needs.uses_composite else None
    if function and function.module and function.name not in target.bound:
        if needs.uses_kernel:
            message = f"{backward.name} has no second derivative in PyTorch: {_unbound(function)}"
            report.add(Severity.NOTE, function.position, message)
        else:
            report.tolerate(function.position, _unbound(function))


def _unbound(function: Function) -> str:
    return (
        f"'{function.name}' takes gradsmith's tensors; use ops instead, "
        "or give a --bind-torch module a function of that name"
    )


def _check_formula(target: Target, formula: Formula, report: Report) -> None:
    for line in formula.assignments:
        calls = (node.func for node in ast.walk(line.value) if isinstance(node, ast.Call))
        for callee in filter(None, (formula.callees.get(ast.unparse(name)) for name in calls)):
            if function := callee.function:
                if callee.name.endswith("_impl") and function.name not in target.bound:
                    report.tolerate(line.position, _unbound(function))
            elif callee.is_builtin and (name := target.lacking(target.registry.target(callee))):
                through = "" if name == callee.name else f", which '{callee.name}' calls,"
                way_out = "write the formula with other ops, or give the entry a kernel instead"
                report.tolerate(line.position, f"'{name}'{through} has no torch call; {way_out}")


def _notes(target: Target, entry: Entry) -> Iterator[tuple[Position, str]]:
    rule, name = entry.spmd_rule, entry.name
    at = rule.position if rule else entry.position
    if entry.inplace and not entry.is_backward and not has_inplace_form(entry):
        yield entry.position, f"{name}_ is left out: a torch op cannot reshape its target"
    if entry.kernel is None:
        return
    if entry.view:
        yield entry.position, f"{name} returns a copy in PyTorch, whose custom ops give no views"
    if (offsets := target.offsets(entry)) == "*" and (rule or entry.is_backward):
        way_out = "list the factors along which it reads `shard` as 'offsets' to keep the rest"
        yield at, f"rows that shard {name} are left out, as DTensor tells no offset; {way_out}"
    elif rule and offsets:
        yield at, f"rows that shard {offsets} in {name} are left out, as DTensor tells no offset"
    if rule and entry.merge:
        yield at, f"merged rows of {name} are left out, as DTensor has no second stage"
    if rule and entry.local_shape:
        yield at, f"rows of {name} that need its local_shape are left out, as DTensor has none"
    if rule and "(" in rule.dims:
        yield at, f"{name} gathers a product whose dims PyTorch does not cut in proportion"
