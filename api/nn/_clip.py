"""Gradient clipping. It reads no value, and gradients may lie on any meshes or be dense."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import gradsmith.generated as ops
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.state import no_grad
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import PARTIAL, Layout, replicated
from gradsmith.runtime.primitives.reshard import in_layout

Pairs = Sequence[tuple[Tensor, Tensor]]


class Everywhere:
    """A 0-D tensor that is moved once to each place where it is needed."""

    def __init__(self, value: Tensor) -> None:
        self._value = value
        self._copies: dict[ProcessMesh | None, Tensor] = {}

    def beside(self, tensor: Tensor) -> Tensor:
        mesh = tensor.process_mesh
        if mesh not in self._copies:
            layout = None if mesh is None else replicated(mesh)
            self._copies[mesh] = in_layout(self._value, layout, "reshard")
        return self._copies[mesh]


def _sum_on_one_mesh(terms: dict[Layout | None, list[Tensor]]) -> Tensor:
    """Sums stay pending until all are added, so that each mesh axis reduces once at most."""
    pending = {axis for layout in terms if layout is not None for axis in layout.partial_axes}
    first = next(iter(terms))
    settled = None if first is None else replicated(first.mesh)
    common = None if settled is None else settled.replace(dict.fromkeys(pending, PARTIAL))
    sums = [in_layout(ops.add_n(alike), common, "reshard") for alike in terms.values()]
    return in_layout(reduce(ops.add, sums), settled, "reshard")


def global_norm(grads: Iterable[Tensor]) -> Tensor:
    """The 2-norm of all their elements. It is dense unless they all lie on one mesh."""
    squares: dict[ProcessMesh | None, dict[Layout | None, list[Tensor]]] = defaultdict(dict)
    for grad in grads:
        square = ops.squared_l2_norm(grad.astype("float32") if dtypes.is_half(grad.dtype) else grad)
        squares[square.process_mesh].setdefault(type_of(square).layout, []).append(square)
    totals = [_sum_on_one_mesh(terms) for terms in squares.values()] or [ops.zeros([1])]
    if len(totals) > 1:
        totals = [in_layout(total, None, "reshard") for total in totals]
    return ops.sqrt(ops.reshape(reduce(ops.add, totals), ()))


def scaled(grads: Sequence[Tensor], factor: Tensor) -> Iterable[Tensor]:
    """Each gradient times a 0-D factor, in its own dtype and layout."""
    factors = Everywhere(factor)
    for grad in grads:
        out = grad * factors.beside(grad)
        yield out if out.dtype == grad.dtype else ops.cast(out, grad.dtype)


class _Clip:
    def __call__(self, params_grads: Pairs) -> Pairs:
        """Pairs of a parameter and its clipped gradient. `.grad` stays as it is."""
        pairs = list(params_grads)
        chosen = [
            index
            for index, (param, grad) in enumerate(pairs)
            if grad is not None and getattr(param, "need_clip", True)
        ]
        with no_grad():
            clipped = self._clipped([pairs[index][1] for index in chosen])
            for index, grad in zip(chosen, clipped, strict=True):
                pairs[index] = pairs[index][0], grad
        return pairs

    def _clipped(self, grads: list[Tensor]) -> Iterable[Tensor]:
        raise NotImplementedError


@dataclass
class _ClipNorm(_Clip):
    clip_norm: float

    def __post_init__(self) -> None:
        if not self.clip_norm > 0:
            raise ValueError(f"clip_norm must be positive, not {self.clip_norm}")

    def _clipped(self, grads: list[Tensor]) -> Iterable[Tensor]:
        return scaled(grads, self.clip_norm / ops.maximum(global_norm(grads), self.clip_norm))


class ClipGradByGlobalNorm(_ClipNorm):
    """Scale all gradients alike, so that their joint 2-norm is at most clip_norm."""


class ClipGradByNorm(_ClipNorm):
    """Scale each gradient so that its own 2-norm is at most clip_norm."""

    def _clipped(self, grads: list[Tensor]) -> Iterable[Tensor]:
        for grad in grads:
            yield from super()._clipped([grad])


@dataclass
class ClipGradByValue(_Clip):
    """Limit each element to [min, max]. By default min is -max."""

    max: float
    min: float | None = None

    def _clipped(self, grads: list[Tensor]) -> Iterable[Tensor]:
        return (ops.clip(g, -self.max if self.min is None else self.min, self.max) for g in grads)
