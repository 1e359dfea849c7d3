"""Look for rows that agree with dense and that the rule lacks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import combinations, islice, product
from typing import Any

import numpy as np

from gradsmith.runtime import dtypes
from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.comm.events import Event, observing
from gradsmith.runtime.layout.placements import PARTIAL, REPLICATE, Placement, Shard
from gradsmith.runtime.layout.rule import Rule
from gradsmith.runtime.plan.operands import Misfit, Operand, groups_of, operands_of
from gradsmith.runtime.plan.rows import Row

from ._case import Case, base_name
from ._kernels import run_bare
from ._sharding import (
    MAX_RANKS,
    line_meshes,
    member_tables,
    placed_inputs,
    row_fault,
    rule_and_rows,
    terms_of_sum,
)

_CANDIDATES_PER_SIZE = 200
_DRAWS = 3
_REDUCTIONS: dict[str, Any] = {"sum": np.add, "max": np.maximum, "min": np.minimum}
_PROPORTIONAL = Rule()  # with any rule, dims of unequal sizes must be cut alike
_Inputs = tuple[Placement, ...]
_Output = tuple[Placement, str | None]  # and how it is reduced


def list_groups(operands: Sequence[Operand]) -> list[list[int]]:
    """What `each` would plan together, if it named every list."""
    lists = {o.name for o in operands if o.is_input and o.member is not None}
    try:
        groups = groups_of(Rule(each=lists), operands) if lists else []
    except Misfit:
        return []
    return groups if len(groups) > 1 else []


def _may_pend(operand: Operand) -> bool:
    return operand.has_values and operand.spec.differentiable


def _cuts(inputs: Sequence[Operand], free: Sequence[int], products: bool) -> Iterator[_Inputs]:
    """Each way to cut dims of one size, and then those of a multiple of it too."""

    def options(at: int, size: int, multiples: bool) -> list[Placement]:
        shape = inputs[at].spec.shape if at in free else ()
        fitting = (n == size or (multiples and n > size and not n % size) for n in shape)
        return [*(Shard(dim) for dim, fits in enumerate(fitting) if fits), REPLICATE]

    read = [at for at in free if inputs[at].has_values]
    sizes = dict.fromkeys(size for at in read for size in inputs[at].spec.shape if size > 1)
    for multiples, size in product((False, True)[: 1 + products], sizes):
        choices = product(*(options(at, size, multiples) for at in range(len(inputs))))
        for placements in islice(choices, _CANDIDATES_PER_SIZE):
            cut = ((at, placements[at]) for at in read)
            if any(isinstance(p, Shard) and inputs[at].spec.shape[p.dim] == size for at, p in cut):
                yield placements


def _pending(inputs: Sequence[Operand]) -> Iterator[_Inputs]:
    """Each input alone, each pair, and all of them."""
    names = dict.fromkeys(operand.name for operand in inputs if _may_pend(operand))
    for count in sorted({1, 2, len(names)} - {0}):
        for group in combinations(names, count):
            yield tuple(PARTIAL if operand.name in group else REPLICATE for operand in inputs)


def _with_addend(inputs: Sequence[Operand], cut: _Inputs) -> Iterator[_Inputs]:
    """The cut with one more input as a pending sum, as a bias is beside a contraction."""
    if sum(isinstance(placement, Shard) for placement in cut) > 1:
        for at, operand in enumerate(inputs):
            if cut[at] == REPLICATE and _may_pend(operand):
                yield (*cut[:at], PARTIAL, *cut[at + 1 :])


def _cut_sizes(case: Case, placements: _Inputs) -> set[int]:
    pairs = zip(case.arrays, placements, strict=True)
    return {array.shape[p.dim] for array, p in pairs if isinstance(p, Shard)}


def _joins(case: Case, pieces: Sequence[Array], want: Array) -> list[_Output]:
    """The ways in which the ranks' results make the dense one."""

    def gives(got: Array) -> bool:
        return got.shape == want.shape and case.agrees(got.astype(want.dtype), want)

    if all(piece.shape == want.shape for piece in pieces):
        if all(map(gives, pieces)):
            return [(REPLICATE, None)]
        return [(PARTIAL, how) for how, join in _REDUCTIONS.items() if gives(reduce(join, pieces))]
    sizes = zip(pieces[0].shape, want.shape, strict=True)
    dim = next(dim for dim, (part, whole) in enumerate(sizes) if part != whole)
    return [(Shard(dim), None)] if gives(np.concatenate(pieces, dim)) else []


