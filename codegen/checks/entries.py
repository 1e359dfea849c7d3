"""Checks of one entry: that its keys name the right things, and that it is whole."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import pairwise

from ..diagnostics import Report, Severity
from ..model import Argument, Constant, Kind, Output, Role
from ..parse.draft import Draft
from ..parse.keys import AMP_LISTS, OPERATORS, UNARY_OPERATORS
from ..parse.nodes import Word
from ..parse.signature import TYPE_NAMES


def check_links(
    draft: Draft,
    drafts: Mapping[str, Draft],
    may_be_unreadable: Callable[[str], bool],
    report: Report,
) -> None:
    """`backward` and `forward` exist and point at each other."""
    name, clause = draft.name.text, draft.forward
    if clause and clause.name.text not in drafts and not may_be_unreadable(clause.name.text):
        # Without a restated signature the entry has no arguments, so nothing can be generated.
        is_whole = clause.args is not None and {"args", "output"} <= draft.keys.keys()
        target, valid = clause.name, drafts
        message = f"no op named '{target.text}'"
        report.unknown(target.position, message, target.text, valid, tolerable=is_whole)
    if draft.backward is None:
        return
    target, backward = draft.backward, drafts.get(draft.backward.text)
    other = backward.forward.name.text if backward and backward.forward else name
    if backward is None:
        if not may_be_unreadable(target.text):
            message = f"no backward entry named '{target.text}'"
            report.unknown(target.position, message, target.text, drafts, tolerable=True)
    elif not backward.is_backward:
        report.error(target.position, f"'{target.text}' is an op, not a backward entry")
    elif other != name and other in drafts and drafts.get(name) is draft:
        cycle = ", and these keys form a cycle" if _leads_back(draft, drafts) else ""
        if backward.forward and not cycle and not is_claimed(backward, drafts[other]):
            at = target.position
            message = f"'{target.text}' is the backward of '{name}' ({at.path}:{at.line})"
            message += f", not of '{other}'; did you mean '{name}'?"
            report.add(Severity.ERROR, backward.forward.name.position, message, name)
        else:
            message = f"'{target.text}' differentiates '{other}', not '{name}'{cycle}"
            report.error(target.position, message)


def is_claimed(backward: Draft, forward: Draft) -> bool:
    return forward.backward is not None and forward.backward.text == backward.name.text


def _leads_back(start: Draft, drafts: Mapping[str, Draft]) -> bool:
    draft: Draft | None = start
    for _ in range(100):
        draft = drafts.get(draft.backward.text) if draft and draft.backward else None
        if draft is start:
            return True
    return False


def check_keys(draft: Draft, report: Report) -> None:
    """Every name under a key is one of the entry's, and of the kind that the key wants."""
    if draft.args is None or draft.outputs is None:
        return
    args = {arg.name: arg.kind for arg in draft.args}
    inputs = {name: kind for name, kind in args.items() if kind.is_tensor}
    outputs = {output.name: output.kind for output in draft.outputs}

    def expect(names: Iterable[Word | Constant | None], what: str, valid: Collection[str]) -> None:
        for name in names:
            if isinstance(name, Word) and name.text not in valid:
                draft.unknown(
                    report, name, f"'{name.text}' is not {what} of '{draft.name.text}'", valid
                )

    for params in (draft.kernel_params, draft.infer_meta_params, draft.backend, draft.layout):
        expect(params or (), "an argument", args)
    _check_size_names(draft, report)
    if draft.data_type:
        typed = [name for name, kind in args.items() if kind.is_tensor or kind is Kind.DTYPE]
        expect(draft.data_type, "a tensor or dtype argument", typed)
    expect(draft.optional, "a tensor", inputs | outputs)
    expect((*draft.intermediate, draft.global_shape), "an output", outputs)
    read = {name: None for name in draft.links if draft.scope and draft.scope[name].kind.is_tensor}
    expect(draft.no_need_buffer, "a tensor argument", inputs | read)
    for names in (draft.promote, draft.floating, draft.support_trans_dtype):
        expect(names, "a tensor argument", inputs)
    expect(
        (*draft.skip_transform, *draft.no_gradient, *draft.amp_keeps), "a tensor argument", inputs
    )
    expect((name for name, _ in draft.domain), "a tensor argument", inputs)
    for pairs in (draft.inplace, draft.view):
        expect((source for source, _ in pairs), "a tensor argument", inputs)
        expect((target for _, target in pairs), "an output", outputs)
        _check_pairs(pairs, inputs, outputs, report)
    if (name := draft.local_shape) and args.get(name.text) is Kind.INTS and outputs:
        message = f"'local_shape' now names an output, not the attribute '{name.text}'"
        report.warning(name.position, f"{message}; write 'local_shape: {next(iter(outputs))}'")
    else:
        expect([name], "an output", outputs)
    for name in draft.composite.mentioned if draft.composite else ():
        if name.text not in args and name.text not in outputs:
            message = f"'{name.text}' is not an argument or output of '{draft.name.text}'"
            draft.unknown(report, name, message, args | outputs, tolerable=True)


def _check_size_names(draft: Draft, report: Report) -> None:
    """A size is only a hint, so it may name a part of the forward that the entry does not take."""
    valid, owners = [arg.name for arg in draft.args or ()], f"'{draft.name.text}'"
    if draft.is_backward:
        if draft.forward is None or (draft.scope is None and draft.forward.args is None):
            return
        stated: tuple[Argument | Output, ...] = (
            *(draft.forward.args or ()),
            *draft.forward.outputs,
        )
        valid += draft.scope or [item.name for item in stated]
        owners += f" or '{draft.forward.name.text}'"
    for name in draft.size_names:
        if name.text not in valid:
            message = f"'{name.text}' is not an argument of {owners}"
            draft.unknown(report, name, message, dict.fromkeys(valid))


