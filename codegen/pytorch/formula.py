"""Formulas and `torch` keys as Python over torch tensors."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from ..emit.formula import Writer
from ..emit.scope import Scope, theirs
from ..emit.text import commas, literal
from ..model import Argument, Assignment, Callee, Entry, Formula, Function, Kind
from ..parse.literals import DTYPES
from .target import Target

_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Invert)


class TorchScope(Scope):
    imports: ClassVar = {
        "Any": ("typing", "Any"),
        "Sequence": ("collections.abc", "Sequence"),
        "torch": ("torch", ""),
        "F": ("torch.nn.functional", ""),
        "Tensor": ("torch", "Tensor"),
        "rt": ("gradsmith.pytorch.v1", ""),
        "built_in": (".", "_built_in"),
    }
    locals: ClassVar = {"OP", "ops", "ctx", "inputs", "output", "grads", "_backward"}

    def __init__(self) -> None:
        super().__init__("rt.helper")

    def ops(self) -> str:
        self.bound["ops"] = "rt.package_of(__name__)"
        return "ops"

    def close(self, body: str) -> str:
        if re.search(theirs(r"(ctx|inputs|output)\b"), body):  # then ours are renamed
            body = body.replace(
                ".register_autograd(_backward, setup_context=_setup_context)",
                ".register_autograd(_backward, setup_context=rt.by_position(_setup_context))",
            )
        return super().close(body)


def _code(text: str) -> ast.expr:
    return ast.Name(text, ast.Load())


def _may_step_back(index: ast.expr) -> bool:
    parts = index.elts if isinstance(index, ast.Tuple) else [index]
    steps = (part.step for part in parts if isinstance(part, ast.Slice))
    return any(step and not isinstance(step, ast.Constant) for step in steps)


def bound_function(target: Target, scope: Scope, function: Function) -> str:
    """An expression for a function over tensors, which only a `--bind-torch` module can have."""
    return scope.function(
        target.bound.get(function.name, function._replace(module=None)), "rt.bind"
    )


def op_function(target: Target, scope: TorchScope, name: str, is_builtin: bool) -> str:
    if not is_builtin:
        return f"{scope.ops()}.{name}"
    entry = target.registry.builtins[name]
    if target.lacking(entry):
        return f"rt.missing({literal(f'a torch call for {name}')})"
    return plain_function(entry) or f"built_in.{name}"


def plain_function(entry: Entry) -> str | None:
    """`torch.exp`, where the op is that and no more."""
    match entry.torch and [line.value for line in entry.torch.assignments], entry.args:
        case [ast.Call(ast.Attribute(ast.Name("torch"), name), [ast.Name()], [])], [only]:
            return f"torch.{name}" if only.kind is Kind.TENSOR and not entry.promote else None
    return None


class TorchWriter(Writer):
    """`args` are in scope. New tensors go to the device and the mesh of the tensor `like`."""

    scope: TorchScope

    def __init__(
        self, target: Target, scope: TorchScope, args: Sequence[Argument], like: str | None
    ) -> None:
        super().__init__(target.registry, scope, {a.name for a in args if a.kind is Kind.INTS})
        self.target, self.like = target, like
        self.dtypes = {arg.name for arg in args if arg.kind is Kind.DTYPE}
        self.masks: set[str] = set()  # the names that may hold a bool tensor
        self.plain = {arg.name for arg in args if not arg.kind.is_tensor}  # hold no tensor

    def statement(self, assignment: Assignment, callees: Mapping[str, Callee]) -> str:
        if self._may_be_mask(assignment.value, callees):
            self.masks.update(assignment.targets)
        if not self._may_be_tensor(assignment.value, callees):
            self.plain.update(assignment.targets)
        return super().statement(assignment, callees)

    def _may_be_tensor(self, node: ast.AST, callees: Mapping[str, Callee]) -> bool:
        match node:
            case ast.Name(name):
                return name not in self.plain
            case ast.Attribute() | ast.Call(ast.Name("len" | "range")):
                return False
            case ast.Call(ast.Name(name)) if name in callees:
                return not callees[name].function or name.endswith("_impl")
        return any(self._may_be_tensor(part, callees) for part in ast.iter_child_nodes(node))

    def _may_be_mask(self, node: ast.expr, callees: Mapping[str, Callee]) -> bool:
        match node:
            case ast.Name(name):
                return name in self.masks
            case ast.IfExp(_, body, orelse):
                return any(self._may_be_mask(side, callees) for side in (body, orelse))
            case ast.Call(ast.Name(name)) if name in callees and not callees[name].function:
                entry = self.registry.target(callees[name])
                is_constant = entry.kernel and not (entry.gradient or entry.is_backward)
                return bool(is_constant) or any(
                    self._may_be_mask(a, callees) for a in node.args[:1]
                )
        operator = getattr(node, "op", None)
        return isinstance(node, ast.Compare) or isinstance(operator, _BITWISE)

    def _rewrite(self, node: Any, callees: Mapping[str, Callee]) -> Any:
        new = super()._rewrite(node, callees)
        if isinstance(node, ast.Attribute) and node.attr == "size":
            return ast.Call(ast.Attribute(new.value, "nelement", ast.Load()), [], [])
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):  # PyTorch refuses bools
            for side in ("left", "right"):
                if self._may_be_mask(getattr(node, side), callees):
                    setattr(new, side, ast.Call(_code("rt.numeric"), [getattr(new, side)], []))
        is_floored = isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv)
        if is_floored and self._may_be_tensor(node, callees):  # PyTorch's backward pass raises
            return ast.Call(_code("rt.detached"), [new], [])
        if isinstance(node, ast.Subscript) and _may_step_back(node.slice):
            new.value = ast.Call(_code("rt.Reversible"), [new.value], [])
        if isinstance(node, ast.Compare) and self._compares_dtypes(node):
            # A torch dtype equals no name.
            sides = (
                ast.Call(_code("rt.dtype_name"), [s], []) for s in (new.left, *new.comparators)
            )
            new.left, *new.comparators = sides
        return new

    def _compares_dtypes(self, node: ast.Compare) -> bool:
        return not isinstance(node.ops[0], (ast.Is, ast.IsNot)) and any(
            (isinstance(part, ast.Attribute) and part.attr == "dtype")
            or (isinstance(part, ast.Name) and part.id in self.dtypes)
            or (isinstance(part, ast.Constant) and part.value in DTYPES)
            for part in ast.walk(node)
        )

    def _call(self, node: ast.Call, callees: Mapping[str, Callee]) -> ast.expr:
        callee = callees.get(ast.unparse(node.func))
        if callee is None or (callee.function and not callee.name.endswith("_impl")):
            return super()._call(node, callees)
        args, keywords = self._rewrite(node.args, callees), self._rewrite(node.keywords, callees)
        if callee.function:
            function = bound_function(self.target, self.scope, callee.function)
            return ast.Call(_code(function), args, keywords)
        entry = self.registry.target(callee)
        function = op_function(self.target, self.scope, callee.name, callee.is_builtin)
        if function.startswith("torch."):  # whose argument has another name
            args, keywords = [*args, *(keyword.value for keyword in keywords)], []
        call = ast.Call(_code(function), args, keywords)
        if self.like and not entry.inputs:
            return ast.Call(_code("rt.beside"), [_code(self.like), call], [])
        return call


def formula_lines(target: Target, scope: TorchScope, entry: Entry, formula: Formula) -> list[str]:
    """The body of a function that takes the entry's arguments and returns its outputs."""
    inputs = [theirs(arg.name) for arg in entry.inputs]
    like = f"[{commas(inputs)}]" if inputs and entry.inputs[0].optional else "".join(inputs[:1])
    writer = TorchWriter(target, scope, entry.args, like)
    lines = [writer.statement(line, formula.callees) for line in formula.assignments]
    return [*lines, f"return {commas(theirs(output.name) for output in entry.outputs)}"]


def torch_lines(formula: Formula) -> list[str]:
    """The same from a `torch` key."""
    lines = []
    for line in formula.assignments:
        value = copy.deepcopy(line.value)
        for node in ast.walk(value):
            if isinstance(node, ast.Name) and node.id in line.reads:
                node.id = theirs(node.id)
            elif isinstance(node, ast.Name) and node.id == "beside":
                node.id = "rt.beside"
        opening = f"{theirs(line.targets[0])} =" if line.targets else "return"
        lines.append(f"{opening} {ast.unparse(value)}")
    return lines