def _observed(case: Case, placements: _Inputs) -> list[list[_Output]]:
    """What each output may be, from the bare kernel on each rank's inputs. That is far cheaper
    than a sharded call for every guess."""
    sizes = _cut_sizes(case, placements)
    ranks = next(n for n in range(2, 99) if len(sizes) < 2 or not min(sizes) % n or n > MAX_RANKS)

    def parts(seed: int) -> Sequence[Array]:
        array, placement = case.arrays[seed], placements[seed]
        if isinstance(placement, Shard):
            return np.array_split(array, ranks, placement.dim)
        return terms_of_sum(array, ranks, seed) if placement == PARTIAL else [array] * ranks

    try:
        by_rank = zip(*map(parts, range(len(placements))), strict=True)
        results = [run_bare(case, [array.copy() for array in own]) for own in by_rank]
        columns = zip(zip(*results, strict=True), case.outputs, strict=True)
        return [_joins(case, list(map(np.asarray, pieces)), want) for pieces, want in columns]
    except Exception:
        return [[]]


def _guessed(case: Case, placements: _Inputs) -> list[list[_Output]]:
    """For a kernel that is told its place, and so cannot run before the outputs have theirs."""
    sizes = _cut_sizes(case, placements)
    reductions = ["sum"] if PARTIAL in placements else list(_REDUCTIONS)
    return [
        [
            *((Shard(dim), None) for dim, size in enumerate(out.shape) if size in sizes),
            *((PARTIAL, how) for how in reductions),
            *([(REPLICATE, None)] if len(case.outputs) > 1 else []),
        ]
        for out in case.outputs
    ]


def _rows(case: Case, placements: _Inputs, options: list[list[_Output]]) -> Iterator[Row]:
    arrays = (*case.arrays, *case.outputs)
    for outputs in islice(product(*options), _CANDIDATES_PER_SIZE):
        reductions = {how for _, how in outputs if how}
        row = Row("found", (*placements, *(p for p, _ in outputs)), next(iter(reductions), None))
        pending = {a.dtype for a, p in zip(arrays, row.placements, strict=True) if p == PARTIAL}
        if PARTIAL in placements and (reductions != {"sum"} or len(pending) > 1):
            continue  # a cast is not linear
        is_split = any(p != REPLICATE for p, _ in outputs)
        if is_split and len(reductions) < 2 and not (row.reduction == "sum" and bool in [*pending]):
            yield row


def _draws(case: Case) -> list[Case]:
    """The sample with other values, or nothing if its outputs are too dull to refute a row."""
    assert case.sample is not None
    try:
        cases = [Case.of_sample(case.subject, case.sample.redrawn(n)) for n in range(_DRAWS)]
        outputs = [np.stack(same) for same in zip(*(c.outputs for c in cases), strict=True)]
    except Exception:
        return []
    is_telling = all(
        ((out != out[0]) & (out == out)).any()  # NaN differs from itself, and tells nothing
        and (dtypes.is_inexact(out.dtype) or out[0].size >= 8)
        for out in outputs
    )
    return cases if is_telling else []


def _holds(cases: Sequence[Case], row: Row) -> bool:
    first, shapes = cases[0], line_meshes(cases[0], row, _PROPORTIONAL)
    if not shapes or row_fault(first, [row], shapes[0], backward=False):
        return False
    opposite = row._replace(reduction={"max": "min", "min": "max"}.get(row.reduction or ""))
    if opposite.reduction and not row_fault(first, [opposite], shapes[0], backward=False):
        return False  # every rank has the same values, so nothing is being reduced
    return not any(row_fault(case, [row], shape) for case in cases for shape in shapes)


