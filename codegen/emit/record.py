"""The arguments of an entry's `Op` record."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence

from ..model import Argument, Constant, Entry, Output, Registry, Role, SpmdRule
from .scope import named
from .signature import has_rule, is_single, mirror_argument
from .text import commas, literal, tuple_of

_BESIDE = ("rows", "each")  # these go with a named rule too
_COPIED = ("promote", "floating", "skip_transform", "support_trans_dtype", "no_need_buffer")
_AMP = ("amp", "amp_keeps", "amp_names")


def infer_meta_params(entry: Entry) -> tuple[str | Constant, ...]:
    """Without an `infer_meta`, a backward entry's gradients are like the inputs they belong to."""
    if entry.infer_meta is not None:
        return entry.infer_meta.params
    names = {arg.name for arg in entry.inputs}
    sources = tuple(output.name.removesuffix("_grad") for output in entry.outputs)
    return sources if names.issuperset(sources) else ()


def views(entry: Entry) -> tuple[tuple[str, str], ...]:
    if not entry.view or not entry.kernel:
        return ()
    singles = {arg.name for arg in entry.inputs if is_single(arg)}
    return tuple(pair for pair in entry.view if pair[0] in singles)


def missing_functions(entry: Entry) -> list[str]:
    """What the op cannot run without. Without its rule it can: it replicates."""
    functions = [step.function for step in (entry.kernel, entry.infer_meta) if step]
    if entry.kernel is None and entry.formula is not None:
        functions += [c.function for c in entry.formula.callees.values() if c.function]
    names = [function.name for function in functions if function.module is None]
    if entry.kernel and not entry.infer_meta and not infer_meta_params(entry):
        names.append("an infer_meta")
    return names


def _params(params: Iterable[str | Constant]) -> str:
    return tuple_of(
        f"rt.Given({literal(p.value)})" if isinstance(p, Constant) else literal(p) for p in params
    )


def _rule(rule: SpmdRule) -> str:
    if rule.function is not None:
        return named(rule.function)
    given = ((key, getattr(rule, key)) for key in ("sum", "max", "min", "whole", "merge", *_BESIDE))
    keywords = [f"{key}={literal(value)}" for key, value in given if value]
    if not rule.dims:
        return f"rt.Rule({commas(keywords)})"
    return f"rt.Rule.parse({commas([literal(rule.dims), *keywords])})"


def forward_of(entry: Entry, registry: Registry) -> str | None:
    """For a gradient kernel without `flops`: its forward, and what stands for each argument."""
    owner = str(entry.data.get("forward")).partition("(")[0].strip()
    forward = registry.entries.get(owner) if entry.is_backward and not entry.flops else None
    if forward is None or forward.gradient is None or forward.is_backward or not forward.kernel:
        return None
    links, own = forward.gradient.names, {arg.name for arg in entry.args}
    sources = {index: name for name, index in forward.gradient.results.items()}
    given = (Role.INPUT, Role.ATTRIBUTE)
    sources |= {link.index: n for n, link in links.items() if link.role in given and n in own}
    absent = (arg.default or (Constant(None) if arg.optional else None) for arg in forward.args)
    params = [sources.get(index, default) for index, default in enumerate(absent)]
    return None if None in params else _params([owner, *filter(None, params)])


def signature_parts(entry: Entry, args: Sequence[Argument]) -> list[str]:
    """`name(kind arg, ...) -> kind output, ...`, as literals that each fit a line."""

    def declared(items: Sequence[Argument | Output]) -> str:
        return commas(f"{item.kind.value}\xa0{item.name}" for item in items)

    text = f"{entry.name}({declared(args)}) -> {declared(entry.outputs)}"
    lines = textwrap.wrap(text, 93, drop_whitespace=False, break_long_words=False)
    return [literal(line.replace("\xa0", " ")) for line in lines]


def record(
    entry: Entry, registry: Registry, args: Sequence[Argument], saves: Sequence[str]
) -> dict[str, str]:
    """Keyword arguments, without those that have their default value."""
    names = tuple(arg.name for arg in args)
    fields = {}
    if entry.kernel is not None:
        step = entry.infer_meta
        fields["kernel"] = named(entry.kernel.function)
        if entry.kernel.params != names:
            fields["kernel_params"] = _params(entry.kernel.params)
        fields["infer_meta"] = named(step.function) if step else "rt.gradient_metas"
        if (params := infer_meta_params(entry)) != names:
            fields["infer_meta_params"] = _params(params)
    rule = entry.spmd_rule if has_rule(entry) else None
    if rule is not None:
        fields["spmd_rule"] = _rule(rule)
        if rule.function and (keys := {k: getattr(rule, k) for k in _BESIDE if getattr(rule, k)}):
            fields["rule_keys"] = literal(keys)
    if forward := forward_of(entry, registry):
        fields["forward"] = forward
    if len(entry.data_type) > 1 or (entry.support_trans_dtype and entry.data_type):
        fields["data_type"] = _params(entry.data_type)
    values = {
        "linear": rule and rule.linear,
        "local_shape": entry.local_shape,
        "optional": [arg.name for arg in args if arg.optional],
        "intermediate": [output.name for output in entry.outputs if output.intermediate],
        **{key: getattr(entry, key) for key in (*_COPIED, *_AMP)},
        "view": views(entry),
        "inplace": not entry.is_backward and entry.inplace,
        "saves": entry.inplace and saves,
        "backward": entry.gradient.entry.name if entry.gradient else entry.missing_backward,
        "mirrors": mirror_argument(entry) is not None,
        "missing": missing_functions(entry),
    }
    return fields | {key: literal(value) for key, value in values.items() if value}
