"""Binds an entry's kernel, `infer_meta` function, rule, composite and reference."""

from __future__ import annotations

from typing import NamedTuple

from ..bind import Call, Found
from ..functions import Purpose
from ..model import Constant, Function, SpmdRule, Step
from ..names import counted, loose
from ..parse.draft import Draft, Params, Words, texts
from ..parse.keys import RULE
from .catalog import Catalog


class Steps(NamedTuple):
    kernel: Step | None
    infer_meta: Step | None
    rule: SpmdRule | None
    composite: Function | None
    reference: Function | None


def bind_steps(catalog: Catalog, draft: Draft) -> Steps:
    binder = catalog.binder
    found = binder.find(Purpose.KERNEL, draft.kernel.text) if draft.kernel else None
    kernel = infer_meta = composite = reference = rule = None
    if draft.kernel:
        kernel = Step(_bind_kernel(catalog, draft, found), draft.params(draft.kernel_params))
    if name := draft.infer_meta:
        call = _call(draft, "infer_meta.param", draft.infer_meta_params)
        match = binder.find(Purpose.INFER_META, name.text, found)
        function = binder.bind(Purpose.INFER_META, name, match, call)
        infer_meta = Step(function, draft.params(draft.infer_meta_params))
    if name := draft.rule:
        call = _call(draft, "kernel.param", draft.kernel_params)
        rule = binder.bind(Purpose.RULE, name, binder.find(Purpose.RULE, name.text, found), call)
    if draft.composite:
        name = draft.composite.name
        match = binder.find(Purpose.COMPOSITE, name.text, found)
        composite = binder.bind(Purpose.COMPOSITE, name, match, _call(draft, "args", None, True))
    if name := draft.reference:
        match = binder.find(Purpose.REFERENCE, name.text, found)
        reference = binder.bind(Purpose.REFERENCE, name, match, _call(draft, "args", None, True))
    return Steps(kernel, infer_meta, _rule(draft, rule), composite, reference)


def _call(draft: Draft, key: str, given: Params | None, same_order: bool = False) -> Call | None:
    """None where an earlier fault leaves the arguments in doubt."""
    params = draft.params(given)
    if draft.args is None or key in draft.faulty or draft.unknown_names.intersection(params):
        return None
    if given is None and (draft.has_stray_key or draft.unknown_names):
        return None
    tensors = {arg.name for arg in draft.args if arg.kind.is_tensor}
    names = [repr(p.value) if isinstance(p, Constant) else p for p in params]
    return Call(names, [param in tensors for param in params], same_order)


def _bind_kernel(catalog: Catalog, draft: Draft, found: Found | None) -> Function:
    name = draft.kernel
    assert name is not None
    # A kernel of another name is being reused, perhaps with its arguments swapped on purpose.
    is_namesake = loose(name.text) == loose(draft.name.text)
    call = _call(draft, "kernel.param", draft.kernel_params, is_namesake)
    function = catalog.binder.bind(Purpose.KERNEL, name, found, call)
    if found and found.is_builtin and function.module and call:
        reason = _unlike_builtin(draft, catalog.builtin_draft(name.text), call)
        if reason is not None:
            return catalog.binder.refuse(Purpose.KERNEL, name, found, reason)
    return function


def _unlike_builtin(draft: Draft, ours: Draft | None, call: Call) -> str | None:
    """What a built-in kernel returns, and which tensors it wants, only its own entry tells."""
    if ours is None or ours.kernel is None or draft.kernel is None or draft.outputs is None:
        return None
    if loose(ours.kernel.text) != loose(draft.kernel.text) or ours.outputs is None:
        return None
    if [out.kind for out in ours.outputs] != [out.kind for out in draft.outputs]:
        names = ", ".join(out.name for out in ours.outputs)
        return f"returns {counted(len(ours.outputs), 'output')} ({names}), unlike this entry"
    if ours.is_backward and draft.name.text == ours.name.text and draft.scope is not None:
        wanted = [ours.links.get(str(p), p) for p in ours.params(ours.kernel_params)]
        if wanted != [draft.links.get(str(p), p) for p in draft.params(draft.kernel_params)]:
            return f"takes other values of the forward than ({', '.join(call.names)})"
    return None


def _rule(draft: Draft, function: Function | None) -> SpmdRule | None:
    if function is None and draft.dims is None and not draft.rows:
        return None
    return SpmdRule(
        draft.keys[RULE],
        function,
        " ".join(draft.dims.node.value.split()) if draft.dims else "",
        sum=_letters(draft.sum),
        max=_letters(draft.max),
        min=_letters(draft.min),
        whole=_letters(draft.whole),
        merge=_letters(draft.merged),
        rows=tuple(map(str, draft.rows)),
        each=texts(draft.each),
        offsets=None if draft.offsets is None else _letters(draft.offsets),
        linear=tuple(tuple(name.text for name in group) for group in draft.linear),
    )


def _letters(factors: Words) -> str:
    return "".join(factor.text for factor in factors)
