"""What an entry claims, and must show on some sample: its rows, its writes and its flops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import isfinite
from numbers import Real

import numpy as np

from gradsmith.runtime.base.meta import Dims, Meta
from gradsmith.runtime.layout.placements import Shard
from gradsmith.runtime.layout.rule import Product, Rule
from gradsmith.runtime.plan.operands import Misfit, dims_of, kernel_inputs, operands_of, terms_of

from ._case import Case, Fault, Subject, base_name, raised
from ._sharding import claim_of, row_text, rule_and_rows

_NO_ROW = "gives no row on any sample, so it never takes effect"
_FACTOR = (
    "a factor is sharded if no term has it twice, some dim tells its size, and a mesh cuts its "
    "dims alike; mend that, add a sample that shows it, or list it under 'whole'"
)
_ADVICE = {
    "sum": "an input that is broadcast along it would be counted by every rank, unless the op is "
    f"'linear' in the others, and bools have no sum; {_FACTOR}",
    "merge": "on each piece the op must give the shapes that it gives on the whole; add a sample "
    "that is long enough to be cut",
    "linear": "a pending sum passes only from inputs whose values are read to outputs that all "
    "have their dtype; say under 'rows' which outputs stay R, or add a sample with these inputs",
    "rows": "each tensor needs the dims that the row cuts, in sizes that a mesh cuts alike, and "
    "all that are P need one dtype",
}


def _factor_claims(case: Case, rule: Rule) -> Iterator[tuple[str, str, str]]:
    """A factor that an output lacks, and an inner one of a product, stay whole by design."""
    operands = operands_of(case.plan)
    terms = terms_of(case.plan, rule, operands)
    dims = dims_of(terms, operands)
    held = [{claim_of(str(label)) for dim in own for label in dim.sizes} for own in dims]
    products = (item for term in terms for item in term or () if isinstance(item, Product))
    exempt = {*rule.whole, *(factor for item in products for factor in item.factors[1:])}
    outputs = [own for own, operand in zip(held, operands, strict=True) if not operand.is_input]
    for label in sorted(set().union(*held)):
        factor = ... if label == "..." else label
        kinds = [kind for kind in ("sum", "max", "min", "merge") if factor in getattr(rule, kind)]
        if factor not in exempt and (kinds or all(label in own for own in outputs)):
            yield label, f"the factor {label}", _ADVICE.get("".join(kinds), _FACTOR)


def _rule_claims(case: Case) -> Iterator[tuple[str, str, str]]:
    """The label of each row that the entry promises, its name in a message, and advice."""
    try:
        rule = rule_and_rows(case)[0]
    except Misfit:
        return
    if rule is None:
        return
    if isinstance(case.op.spmd_rule, Rule):  # a named rule's labels are its own affair
        yield from _factor_claims(case, rule)
    for group in (*rule.linear, *case.op.linear):
        names = ", ".join(n if isinstance(n, str) else kernel_inputs(case.plan)[n] for n in group)
        yield f"linear in {names}", f"'linear: [{names}]'", _ADVICE["linear"]
    yield from ((text, f"'{text}'", _ADVICE["rows"]) for text in rule.rows)


def idle_claims(subject: Subject, cases: Sequence[Case]) -> Iterator[Fault]:
    """For the calls of one entry that has a rule, once their rows have been tried."""
    if all(case.plan.is_dynamic for case in cases):
        advice = (
            "such an op always runs replicated; drop the rule, or give the output a fixed shape"
        )
        message = "the rule never takes effect, as the shape of an output depends on data"
        yield Fault(message, advice, entry=subject.entry)
    tried = {claim_of(trial.label) for trial in subject.tried if trial.op is subject.op}
    claims = {label: texts for case in cases for label, *texts in _rule_claims(case)}
    for label, (name, advice) in claims.items():
        if label not in tried:
            yield Fault(f"in the rule, {name} {_NO_ROW}", advice, entry=subject.entry)


def unwritten_targets(subject: Subject, cases: Sequence[Case]) -> Iterator[Fault]:
    """A view changes no value, and neither need the plain form of an op with one input."""
    op, is_written = subject.op, dict[str, bool]()
    if op.view or (len(op.inputs) == 1 and not op.writes and not op.takes_lists):
        return
    for case in cases:
        for target, out in case.writes:
            old, new = case.arrays[target], case.outputs[out]
            name = base_name(case.input_names[target])
            is_same = old.dtype == new.dtype and np.array_equal(old, new)
            is_written[name] = is_written.get(name, False) or not is_same
    for name in (name for name, changes in is_written.items() if not changes):
        advice = (
            f"the kernel must return the new value for {dict(op.inplace)[name]}; in a loop, "
            "'x = x + y' only rebinds a name, where 'x += y' writes"
        )
        yield Fault(
            f"the in-place op never writes {name}: every sample leaves it as it was", advice
        )


def flops_of(case: Case, shapes: Sequence[Dims]) -> float:
    """What the entry's `flops` gives for inputs of these shapes."""
    op, entry = case.op, case.subject.entry
    assert op.flops is not None
    metas = [Meta(shape, array.dtype) for shape, array in zip(shapes, case.arrays, strict=True)]
    call = case.describe(), f"with inputs of shapes {', '.join(str(list(s)) for s in shapes)}"
    try:
        count = op.flops(*case.grouped(metas), *case.attributes[: len(entry.attributes)])
    except Exception as error:
        raise Fault("'flops' fails", *call, raised(error), entry=entry) from error
    if not isinstance(count, Real) or not isfinite(count) or float(count) < 0:
        raise Fault("'flops' gives no count", *call, f"it gives {count!r}", entry=entry)
    return float(count)


def check_flops(case: Case) -> None:
    """On the whole call, and on the first of two ranks under each row."""
    if case.op.flops is None or case.op.kernel is None:
        return
    whole = flops_of(case, [array.shape for array in case.arrays])
    try:
        rows = rule_and_rows(case)[1]
    except Exception:
        rows = []  # for `check_sharding` to report
    for row in rows:
        shapes = [
            tuple(-(-n // 2) if p == Shard(dim) else n for dim, n in enumerate(array.shape))
            for array, p in zip(case.arrays, row.placements, strict=False)
        ]
        is_cut = bool(shapes) and shapes[0] != case.arrays[0].shape  # others may add little
        if is_cut and flops_of(case, shapes) >= whole > 0:
            note = f"'flops' of {case.op.name} does not fall where the row ({row_text(case, row)})"
            case.subject.notes[f"{note} splits the work; it may lack a dim"] = "flops"
    case.subject.compared.append("flops")
