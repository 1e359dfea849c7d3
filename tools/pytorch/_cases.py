"""Which cases an audit tries, and in which order."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Sequence

from torch.distributed.tensor import Partial, Placement, Replicate, Shard

from . import _variants
from ._dense import Dense
from ._subject import is_inexact
from ._trial import Case, Layout

Row = tuple[Placement, ...]  # on one mesh axis, a placement for each input


def cases(dense: Dense, meshes: Sequence[tuple[int, ...]]) -> Iterator[Case]:
    """Every case, in an order such that any beginning has some of each series."""
    series = _series(dense, meshes)
    while True:
        # The examples as given get the largest share.
        chosen = [
            case
            for stream in series
            for case in itertools.islice(stream, 7 if stream is series[0] else 1)
        ]
        if not chosen:
            return
        yield from chosen


def marks(layout: Layout) -> set[tuple[int, Placement]]:
    """Each input that is not replicated, with its placement."""
    return {(i, p) for i, row in enumerate(layout) for p in row if not p.is_replicate()}


def _series(dense: Dense, meshes: Sequence[tuple[int, ...]]) -> list[Iterator[Case]]:
    base = _variants.small(dense)
    series: list[Iterator[Case]] = []
    for mesh in meshes:
        fits = _variants.for_ranks(base, mesh[0])
        if len(mesh) > 1:  # which is slow, so even and uneven shards share one series
            both = zip(_on_mesh(base, mesh, True), _on_mesh(fits[1], mesh, True), strict=False)
            series.append(pair[number % 2] for number, pair in enumerate(both))
            continue
        variants = [base, *fits]
        if mesh == meshes[0]:
            variants += itertools.islice(_variants.awkward_indices(fits[0]), 4)
            variants += itertools.islice(_variants.lopsided(fits[0]), 6)
        series += [
            _on_mesh(variant, mesh, every=variant is base and mesh == meshes[0])
            for variant in dict.fromkeys(variants)
        ]
    if base is not dense:
        series.append(itertools.islice(_on_mesh(dense, meshes[0], every=False), 8))
    return series


def _on_mesh(dense: Dense, mesh: tuple[int, ...], every: bool) -> Iterator[Case]:
    """Without `every`, only cases with a shard, as the others hardly depend on sizes."""
    for axes in zip(_rows(dense)) if len(mesh) == 1 else _mixes(dense, len(mesh)):
        if every or any(p.is_shard() for row in axes for p in row):
            yield Case(dense, mesh, tuple(zip(*axes, strict=True)))


def _mixes(dense: Dense, axes: int) -> Iterator[tuple[Row, ...]]:
    """A row for each axis: a dim cut twice and two dims cut once, then any."""
    rows = list(itertools.islice(_rows(dense), 25))
    first = [*((row,) * axes for row in rows[1:2]), *itertools.permutations(rows[1:4], axes)]
    rest = list(itertools.islice(itertools.product(rows, repeat=axes), 10_000))
    random.Random(0).shuffle(rest)
    return iter(dict.fromkeys([*first, *rest]))


def _rows(dense: Dense) -> Iterator[Row]:
    """Every row once: those that people use, those with one input split, then the rest."""
    options = [_options(dense, i) for i in range(len(dense.tensors))]
    plain = (Replicate(),) * len(options)
    singles = [(*plain[:i], p, *plain[i + 1 :]) for i, o in enumerate(options) for p in o[1:]]
    singles.sort(key=lambda row: Partial() not in row)  # the aligned rows have shards already
    seen = dict.fromkeys([plain, *_aligned(dense, options), *singles])
    yield from list(seen)
    draw, total = random.Random(0), math.prod(map(len, options))
    while len(seen) < total:
        # With many inputs, a row that splits them all would mostly be gathered or refused.
        split = draw.sample(range(len(options)), draw.randint(1, len(options)))
        row = tuple(draw.choice(o) if i in split else o[0] for i, o in enumerate(options))
        if row not in seen:
            seen[row] = None
            yield row


def _options(dense: Dense, i: int) -> list[Placement]:
    tensor = dense.tensors[i]
    sums = is_inexact(tensor) or _variants.is_index(tensor)
    # Parameters and buffers are never pending sums, and float8 has no addition.
    pending = sums and i < dense.subject.given and tensor.element_size() > 1
    return [Replicate(), *map(Shard, range(tensor.ndim)), *[Partial()] * pending]


def _aligned(dense: Dense, options: list[list[Placement]]) -> Iterator[Row]:
    """Rows that cut the inputs along dims that seem to belong together."""
    count = len(options)
    for dim in range(max(tensor.ndim for tensor in dense.tensors)):
        for reach in (dense.subject.given, count):
            yield tuple(
                Shard(dim) if i < reach and Shard(dim) in options[i] else Replicate()
                for i in range(count)
            )
    yield tuple(Partial() if Partial() in o else Replicate() for o in options)
    for leader in _variants.dims_of(dense):
        for group in _variants.groups(dense, leader)[1:]:
            dims = dict([*group, leader])
            yield tuple(Shard(dims[i]) if i in dims else Replicate() for i in range(count))