def _formula_serves(case: Case, row: Row) -> bool:
    """Whether the op's formula takes inputs that are placed so, and gathers none."""
    events: list[Event] = []
    try:
        with observing(events.append, alone=True):
            case.call(placed_inputs(case, [row], (2,)), case.op.formula)
    except Exception:
        return False
    return all(event.kind == "all_reduce" for event in events) and not (
        events and PARTIAL in row.placements[: len(case.arrays)]
    )


def _suits_targets(case: Case, row: Row) -> bool:
    """What an op updates in place keeps its layout, and is no pending sum."""
    pairs = zip(operands_of(case.plan), row.placements, strict=True)
    placed = {(o.name, o.is_input, o.member): p for o, p in pairs}
    written = {target: out for target, out in case.op.inplace if target in case.op.writes}
    return all(
        PARTIAL != p == placed.get((written[name], False, member), p)
        for (name, is_input, member), p in placed.items()
        if is_input and name in written
    )


def _is_worth_it(case: Case, row: Row) -> bool:
    """A constant is no pending sum, and a parameter that stayed one would leave more to reduce."""
    pairs = list(zip(case.arrays, row.placements, strict=False))
    constants = {*case.subject.entry.no_gradient}
    if constants & {
        base_name(n) for n, (_, p) in zip(case.input_names, pairs, strict=True) if p == PARTIAL
    }:
        return False
    pending = [array.ndim for array, p in pairs if p == PARTIAL]
    whole = [a.ndim for a, p in pairs if p == REPLICATE and dtypes.is_inexact(a.dtype)]
    is_partly = REPLICATE in row.placements[len(pairs) :]
    if pending and is_partly and max(whole, default=0) > max(pending):
        return False
    return _suits_targets(case, row) and not (case.op.has_formula and _formula_serves(case, row))


def _known(case: Case, operands: Sequence[Operand]) -> Callable[[_Inputs], bool]:
    """Whether the rule has a row for inputs that are placed so. `each` has one for every member."""
    everything = list(range(len(operands)))
    try:
        rule, rows = rule_and_rows(case)
        tables = member_tables(case, rule) or [(everything, rows)]
    except Misfit:
        tables = [(everything, [])]

    def fits(placements: _Inputs, row: Row, group: Sequence[int]) -> bool:
        pairs = zip(group, row.placements, strict=True)
        return all(
            placements[i] == p for i, p in pairs if i < len(placements) and operands[i].has_values
        )

    return lambda placements: all(
        any(fits(placements, row, group) for row in rows) for group, rows in tables
    )


def lacking_rows(case: Case, ignoring_rule: bool = False) -> list[Row]:
    """Evidence, not proof: a row is kept if it agrees with dense on a few draws of the sample."""
    if case.op.kernel is None or not case.arrays or case.plan.is_dynamic:
        return []
    if not (cases := _draws(case)):
        return []
    operands, kernel = operands_of(case.plan), case.plan.kernel
    inputs, found = operands[: len(case.arrays)], dict[_Inputs, Row]()
    is_known = (lambda _: False) if ignoring_rule else _known(case, operands)
    is_bare = not (kernel.takes_shard or kernel.takes_draw or case.op.local_shape)
    failed: set[_Inputs] = set()

    def settles(placements: _Inputs) -> bool:
        key = tuple(p for p, operand in zip(placements, inputs, strict=True) if operand.has_values)
        if key in found or is_known(placements):
            return True
        if placements not in failed:
            options = (_observed if is_bare else _guessed)(cases[0], placements)
            if row := next((r for r in _rows(case, placements, options) if _holds(cases, r)), None):
                found[key] = row
            failed.add(placements)
        return key in found

    everything = list(range(len(inputs)))
    by_member = [[at for at in group if at < len(inputs)] for group in list_groups(operands)]
    for free in (everything, *by_member):
        for cut in _cuts(inputs, free, products=is_bare):
            if not settles(cut) and is_bare:
                any(map(settles, _with_addend(inputs, cut)))
    for placements in _pending(inputs):
        settles(placements)
    return [row for row in found.values() if ignoring_rule or _is_worth_it(case, row)]
