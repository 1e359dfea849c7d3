"""The drafts of a registry by name, each given its whole signature when it is first asked for."""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping
from functools import cached_property

from ..bind import Binder
from ..checks.entries import check_keys, is_claimed
from ..diagnostics import Report
from ..parse import limits
from ..parse.draft import Draft, texts
from .backward import lay_over


class Catalog:
    """What a name in an entry can reach. `builtins` holds the built-in ops, if others serve."""

    def __init__(
        self,
        drafts: Mapping[str, Draft],
        report: Report,
        binder: Binder,
        builtins: Catalog | None = None,
        *,
        is_builtin: bool = False,
        unreadable: Collection[str] = (),
    ) -> None:
        self.drafts, self.report, self.binder = drafts, report, binder
        self.builtins, self.is_builtin = builtins, is_builtin
        self._unreadable = unreadable  # entries that exist but could not be read; "" is any
        self._orders: dict[Draft, int] = {}
        self._op_names: list[str] = []

    @cached_property
    def _claimed(self) -> set[str]:
        drafts = () if self.is_builtin else self.drafts.values()  # those are read only when used
        return {draft.backward.text for draft in drafts if draft.backward}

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
            link = self.forward_of(link)
        for link in reversed(chain):
            self._complete(link)
        return draft

    def forward_of(self, draft: Draft) -> Draft | None:
        """None also where it is in doubt, for a reason that is reported elsewhere."""
        forward = self.drafts.get(draft.forward.name.text) if draft.forward else None
        if forward is None or forward.name.text in self._unreadable:
            return None
        is_stray = not is_claimed(draft, forward) and draft.name.text in self._claimed
        return None if is_stray else forward

    def _complete(self, draft: Draft) -> None:
        forward, order = self.forward_of(draft), 0
        if len(draft.unnamed) > 1 and not draft.is_backward:
            self._name_outputs(draft)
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

    def _name_outputs(self, draft: Draft) -> None:
        """Several outputs without names take those that the backward entry's `forward` gives."""
        backward = self.drafts.get(draft.backward.text) if draft.backward else None
        clause = backward.forward if backward else None
        if clause is None or clause.name.text != draft.name.text:
            if "backward" in draft.faulty or (draft.backward and not self.report.lenient):
                draft.outputs = None  # the broken link is reported, and leaves them in doubt
            return
        outputs = list(draft.outputs or ())
        for index, stated in enumerate(clause.outputs):
            if index in draft.unnamed:
                outputs[index] = outputs[index]._replace(name=stated.name)
        if len({output.name for output in outputs}) == len(outputs):
            draft.outputs = tuple(outputs)


def _apply_flags(draft: Draft) -> None:
    optional, intermediate = texts(draft.optional), texts(draft.intermediate)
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
