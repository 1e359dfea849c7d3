"""Resolves the calls of a formula, and checks them against what they reach."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from ..functions import Purpose
from ..model import Argument, Assignment, Callee, Formula, Function, Kind
from ..names import counted
from ..parse.draft import Draft
from ..parse.formula import Script, Statement, is_none
from ..parse.nodes import Word
from ..parse.reads import Reads
from .catalog import Catalog

# Python's own functions, with the fewest and the most arguments that each takes.
PYTHON_FUNCTIONS = {
    **dict.fromkeys(("len", "list", "int", "float"), (1, 1)),
    "range": (1, 3),
    "enumerate": (1, 2),
    "zip": (1, 99),
}
# Where only numbers are computed, these are Python's too, and no ops.
_ON_NUMBERS = {"sum": (1, 1), "min": (1, 99), "max": (1, 99)}


class FormulaLinker:
    """`may_write` lets the script call in-place ops."""

    def __init__(
        self, catalog: Catalog, draft: Draft, script: Script, may_write: bool = False
    ) -> None:
        self.catalog, self.report = catalog, catalog.report
        self.draft, self.script, self.may_write = draft, script, may_write
        self.callees: dict[str, Callee] = {}
        self.ops: dict[str, Draft] = {}
        self.scope = {**(draft.scope or {}), **{arg.name: arg for arg in draft.args or ()}}
        self.passed: dict[ast.Call, dict[str, ast.expr]] = {}

    def link(self) -> tuple[Formula, list[Reads]]:
        """The formula, and what each of its statements reads."""
        assignments, all_reads = [], []
        for statement in self.script.statements:
            free = Reads(statement.value).free
            for node in statement.nodes:
                if isinstance(node, ast.Call):
                    self._link_call(node, free)
            reads = Reads(statement.value, self._unread)
            all_reads.append(reads)
            assignments.append(self._assignment(statement, reads))
            for target in statement.targets:
                self.scope.pop(target.text, None)
        callees = dict(sorted(self.callees.items()))
        return Formula(tuple(assignments), callees, self.script.is_invoke), all_reads

    def _assignment(self, statement: Statement, reads: Reads) -> Assignment:
        if not statement.targets:
            targets = tuple(output.name for output in self.draft.outputs or ())
            position = self.script.at(statement.value)
        else:
            targets = tuple(target.text for target in statement.targets)
            position = statement.targets[0].position
        self._check_results(targets, statement.value)
        return Assignment(
            targets, statement.value, position, frozenset(reads.names), frozenset(reads.values)
        )

    def _unread(self, call: ast.Call) -> list[ast.expr]:
        name = _name_of(call)
        if name in self.ops:
            passed = self.passed.get(call, {})
            return [passed[n.text] for n in self.ops[name].no_need_buffer if n.text in passed]
        callee = self.callees.get(name)
        if callee and callee.function and (self.script.is_invoke or not callee.function.module):
            # What a Python function reads cannot be seen, so the entry's own word holds.
            declared = {word.text for word in self.draft.no_need_buffer}
            return [a for a in call.args if isinstance(a, ast.Name) and a.id in declared]
        return []

    def _link_call(self, call: ast.Call, free: set[ast.Name]) -> None:
        assert isinstance(call.func, ast.Name)
        name = self.script.word(call.func)
        pythons = PYTHON_FUNCTIONS | (_ON_NUMBERS if self.script.key == "flops" else {})
        if name.text in pythons:
            fewest, most = pythons[name.text]
            if call.keywords or not fewest <= len(call.args) <= most:
                takes = counted(fewest, "argument") if fewest == most else "arguments"
                self.report.error(
                    name.position, f"'{name.text}' takes {takes} by position, as in Python"
                )
            return
        found = self.catalog.find_op(name.text)
        if found is None and self.may_write and name.text.endswith("_"):
            plain = self.catalog.find_op(name.text[:-1])
            found = plain if plain and plain[0].inplace and not plain[0].is_backward else None
        if found is None:
            self._link_function(name, call)
            return
        op, is_builtin = found
        if not op.is_callable:
            message = f"'{name.text}' is a backward entry without a kernel, so it is not an op"
            self.report.error(name.position, message)
        elif name.text.endswith("_") and not (op.is_backward or self.may_write):
            self._refuse_inplace(name)
        else:
            self.ops[name.text] = op
            self.callees[name.text] = Callee(name.text, is_builtin)
            if op.args is not None:
                self._match(name, call, op, free)

    def _refuse_inplace(self, name: Word) -> None:
        message = f"a formula cannot call the in-place op '{name.text}'"
        if self.may_write:
            message = f"'{name.text[:-1]}' has no in-place form"
        elif self.script.key == "python":
            message = f"only a function whose name ends in '_' can call the in-place '{name.text}'"
        self.report.error(name.position, message)

    def _link_function(self, name: Word, call: ast.Call) -> None:
        binder = self.catalog.binder
        purpose = Purpose.COMPOSITE if name.text.endswith("_impl") else Purpose.HELPER
        found = binder.find(purpose, name.text)
        if found and found.attribute != name.text:
            found = None  # a formula is Python, where a name is matched as written
        keywords = [keyword.arg or "" for keyword in call.keywords]
        is_starred = any(isinstance(argument, ast.Starred) for argument in call.args)
        function = Function(name.text, name.position)
        if name.text.endswith("_") and not found and self.catalog.find_op(name.text[:-1]):
            self._refuse_inplace(name)
        elif found is None and purpose is Purpose.COMPOSITE:
            function = binder.missing(purpose, name)
        elif found is None:
            if binder.is_complete and not self.catalog.may_be_unreadable(name.text):
                valid = [*self.catalog.op_names(), *binder.names(purpose), *PYTHON_FUNCTIONS]
                message = f"no op or helper named '{name.text}'"
                self.report.unknown(name.position, message, name.text, valid, tolerable=True)
        elif is_starred or found.signature.takes(len(call.args), keywords):
            function = found.function(name)
        else:
            given = ", ".join([counted(len(call.args), "argument"), *(f"{k}=" for k in keywords)])
            function = binder.refuse(purpose, name, found, f"cannot be called with {given}")
        if name.text not in self.callees or function.module is None:
            self.callees[name.text] = Callee(name.text, function=function)

    def _match(self, name: Word, call: ast.Call, op: Draft, free: set[ast.Name]) -> None:
        """Pairs the call's arguments with the op's parameters."""
        params = {arg.name: arg for arg in op.args or ()}
        shown = f"{name.text}({', '.join(params)})"
        for argument in call.args:
            if isinstance(argument, ast.Starred):
                self.report.error(self.script.at(argument), "'*' cannot pass arguments to an op")
                return
        if len(call.args) > len(params):
            message = f"{shown} takes {counted(len(params), 'argument')}, not {len(call.args)}"
            self.report.error(self.script.at(call.args[len(params)]), message)
            return
        passed = self.passed[call] = dict(zip(params, call.args, strict=False))
        if not self._match_keywords(name, call, params, passed):
            return
        required = (arg.name for arg in params.values() if arg.default is None and not arg.optional)
        if (lacking := [n for n in required if n not in passed]) and not op.unknown_names:
            self.report.error(name.position, f"this call of {shown} lacks '{lacking[0]}'")
            return
        for parameter, argument in passed.items():
            if reason := self._wrong_kind(argument, params[parameter], op, free):
                self.report.error(self.script.at(argument), f"'{parameter}' of {shown} {reason}")
                return

    def _match_keywords(
        self,
        name: Word,
        call: ast.Call,
        params: Mapping[str, Argument],
        passed: dict[str, ast.expr],
    ) -> bool:
        expected = len(passed) + len(call.keywords)
        for keyword in call.keywords:
            given, at = keyword.arg or "", self.script.at(keyword)
            if given not in params:
                self.report.unknown(at, f"'{name.text}' has no argument '{given}'", given, params)
            elif given in passed:
                self.report.error(at, f"this call of '{name.text}' gives '{given}' twice")
            else:
                passed[given] = keyword.value
        return len(passed) == expected

    def _wrong_kind(
        self, argument: ast.expr, param: Argument, op: Draft, free: set[ast.Name]
    ) -> str | None:
        is_known = isinstance(argument, ast.Name) and argument in free
        known = self.scope.get(argument.id) if is_known and isinstance(argument, ast.Name) else None
        if known and known.kind.is_tensor:
            if known.kind is param.kind or (known.kind, param.kind) == (Kind.TENSOR, Kind.SCALAR):
                return None
            return f"is {_noun(param.kind)}, and '{known.name}' is {_noun(known.kind)}"
        if not param.kind.is_tensor or not (known or isinstance(argument, ast.Constant)):
            return None
        if param.optional if is_none(argument) else any(n.text == param.name for n in op.promote):
            return None
        if op.faulty or op.unknown_names:
            return None
        return f"is {_noun(param.kind)}, and this is not"

    def _check_results(self, targets: tuple[str, ...], value: ast.expr) -> None:
        op = self.ops.get(_name_of(value)) if isinstance(value, ast.Call) else None
        if op is None or op.outputs is None or not targets or op.unknown_names:
            return
        results = [output for output in op.outputs if not output.intermediate]
        is_output = any(output.name == targets[0] for output in self.draft.outputs or ())
        if len(results) in (0, len(targets)) or (len(targets) == 1 and not is_output):
            return
        if len(results) != 1 or results[0].kind is not Kind.TENSORS:
            message = f"'{op.name.text}' returns {counted(len(results), 'result')}"
            self.report.error(self.script.at(value), f"{message}, not {len(targets)}")


def _name_of(call: ast.Call) -> str:
    assert isinstance(call.func, ast.Name)
    return call.func.id


def _noun(kind: Kind) -> str:
    return {Kind.TENSOR: "a tensor", Kind.TENSORS: "a list of tensors"}.get(kind, "an attribute")
