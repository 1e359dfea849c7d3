"""Turns drafts into entries, each when it is first asked for."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Mapping

from ..bind import Binder
from ..checks.entries import check_entry, check_keys, check_links, is_claimed
from ..checks.rules import check_rule
from ..diagnostics import Report
from ..model import Entry, Formula, Gradient, Registry
from ..names import misplaced
from ..parse import limits
from ..parse.draft import Draft, Words
from ..parse.samples import read_samples
from .backward import lay_over
from .formulas import FormulaLinker
from .steps import bind_steps


class Linker:
    """Links one set of drafts. `builtins` is the linker of the built-in ones, if others serve."""

    def __init__(
        self,
        drafts: Mapping[str, Draft],
        report: Report,
        binder: Binder,
        builtins: Linker | None = None,
        *,
        is_builtin: bool = False,
        unreadable: Collection[str] = (),
    ) -> None:
        self.drafts, self.report, self.binder = drafts, report, binder
        self.builtins, self.is_builtin = builtins, is_builtin
        self._unreadable = unreadable  # entries that exist but could not be read; "" is any
        self._orders: dict[Draft, int] = {}
        self._bodies: dict[Draft, Entry | None] = {}
        self._entries: dict[Draft, Entry | None] = {}
        self._op_names: list[str] = []
        unchecked = () if is_builtin else drafts.values()  # built-in ones are read only when used
        self._claimed = {draft.backward.text for draft in unchecked if draft.backward}

    def registry(self) -> Registry:
        for name in sorted(self.drafts):
            self.entry(self.drafts[name])
        entries = {d.name.text: entry for d, entry in self._entries.items() if entry}
        reached = self.builtins._closure(entries.values()) if self.builtins else {}
        return Registry(dict(sorted(entries.items())), dict(sorted(reached.items())))

    def _closure(self, users: Iterable[Entry]) -> dict[str, Entry]:
        """Those of this linker's entries that `users` reach, directly or not."""
        reached: dict[str, Entry] = {}
        pending = list(users)
        while pending:
            user = pending.pop()
            callees = user.formula.callees.values() if user.formula else ()
            names = [callee.name for callee in callees if callee.is_builtin]
            if user.gradient and user.gradient.is_builtin:
                names.append(user.gradient.entry.name)
            for name in names:
                if name not in reached and (entry := self.entry(self.drafts[name])):
                    reached[name] = entry
                    pending.append(entry)
        return reached

    def may_be_unreadable(self, name: str) -> bool:
        return name in self._unreadable or "" in self._unreadable

    def find_op(self, name: str) -> tuple[Draft, bool] | None:
        """The entry that a call of `name` reaches, and whether it is built in."""
        if name in self.drafts:
            return self.complete(self.drafts[name]), self.is_builtin
        if name not in self._unreadable and (draft := self.builtin_draft(name)):
            return draft, True
        return None

    def builtin_draft(self, name: str) -> Draft | None:
        found = self.builtins.find_op(name) if self.builtins else None
        return found[0] if found else None

    def op_names(self) -> list[str]:
        if not self._op_names:
            self._op_names = [*self.drafts, *(self.builtins.drafts if self.builtins else ())]
        return self._op_names

    def complete(self, draft: Draft) -> Draft:
        """The draft with its whole signature, which may come from the entries before it."""
        chain: list[Draft] = []
        link: Draft | None = draft
        while link is not None and link not in self._orders:
            self._orders[link] = -1
            chain.append(link)
            link = self._forward_of(link)
        for link in reversed(chain):
            self._complete(link)
        return draft

    def _forward_of(self, draft: Draft) -> Draft | None:
        """None also where it is in doubt, for a reason that is reported elsewhere."""
        forward = self.drafts.get(draft.forward.name.text) if draft.forward else None
        if forward is None or forward.name.text in self._unreadable:
            return None
        is_stray = draft.name.text in self._claimed and not is_claimed(draft, forward)
        return None if is_stray else forward

    def _complete(self, draft: Draft) -> None:
        forward, order = self._forward_of(draft), 0
        _apply_flags(draft)
        if draft.forward and forward:
            at, order = draft.forward.name.position, self._orders[forward] + 1
            if order == 0:
                message = f"'{draft.name.text}' differentiates itself, through a cycle of entries"
                self.report.error(at, message)
            elif order == limits.GRADIENT_ORDER + 1:
                limit = limits.GRADIENT_ORDER
                self.report.error(at, f"this chain is over the limit of {limit} backward entries")
            elif order <= limits.GRADIENT_ORDER and forward.args is not None and forward.outputs:
                lay_over(draft, forward, self.report)
                _apply_flags(draft)
        if draft.invoke and draft.outputs:
            _drop_outputs(draft)
        check_keys(draft, self.report)
        self._orders[draft] = order

    def body(self, draft: Draft) -> Entry | None:
        """The entry without its gradient. None where its signature is unknown."""
        if draft not in self._bodies:
            self._bodies[draft] = self._body(self.complete(draft))
        return self._bodies[draft]

    def _body(self, draft: Draft) -> Entry | None:
        report = self.report
        check_links(draft, self.drafts, self.may_be_unreadable, report)
        formula = FormulaLinker(self, draft, draft.script).link() if draft.script else None
        if draft.samples is not None:
            draft.data["samples"] = read_samples(draft, report)
        steps = bind_steps(self, draft)
        check_rule(draft, steps.kernel, report)
        check_entry(draft, report)
        if draft.args is None or draft.outputs is None:
            return None
        local_shape = draft.local_shape.text if draft.local_shape else None
        if local_shape and draft.outputs and all(o.name != local_shape for o in draft.outputs):
            local_shape = draft.outputs[0].name
        return Entry(
            name=draft.name.text,
            position=draft.name.position,
            args=draft.args,
            outputs=draft.outputs,
            is_backward=draft.is_backward,
            description=draft.description,
            kernel=steps.kernel,
            infer_meta=steps.infer_meta,
            spmd_rule=steps.rule,
            local_shape=local_shape,
            global_shape=draft.global_shape.text if draft.global_shape else None,
            formula=formula,
            composite=steps.composite,
            reference=steps.reference,
            data_type=draft.params(draft.data_type),
            promote=_texts(draft.promote),
            floating=_texts(draft.floating),
            skip_transform=_texts(draft.skip_transform),
            support_trans_dtype=_texts(draft.support_trans_dtype),
            no_need_buffer=_texts(draft.no_need_buffer),
            inplace=tuple((a.text, b.text) for a, b in draft.inplace),
            view=tuple((a.text, b.text) for a, b in draft.view),
            methods=_texts(draft.methods),
            operator=draft.operator.text if draft.operator else None,
            data=draft.data,
        )

    def entry(self, draft: Draft) -> Entry | None:
        if draft not in self._entries:
            self._entries[draft] = None  # ends a cycle, which is reported elsewhere
            body = self.body(draft)
            self._entries[draft] = self._with_gradient(draft, body) if body else None
        return self._entries[draft]

    def _gradient(self, draft: Draft) -> Gradient | None:
        backward = self.drafts.get(draft.backward.text) if draft.backward else None
        is_linked = (
            backward and self._forward_of(backward) is draft and self.complete(backward).scope
        )
        if backward and is_linked and (entry := self.entry(backward)):
            return Gradient(entry, backward.links, backward.results, self.is_builtin)
        return None

    def _with_gradient(self, draft: Draft, body: Entry) -> Entry:
        if draft.backward is None:
            return body
        gradient = self._gradient(draft)
        if self.report.lenient and (gradient is None or self._lacks_functions(gradient.entry)):
            gradient = self._builtin_gradient(body) or gradient
        if gradient is None:
            return body._replace(missing_backward=draft.backward.text)
        return body._replace(gradient=gradient)

    def _lacks_functions(self, entry: Entry, depth: int = 0) -> bool:
        functions = [step.function for step in (entry.kernel, entry.infer_meta) if step]
        if entry.spmd_rule and entry.spmd_rule.function:
            functions.append(entry.spmd_rule.function)
        if entry.composite and not entry.kernel and not entry.formula:
            functions.append(entry.composite)
        if any(function.module is None for function in functions):
            return True
        return entry.formula is not None and self._calls_missing(entry.formula, depth)

    def _calls_missing(self, formula: Formula, depth: int) -> bool:
        for callee in formula.callees.values():
            if callee.function and callee.function.module is None:
                return True
            if formula.is_invoke and callee.name in self.drafts and depth < limits.GRADIENT_ORDER:
                target = self.body(self.drafts[callee.name])
                if target and self._lacks_functions(target, depth + 1):
                    return True
        return False

    def _builtin_gradient(self, body: Entry) -> Gradient | None:
        """The gradient of the built-in entry that has this one's name and signature."""
        ours = self._builtin_like(body, body.name)
        if ours is None or self.builtins is None:
            return None
        gradient = self.builtins._gradient(ours)
        if gradient is None and (target := _alias_target(ours)):
            ours = self._builtin_like(ours, target)
            return self.builtins._gradient(ours) if ours else None
        return gradient

    def _builtin_like(self, entry: Entry | Draft, name: str) -> Draft | None:
        ours = self.builtin_draft(name)
        if ours is None or _kinds(ours) != _kinds(entry):
            return None
        names, our_names = ([arg.name for arg in each.args or ()] for each in (entry, ours))
        return ours if misplaced(names, our_names) is None else None


