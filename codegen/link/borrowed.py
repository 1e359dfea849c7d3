"""With `--borrow-rules`, an entry without a rule takes that of the built-in entry of its kernel."""

from __future__ import annotations

from ..model import Constant, Entry


def with_rule_of(entry: Entry, ours: Entry) -> Entry:
    """`entry` with the rule of `ours`, if both make the same call of the same kernel.

    A rule is a fact about a kernel: a user's function of the same name may compute anything.
    """
    rule, names = ours.spmd_rule, _renaming(ours, entry)
    if rule is None or names is None or entry.spmd_rule or entry.infer_meta is None:
        return entry
    if ours.merge and any(old != new for old, new in names.items()):
        return entry  # its formula speaks of the arguments by name
    rule = rule._replace(
        linear=tuple(tuple(names[name] for name in group) for group in rule.linear),
        each=tuple(names[name] for name in rule.each),
        borrowed_from=ours,
    )
    return entry._replace(
        spmd_rule=rule,
        merge=ours.merge,
        local_shape=names.get(ours.local_shape or ""),
        global_shape=names.get(ours.global_shape or ""),
    )


def _renaming(ours: Entry, entry: Entry) -> dict[str, str] | None:
    """The entry's name for each of our arguments and outputs. None if the two calls differ."""
    if ours.kernel is None or entry.kernel is None:
        return None
    calls = [
        (
            step.function.module,
            step.function.attribute,
            [p if isinstance(p, Constant) else kinds[p] for p in step.params],
            [output.kind for output in each.outputs],
        )
        for each, step in ((ours, ours.kernel), (entry, entry.kernel))
        for kinds in [{arg.name: arg.kind for arg in each.args}]
    ]
    if calls[0] != calls[1]:
        return None
    pairs = zip(ours.kernel.params, entry.kernel.params, strict=True)
    names = {old: new for old, new in pairs if isinstance(old, str) and isinstance(new, str)}
    return names | {a.name: b.name for a, b in zip(ours.outputs, entry.outputs, strict=True)}
