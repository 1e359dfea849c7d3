"""What one layout costs."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gradsmith.report import Report
from gradsmith.report._cluster import Cluster
from gradsmith.report._fields import checked_count
from gradsmith.report._ledger import ROLES
from gradsmith.report._machine import Machine

from ._layout import Layout
from ._pieces import DATA, Pieces, pieces_of
from ._report import StepReport
from ._sample import EMBEDDING, FIRST_LAYER, HEAD, LAYER, PHASES, REDUCE, job_of
from ._step import Step
from ._transformer import Transformer

_CAUSES = ("products", "other kernels", "launching", "tensor parallel", "context parallel")
_MOST_TOKENS = 2**36  # of a batch


@dataclass(frozen=True)
class Estimate:
    """A training step in one layout. `peak_bytes` is the fullest GPU's, with the allowance."""

    model: Transformer = field(repr=False)
    cluster: Cluster = field(repr=False)
    layout: Layout
    seq: int = field(repr=False)
    global_batch: int = field(repr=False)
    seconds: float
    peak_bytes: int
    memory: dict[str, int] = field(repr=False, hash=False)  # by role. They add up to `peak_bytes`

    @property
    def fits(self) -> bool:
        return self.peak_bytes <= self.cluster.device.memory_gib * 2**30

    @property
    def microbatches(self) -> int:
        return self.global_batch // (self.layout.dp * self.layout.micro_batch)

    @property
    def tokens_per_second(self) -> float:
        """Of the whole cluster."""
        return self.seq * self.global_batch / self.seconds

    @property
    def parameters(self) -> int:
        counts = self._pieces.sample.parameters
        copy = self.model.vocab * self.model.hidden * self._step.exchanges
        layers = counts[FIRST_LAYER] + counts[LAYER] * (self.model.layers - 1)
        return counts[EMBEDDING] + layers + counts[HEAD] - copy

    @property
    def mfu(self) -> float:
        """Model FLOP/s over the peak, as it is published: attention unmasked, no recompute."""
        model = self.model
        table = model.vocab * model.hidden * (not model.tied)
        attention = model.layers * model.heads * (model.head_dim or 0) * self.seq
        per_token = 6 * (self.parameters - table) + 12 * attention
        return per_token * self.tokens_per_second / (self.layout.gpus * self.cluster.device.flops)

    @cached_property
    def time(self) -> dict[str, float]:
        """The seconds by cause, on the stage that sets the pace. They add up to `seconds`."""
        machine, step = Machine(self.cluster, self.layout.overlap), self._step
        times = self._pieces.times(self.layout, machine)
        _, slowest, exposed = step.timing(times, machine.exposed)
        spent = np.einsum("a,b,abc->ac", [*map(step.repeats, PHASES)], slowest.parts, times.causes)
        passes = spent[:REDUCE].sum(0).tolist()
        crowding = machine.crowding(self.peak_bytes, self.layout.pp)
        causes = dict(zip(_CAUSES, passes, strict=False)) | {
            "data parallel": passes[DATA] + exposed,
            "pipeline sends": times.send * step.sends(slowest) * step.microbatches
            + times.exchange * step.exchanges,
            "optimizer": float(spent[REDUCE:].sum()),
            "full memory": self.seconds * crowding / (1 + crowding),
        }
        return causes | {"bubble": max(0.0, round(self.seconds - sum(causes.values()), 12))}

    @cached_property
    def report(self) -> Report:
        """What `dry_run` would report for the step. It counts tensors, without the allowance."""
        return StepReport(self._pieces, self.layout, self._step, self.cluster)

    @property
    def _pieces(self) -> Pieces:
        return pieces_of(job_of(self.model, self.layout, self.seq))

    @property
    def _step(self) -> Step:
        return Step(self.model.layers, self.layout, self.microbatches, bool(self.model.tied))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "report"}

    def __str__(self) -> str:
        fits = "" if self.fits else ", which does not fit"
        return (
            f"{self.layout}: {self.seconds:.3g} s a step at {self.mfu:.0%} MFU, "
            f"in {self.peak_bytes / 2**30:.1f} GiB{fits}"
        )


def checked_job(model: Any, cluster: Any, seq: Any, global_batch: Any) -> tuple[int, int]:
    for name, value, kind in (("model", model, Transformer), ("cluster", cluster, Cluster)):
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be a planner.{kind.__name__}, not {value!r}")
    seq, global_batch = checked_count("seq", seq), checked_count("global_batch", global_batch)
    if seq * global_batch > _MOST_TOKENS:
        raise ValueError(
            f"a batch can have at most {_MOST_TOKENS:,} tokens, not {global_batch:,} sequences "
            f"of {seq:,}; the batch counts sequences"
        )
    return seq, global_batch


def why_impossible(model: Transformer, layout: Layout, seq: int, global_batch: int) -> str | None:
    at_once, chunks = layout.dp * layout.micro_batch, layout.pp * layout.virtual_stages
    if global_batch % at_once:
        return f"global_batch={global_batch} must be a multiple of dp * micro_batch = {at_once}"
    if model.layers < chunks:
        return f"pp * virtual_stages = {chunks} chunks need as many layers, not {model.layers}"
    if layout.virtual_stages > 1 and (count := global_batch // at_once) % layout.pp:
        return f"with virtual stages, the {count} microbatches must be a multiple of pp={layout.pp}"
    if seq < layout.cp:
        return f"cp={layout.cp} ranks cannot share sequences of {seq} tokens"
    return None


def estimate(
    model: Transformer, cluster: Cluster, layout: Layout, seq: int, global_batch: int
) -> Estimate:
    """Price a step of mixed-precision Adam on `global_batch` sequences, whether it fits or not."""
    seq, global_batch = checked_job(model, cluster, seq, global_batch)
    if not isinstance(layout, Layout):
        raise TypeError(f"layout must be a planner.Layout, not {layout!r}")
    if layout.gpus != cluster.gpus:
        raise ValueError(
            f"dp * tp * pp * cp = {layout.dp} * {layout.tp} * {layout.pp} * {layout.cp} = "
            f"{layout.gpus}, but the cluster has {cluster.gpus} GPUs"
        )
    if reason := why_impossible(model, layout, seq, global_batch):
        raise ValueError(reason)
    pieces, machine = pieces_of(job_of(model, layout, seq)), Machine(cluster, layout.overlap)
    microbatches = global_batch // (layout.dp * layout.micro_batch)
    step = Step(model.layers, layout, microbatches, bool(model.tied))
    seconds = step.timing(pieces.times(layout, machine), machine.exposed).seconds
    tensors = max(step.peaks(pieces.memory(layout)), key=machine.reserved)
    peak = machine.reserved(tensors)
    seconds *= 1 + machine.crowding(peak, layout.pp)
    memory = dict(zip(ROLES, tensors, strict=True)) | {"allowance": peak - sum(tensors)}
    return Estimate(model, cluster, layout, seq, global_batch, float(seconds), peak, memory)