def _check_pairs(
    pairs: Iterable[tuple[Word, Word]],
    inputs: Mapping[str, Kind],
    outputs: Mapping[str, Kind],
    report: Report,
) -> None:
    seen: set[tuple[int, str]] = set()
    for source, target in pairs:
        kinds = inputs.get(source.text), outputs.get(target.text)
        if kinds[0] and kinds[1] and kinds[0] is not kinds[1]:
            message = f"'{source.text}' is {TYPE_NAMES[kinds[0]]} and '{target.text}' is"
            report.error(source.position, f"{message} {TYPE_NAMES[kinds[1]]}, so they cannot pair")
        for side, name in enumerate((source, target)):
            if (side, name.text) in seen:
                report.error(name.position, f"'{name.text}' is in an earlier pair already")
                break
            seen.add((side, name.text))


def check_entry(draft: Draft, report: Report) -> None:
    _check_operator(draft, report)
    if draft.amp is not None and draft.amp.text not in AMP_LISTS:
        message, way_out = f"unknown amp list '{draft.amp.text}'", f"use {', '.join(AMP_LISTS)}"
        report.unknown(draft.amp.position, message, draft.amp.text, AMP_LISTS, otherwise=way_out)
    for method in draft.methods:
        if method.text.startswith("_"):
            report.error(method.position, "a method's name cannot start with an underscore")
        elif draft.args is not None and (not draft.args or draft.args[0].kind is not Kind.TENSOR):
            report.error(method.position, "a method needs a Tensor as the op's first argument")
    if draft.outputs and all(output.intermediate for output in draft.outputs):
        report.error(
            draft.keys["intermediate"], "every output is intermediate, so none is returned"
        )
    if draft.formula and draft.invoke:
        report.error(draft.keys["formula"], "an entry has 'formula' or 'invoke', not both")
    _check_gradients_last(draft, report)
    if not draft.has_stray_key and (lack := _lack(draft)):
        at = draft.keys.get(lack[0], draft.name.position)
        report.error(at, f"'{lack[0] or draft.name.text}' needs {lack[1]}")


def _lack(draft: Draft) -> tuple[str, str] | None:
    """The first key that should be there and is not: where it belongs, and what it is."""
    keys = draft.keys.keys() | draft.faulty
    if draft.is_backward and "forward" not in keys:
        return "", "'forward', to name the entry that it differentiates"
    if "args" not in keys and not (draft.is_backward and keys & {"formula", "invoke"}):
        return "", "'args'"
    if "output" not in keys and not (draft.is_backward and "formula" in keys):
        return "", "'output'"
    if not keys & {"kernel", "formula", "invoke", "composite"}:
        return "", "a body: 'kernel', 'formula', 'invoke' or 'composite'"
    is_inplace = draft.name.text.endswith("_") and not draft.is_backward
    if is_inplace and not draft.inplace and "inplace" not in draft.faulty:
        return "", "'inplace', because a name that ends in '_' is an in-place op"
    if "kernel" not in keys or "invoke" in keys or draft.faulty & {"kernel", "infer_meta"}:
        return None
    if "kernel.func" not in keys:
        return "kernel", "'func'"
    if "infer_meta.func" in keys:
        return None
    if not draft.is_backward or "infer_meta.param" in keys:
        return (
            ("infer_meta", "'func'")
            if "infer_meta" in keys
            else ("", "'infer_meta' for its kernel")
        )
    taken = (draft.links.get(arg.name) for arg in draft.args or ())
    inputs = {link.index for link in taken if link and link.role is Role.INPUT}
    for output, index in draft.results.items():
        if index not in inputs and not draft.unknown_names and "args" not in draft.faulty:
            return "", f"'infer_meta.func', or '{output.removesuffix('_grad')}' among its args"
    return None


def _check_operator(draft: Draft, report: Report) -> None:
    name = draft.operator
    if name is None:
        return
    if name.text not in OPERATORS:
        way_out = f"use one of {', '.join(OPERATORS)}"
        message = f"unknown operator '{name.text}'"
        report.unknown(name.position, message, name.text, OPERATORS, otherwise=way_out)
    elif draft.args is not None and not draft.unknown_names:
        count = 1 if name.text in UNARY_OPERATORS else 2
        required = [arg.kind for arg in draft.args if arg.default is None and not arg.optional]
        leading = [arg.kind for arg in draft.args[:count] if not arg.optional]
        if not required == leading == [Kind.TENSOR] * count:
            tensors = "one tensor" if count == 1 else "two tensors"
            message = f"operator '{name.text}' passes {tensors}, so the op must need just that"
            report.error(name.position, message)


def _check_gradients_last(draft: Draft, report: Report) -> None:
    """Paddle's order is saved tensors, then gradients. Its kernels count on that."""
    if not draft.forward or draft.forward.args is None:
        return
    incoming = {f"{output.name}_grad" for output in draft.forward.outputs}
    saved = {arg.name for arg in draft.forward.args} | {out.name for out in draft.forward.outputs}
    saved -= incoming
    tensors = [arg for arg in draft.args or () if arg.kind.is_tensor]
    for arg, following in pairwise(tensors):
        if arg.name in incoming and following.name in saved:
            message = f"the gradient '{arg.name}' comes before the saved tensor '{following.name}'"
            report.warning(arg.position, f"{message}; saved tensors come first")
            return
