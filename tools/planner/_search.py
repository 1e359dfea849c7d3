"""Find the fastest layouts that fit.

A dry run for each of thousands of layouts would take minutes. So all are first ranked by scaling a
few brief samples, and then the contenders get the same estimate as any other layout.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product
from math import inf
from typing import NamedTuple

from gradsmith.report._cluster import MOST_GPUS, Cluster
from gradsmith.report._fields import checked_count
from gradsmith.report._machine import Machine
from gradsmith.runtime.base.callers import warn

from ._estimate import Estimate, checked_job, estimate, why_impossible
from ._layout import Layout
from ._pieces import Pieces, pieces_of
from ._sample import job_of
from ._step import Step
from ._transformer import Transformer

Progress = Callable[[int, int], object]

_SHORTEST_SHARE = 2048  # tokens. Context parallelism is tried down to that many on a rank
_MOST_CHUNKS = 8  # on a stage, besides one for each layer
_MOST_SEQUENCES = 512  # in a microbatch
_DOUBT = 1.02  # a sketch that exceeds the memory by less may still fit
_LEADERS = 8
_SETTINGS = ("tp", "cp", "pp", "zero", "recompute", "micro_batch")


class Found(list[Estimate]):
    """The estimates that fit, fastest first. `ranked` is the number of layouts that were weighed.

    If there are none, `closest` is the layout that needs the least memory, and `enough` the same
    job on a larger cluster where it fits. Either is None if there is no such thing.
    """

    ranked = 0
    closest: Estimate | None = None
    enough: Estimate | None = None
    advice = ""


class _Sketch(NamedTuple):
    layout: Layout
    seconds: float
    peak_bytes: int


def _divisors(number: int, most: int) -> list[int]:
    return [n for n in range(1, min(number, most) + 1) if number % n == 0]


class _Search:
    def __init__(self, model: Transformer, cluster: Cluster, seq: int, global_batch: int) -> None:
        self.model, self.cluster, self.seq, self.batch = model, cluster, seq, global_batch
        self.machine, self.room = Machine(cluster), cluster.device.memory_gib * 2**30
        self.ranked = 0

    def meshes(self, is_thorough: bool) -> list[Layout]:
        """Tensor parallelism stays in a node, and sequences stay long, unless `is_thorough`."""
        model, gpus = self.model, self.cluster.gpus
        most_cp = self.seq if is_thorough else max(2, self.seq // _SHORTEST_SHARE)
        found = []
        for tp in _divisors(model.kv_heads, gpus if is_thorough else self.cluster.node_size):
            if gpus % tp or model.ffn % tp:
                continue
            # Real stacks give each rank two pieces of a sequence, to balance causal attention.
            for cp in _divisors(gpus // tp, most_cp):
                for pp in _divisors(gpus // tp // cp, model.layers):
                    dp, splits = gpus // tp // cp // pp, tp > 1 and self.seq % (tp * cp) == 0
                    if self.batch % dp == 0 and (cp == 1 or self.seq % (2 * cp) == 0):
                        found.append(Layout(dp, tp, pp, cp, sequence_parallel=splits))
        return found

    def _brief(self, layout: Layout) -> Pieces:
        like = replace(layout, dp=2, pp=1, virtual_stages=1, micro_batch=1, zero=layout.zero or 1)
        return pieces_of(job_of(self.model, like, self.seq, is_brief=True))

    def _step(self, layout: Layout) -> Step:
        microbatches = self.batch // (layout.dp * layout.micro_batch)
        return Step(self.model.layers, layout, microbatches, bool(self.model.tied))

    def leanest(self, mesh: Layout) -> _Sketch:
        layout = replace(mesh, zero=3 * (mesh.dp * mesh.cp > 1), recompute="full")
        peaks = self._step(layout).peaks(self._brief(layout).memory(layout))
        return _Sketch(layout, inf, max(map(self.machine.reserved, peaks)))

    def sketches(self, mesh: Layout) -> Iterator[_Sketch]:
        """Those that may fit. ZeRO-1 always beats none, and with fused attention a selective
        recompute saves nothing, so those two are only tried on the winner."""
        zeros = (1, 2, 3) if mesh.dp * mesh.cp > 1 else (0,)
        for zero, recompute in product(zeros, ("none", "full")):
            for size in _divisors(self.batch // mesh.dp, _MOST_SEQUENCES):
                layout = replace(mesh, zero=zero, recompute=recompute, micro_batch=size)
                if (sketch := self._best_schedule(layout)) is None:
                    break
                yield sketch

    def _best_schedule(self, layout: Layout) -> _Sketch | None:
        pieces, machine = self._brief(layout), self.machine
        memory = pieces.memory(layout)
        plain = max(map(machine.reserved, self._step(layout).peaks(memory)))
        self.ranked += 1
        if plain > self.room * _DOUBT:
            return None
        times = pieces.times(layout, machine)
        steps = [(other, self._step(other)) for other in self.schedules(layout)]
        self.ranked += len(steps) - 1
        timed = [
            (step.timing(times, machine.exposed).seconds, other, step) for other, step in steps
        ]
        best = None
        for seconds, other, step in sorted(timed, key=lambda row: row[0]):
            if best and seconds >= best.seconds:
                break
            peak = plain if other == layout else max(map(machine.reserved, step.peaks(memory)))
            seconds *= 1 + machine.crowding(min(peak, int(self.room)), layout.pp)
            if peak <= self.room * _DOUBT and (best is None or seconds < best.seconds):
                best = _Sketch(other, seconds, peak)
        return best

    def schedules(self, layout: Layout) -> list[Layout]:
        """The layout with each number of virtual stages."""
        layers = self.model.layers // layout.pp if layout.pp > 1 else 1
        counts = sorted({*range(1, min(layers, _MOST_CHUNKS) + 1), layers})
        others = (replace(layout, virtual_stages=count) for count in counts)
        return [o for o in others if not why_impossible(self.model, o, self.seq, self.batch)]

    def estimate(self, layout: Layout) -> Estimate:
        return estimate(self.model, self.cluster, layout, self.seq, self.batch)


def _contenders(sketches: list[_Sketch]) -> Iterator[Layout]:
    """The fastest, then the best for each value of each setting and for each budget of memory."""
    ranking = sorted(sketches, key=lambda sketch: sketch.seconds)
    chosen = ranking[:_LEADERS]
    for layout in (sketch.layout for sketch in ranking[:1]):
        yield from (layout, replace(layout, zero=0))
        yield replace(layout, recompute="selective")
    bests = [{getattr(s.layout, name): s for s in ranking[::-1]} for name in _SETTINGS]
    by_value = [sorted(best.values(), key=lambda sketch: sketch.seconds) for best in bests]
    lean, least = [], inf
    for sketch in ranking:
        if sketch.peak_bytes < 0.8 * least:
            lean.append(sketch)
            least = sketch.peak_bytes
    rows = [*by_value, lean]
    chosen += [row[at] for at in range(max(map(len, rows))) for row in rows if at < len(row)]
    yield from (sketch.layout for sketch in chosen + ranking)


def _distinct(layouts: Iterable[Layout]) -> list[Layout]:
    return list(dict.fromkeys(replace(layout, virtual_stages=1) for layout in layouts))


def _is_past_best(mesh: Layout, sketches: list[_Sketch]) -> bool:
    """Whether, at this tp, the last rise of cp has made the best layout slower already."""
    best: dict[int, float] = {}
    for layout, seconds, _ in sketches:
        if layout.tp == mesh.tp and layout.cp < mesh.cp:
            best[layout.cp] = min(seconds, best.get(layout.cp, inf))
    return bool(best) and best[max(best)] > min(best.values())


def _search(job: _Search, most: int | None, progress: Progress) -> Found:
    found, leanest = Found(), []
    for is_thorough in (False, True):
        meshes, sketches = job.meshes(is_thorough), list[_Sketch]()
        for done, mesh in enumerate(meshes):
            progress(done, len(meshes) + (most or 0))
            if not _is_past_best(mesh, sketches):
                leanest.append(job.leanest(mesh))
                if leanest[-1].peak_bytes <= job.room * _DOUBT:
                    sketches += job.sketches(mesh)
        layouts, fitting = _distinct(_contenders(sketches)), 0
        count = min(most or len(layouts), len(layouts))
        for layout in layouts[: 2 * count]:
            progress(len(meshes) + fitting, len(meshes) + count)
            fit = [each for each in map(job.estimate, job.schedules(layout)) if each.fits]
            found += fit
            if (fitting := fitting + bool(fit)) == count:
                break
        if found:
            break
    found.sort(key=lambda each: (each.seconds, each.peak_bytes))
    found.ranked = max(job.ranked, len(leanest), len(found))
    if leanest and not found:
        few = sorted(set(leanest), key=lambda sketch: sketch.peak_bytes)[:3]
        closest = min((job.estimate(s.layout) for s in few), key=lambda each: each.peak_bytes)
        found.closest = None if closest.fits else closest
        found += [closest] * closest.fits
    return found


def _enough(job: _Search) -> Estimate | None:
    """On the fewest GPUs of a node, or else nodes, that hold the leanest layout. The counts that
    are tried are 1, 2, 3, 4, 6, 8, 12 and so on."""
    counts = sorted({factor << power for factor in (1, 3) for power in range(17)})
    node = job.cluster.node_size
    for gpus in (*(n for n in counts if n < node), *(n * node for n in counts)):
        if job.cluster.gpus < gpus <= MOST_GPUS:
            larger = _Search(job.model, replace(job.cluster, gpus=gpus), job.seq, job.batch)
            meshes = larger.meshes(is_thorough=False)
            best = min(map(larger.leanest, meshes), key=lambda s: s.peak_bytes, default=None)
            if best and best.peak_bytes <= job.room and larger.estimate(best.layout).fits:
                return larger.estimate(best.layout)
    return None


def _advice(job: _Search, found: Found) -> str:
    gpu, gpus = job.cluster.device, job.cluster.gpus
    if found.closest is None:
        problem = (
            f"No layout uses {gpus:,} GPUs: dp must divide the batch of {job.batch:,}, tp the "
            f"{job.model.kv_heads} key heads and 2 * cp the {job.seq:,} tokens, and pp cannot "
            f"exceed the {job.model.layers} layers."
        )
    else:
        problem = (
            f"Nothing fits on {gpus:,} x {gpu.name}. The closest is {found.closest.layout}, "
            f"which needs {found.closest.peak_bytes / 2**30:,.1f} GiB of {gpu.memory_gib:g}."
        )
    if found.enough is None:
        return f"{problem} No larger cluster of these GPUs would do for this batch and length."
    return f"{problem} {found.enough.cluster.gpus:,} GPUs would do: {found.enough.layout}."


def search(
    model: Transformer,
    cluster: Cluster,
    seq: int,
    global_batch: int,
    *,
    most: int | None = 24,
    progress: Progress | None = None,
) -> Found:
    """The estimates that fit, fastest first. If none does, it warns of what would.

    `most` contenders are dry-run, or all for None, and each is priced with any number of virtual
    stages. `progress(done, total)` is called as the work goes on.
    """
    job = _Search(model, cluster, *checked_job(model, cluster, seq, global_batch))
    most = None if most is None else checked_count("most", most)
    found = _search(job, most, progress or (lambda done, total: None))
    if not found:
        found.enough = _enough(job)
        found.advice = _advice(job, found)
        warn(found.advice)
    return found