def _alias_target(draft: Draft) -> str | None:
    """The op that `draft` is another name for: it passes on its own arguments, in order."""
    if draft.invoke is None:
        return None
    name, _, passed = ast.unparse(draft.invoke.statements[0].value).partition("(")
    return name if passed == ", ".join(arg.name for arg in draft.args or ()) + ")" else None


def _kinds(entry: Entry | Draft) -> tuple[object, ...]:
    return [arg.kind for arg in entry.args or ()], [out.kind for out in entry.outputs or ()]


def _texts(names: Words) -> tuple[str, ...]:
    return tuple({name.text: None for name in names}) if names else ()


def _apply_flags(draft: Draft) -> None:
    optional, intermediate = _texts(draft.optional), _texts(draft.intermediate)
    if draft.args and optional:
        draft.args = tuple(
            arg._replace(optional=True) if arg.name in optional and arg.kind.is_tensor else arg
            for arg in draft.args
        )
    if draft.outputs and (optional or intermediate):
        draft.outputs = tuple(
            o._replace(
                optional=o.optional or o.name in optional, intermediate=o.name in intermediate
            )
            for o in draft.outputs
        )


def _drop_outputs(draft: Draft) -> None:
    """C++ passes an `_impl` its outputs, and a call returns no intermediate ones."""
    assert draft.invoke is not None and draft.outputs is not None
    call = draft.invoke.statements[0].value
    assert isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
    if call.func.id.endswith("_impl"):
        outputs = {out.name for out in draft.outputs} - {arg.name for arg in draft.args or ()}
        call.args = [a for a in call.args if not (isinstance(a, ast.Name) and a.id in outputs)]
    elif draft.is_backward:
        draft.outputs = tuple(out for out in draft.outputs if not out.intermediate)
        draft.intermediate = ()
