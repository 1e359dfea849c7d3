"""Turns drafts into entries, each when it is first asked for."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping

from ..checks.entries import check_entry, check_links
from ..checks.formulas import check_formula
from ..checks.rules import check_rule
from ..model import Entry, Formula, Gradient, Registry
from ..names import misplaced
from ..parse import limits
from ..parse.draft import Draft, texts
from ..parse.samples import read_samples
from ..parse.torch_call import link_torch
from .borrowed import with_rule_of
from .catalog import Catalog
from .extras import link_flops, link_merge
from .formulas import FormulaLinker
from .python import link_python
from .stand_ins import stand_in
from .steps import bind_steps


class Linker:
    """Links the drafts of one catalog."""

    def __init__(self, catalog: Catalog, borrows_rules: bool = False) -> None:
        self._borrows_rules = borrows_rules
        self.catalog, self.drafts, self.report = catalog, catalog.drafts, catalog.report
        self.builtins = Linker(catalog.builtins) if catalog.builtins else None
        self._bodies: dict[Draft, Entry | None] = {}
        self._entries: dict[Draft, Entry | None] = {}

    def registry(self) -> Registry:
        for name in sorted(self.drafts):
            self.entry(self.drafts[name])
        return self.registry_of({d.name.text: entry for d, entry in self._entries.items() if entry})

    def part(self, names: Iterable[str]) -> Registry:
        """These entries, their backward entries, and those that their formulas call."""
        entries, pending = dict[str, Entry](), list(names)
        while pending:
            name = pending.pop()
            if (
                name in self.drafts
                and name not in entries
                and (entry := self.entry(self.drafts[name]))
            ):
                entries[name] = entry
                pending += [
                    callee for f in (entry.formula, entry.merge) if f for callee in f.callees
                ]
                pending += [entry.gradient.entry.name] if entry.gradient else []
        return self.registry_of(entries)

    def registry_of(self, entries: Mapping[str, Entry]) -> Registry:
        reached = self.builtins._closure(entries.values()) if self.builtins else {}
        return Registry(dict(sorted(entries.items())), dict(sorted(reached.items())))

    def _closure(self, users: Iterable[Entry]) -> dict[str, Entry]:
        """Those of this linker's entries that `users` reach, directly or not."""
        reached: dict[str, Entry] = {}
        pending = list(users)
        while pending:
            user = pending.pop()
            callees = [c for f in (user.formula, user.merge) if f for c in f.callees.values()]
            names = [callee.name for callee in callees if callee.is_builtin]
            if user.gradient and user.gradient.is_builtin:
                names.append(user.gradient.entry.name)
            for name in names:
                if name not in reached and (entry := self.entry(self.drafts[name])):
                    reached[name] = entry
                    pending.append(entry)
        return reached

    def body(self, draft: Draft) -> Entry | None:
        """The entry without its gradient. None where its signature is unknown."""
        if draft not in self._bodies:
            body = self._body(self.catalog.complete(draft))
            self._bodies[draft] = self._with_rule(body) if body and self._borrows_rules else body
        return self._bodies[draft]

    def _with_rule(self, body: Entry) -> Entry:
        for name in (body.name, body.kernel.function.name) if body.kernel and self.builtins else ():
            draft = self.catalog.builtin_draft(name)
            if draft and self.builtins and (ours := self.builtins.body(draft)):
                body = with_rule_of(body, ours)
        return body

    def _body(self, draft: Draft) -> Entry | None:
        report = self.report
        check_links(draft, self.drafts, self.catalog.may_be_unreadable, report)
        formula = None
        if draft.script:
            formula, reads = FormulaLinker(self.catalog, draft, draft.script).link()
            check_formula(draft, draft.script, reads, report)
        if draft.samples is not None:
            draft.data["samples"] = read_samples(draft, report)
        steps = bind_steps(self.catalog, draft)
        check_rule(draft, steps.kernel, report)
        check_entry(draft, report)
        merge, flops = link_merge(self.catalog, draft), link_flops(self.catalog, draft)
        if draft.args is None or draft.outputs is None:
            return None
        local_shape = draft.local_shape.text if draft.local_shape else None
        if local_shape and draft.outputs and all(o.name != local_shape for o in draft.outputs):
            local_shape = draft.outputs[0].name
        names = [arg.name for arg in draft.args]
        has_python = draft.python and not self.catalog.is_builtin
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
            merge=merge,
            flops=flops,
            torch=link_torch(draft.torch, names, report) if draft.torch else None,
            composite=steps.composite,
            reference=steps.reference,
            domain=tuple(bound for _, bound in draft.domain),
            data_type=draft.params(draft.data_type),
            promote=texts(draft.promote),
            floating=texts(draft.floating),
            skip_transform=texts(draft.skip_transform),
            support_trans_dtype=texts(draft.support_trans_dtype),
            no_need_buffer=texts(draft.no_need_buffer),
            no_gradient=texts(draft.no_gradient),
            inplace=tuple((a.text, b.text) for a, b in draft.inplace),
            view=tuple((a.text, b.text) for a, b in draft.view),
            amp=draft.amp.text if draft.amp else None,
            amp_keeps=texts(draft.amp_keeps),
            amp_names=texts(draft.amp_names),
            methods=texts(draft.methods),
            operator=draft.operator.text if draft.operator else None,
            python=link_python(self.catalog, draft) if has_python else (),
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
            backward
            and self.catalog.forward_of(backward) is draft
            and self.catalog.complete(backward).scope
        )
        if backward and is_linked and (entry := self.entry(backward)):
            return Gradient(entry, backward.links, backward.results, self.catalog.is_builtin)
        return None

    def _with_gradient(self, draft: Draft, body: Entry) -> Entry:
        if self.report.lenient and (served := stand_in(self.catalog, body)):
            return served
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
        ours = self.catalog.builtin_draft(name)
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
