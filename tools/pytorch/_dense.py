"""The truth for one set of inputs: plain PyTorch's results, and how far rounding can move them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from . import _private
from ._subject import Subject, gradients, is_inexact
from ._watch import Watch

Results = dict[str, torch.Tensor]
_DOUBLE = 1e-13  # float64's epsilon, with room for long sums


class Dense:
    """Runs the function, and raises what it raises. `wanted` are the inputs to differentiate."""

    def __init__(
        self,
        subject: Subject,
        tensors: Sequence[torch.Tensor],
        wanted: Sequence[int],
        unstable: Collection[str] = (),
    ) -> None:
        self.subject, self.tensors, self.wanted = subject, list(tensors), list(wanted)
        self.watch = Watch()
        probes = [tensor.clone() for tensor in tensors]
        torch.default_generator.manual_seed(1)
        # Fused kernels trust their shapes, and corrupt memory when inputs that we resized misfit.
        with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False), self.watch:
            first = subject.run(probes, (), ())
        self.written = [
            i
            for i, (probe, tensor) in enumerate(zip(probes, tensors, strict=True))
            if _private.version(probe) or not _same(probe, tensor)
        ]
        first |= {subject.names[i]: probes[i] for i in self.written}
        leaves, results = self._forward(tensors)
        self.values = {label: result.detach() for label, result in results.items()}
        self.random = {
            label
            for label, result in self.values.items()
            if label in unstable
            or label not in first
            or self.watch.is_random(first[label])
            or not _close(first[label].detach(), result)
        }
        self.roots = [
            label
            for label, result in results.items()
            if result.requires_grad and label not in self.random and wanted
        ]
        self.gradients = self._backward(leaves, results)

    def changed(self, tensors: Sequence[torch.Tensor]) -> Dense | None:
        """The truth for other inputs, if the function takes them."""
        with suppress(Exception):
            return Dense(self.subject, tensors, self.wanted, self.random)
        return None

    @cached_property
    def wide(self) -> Dense | None:
        """The same call in double precision, where rounding is out of the way."""
        tensors = [_widened(t) if is_inexact(t) else t for t in self.tensors]
        same = all(a.dtype == b.dtype for a, b in zip(tensors, self.tensors, strict=True))
        return None if same else self.changed(tensors)

    def backward_ops(self) -> list[Any]:
        leaves, results = self._forward(self.tensors)
        with Watch() as watch:
            self.backward(leaves, results)
        return watch.ops

    def is_rounding(self, label: str, got: torch.Tensor) -> bool:
        """Whether a nudge of the inputs, in their last digit, moves the result about as far."""
        want = (self.values | self.gradients)[label]
        epsilon = max(self.watch.epsilon, _DOUBLE)
        noise = torch.zeros(want.shape, dtype=torch.float64)
        for nudged in self._nudged:
            if label in nudged and nudged[label].shape == want.shape:
                noise = noise.maximum(_distance(nudged[label], want).nan_to_num(0))
        if not is_inexact(want):
            return bool(((got == want) | (noise > 0)).all())
        # A result may cancel to nothing, and keep the rounding of its terms.
        scale = max(_largest(t) for t in (want, *self.tensors) if is_inexact(t))
        shared = min(_largest(noise), epsilon**0.5 * scale) + _DOUBLE * scale
        return _within(got, want, 2 * epsilon * _largest(want) + 4 * (noise + shared))

    @cached_property
    def _nudged(self) -> list[Results]:
        runs = []
        for trial in range(1, 5):
            tensors = [_nudge(t, max(self.watch.epsilon, _DOUBLE), trial) for t in self.tensors]
            with suppress(Exception):
                leaves, results = self._forward(tensors)
                values = {label: result.detach() for label, result in results.items()}
                runs.append(values | self._backward(leaves, results))
        return runs

    def _forward(self, tensors: Sequence[torch.Tensor]) -> tuple[list[torch.Tensor], Results]:
        leaves = [tensor.clone() for tensor in tensors]
        torch.default_generator.manual_seed(0)
        return leaves, self.subject.run(leaves, self.wanted, self.written)

    def _backward(self, leaves: list[torch.Tensor], results: Results) -> Results:
        return {
            label: torch.zeros_like(leaves[i]) if gradient is None else gradient.to_dense()
            for i, (label, gradient) in zip(
                self.wanted, self.backward(leaves, results).items(), strict=False
            )
        }

    def backward(
        self, leaves: Sequence[torch.Tensor], results: Results
    ) -> dict[str, torch.Tensor | None]:
        """The gradients of a run, dense or sharded, by label."""
        if not self.roots:
            return {}
        found = gradients(
            [results[label] for label in self.roots], [leaves[i] for i in self.wanted]
        )
        labels = [f"{self.subject.names[i]}.grad" for i in self.wanted]
        return dict(zip(labels, found, strict=True))


def agrees(got: torch.Tensor, want: torch.Tensor) -> bool:
    """A quick test that needs no second opinion when it passes."""
    if not is_inexact(want):
        return torch.equal(got, want)
    return _within(got, want, 2 * torch.finfo(want.dtype).eps * _largest(want))


def _within(got: torch.Tensor, want: torch.Tensor, tolerance: torch.Tensor | float) -> bool:
    # A pending sum times infinity is NaN, so only finite values are promised.
    lost = (want != want) | (~_widened(got).isfinite() & ~_widened(want).isfinite())
    return bool(((_distance(got, want) <= tolerance) | lost).all())


def _same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all())


def _close(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether two plain runs agree. They may take other kernels, as only one records gradients."""
    if a.shape != b.shape or not is_inexact(a):
        return _same(a, b)
    return _within(a, b, torch.finfo(a.dtype).eps ** 0.5 * _largest(b))


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def _distance(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (_widened(a) - _widened(b)).abs()


def _largest(tensor: torch.Tensor) -> float:
    return float(_widened(tensor).abs().nan_to_num(0, 0).max()) if tensor.numel() else 0.0


def _nudge(tensor: torch.Tensor, epsilon: float, trial: int) -> torch.Tensor:
    """Up or down by the value alone, so that ties stay ties."""
    if not is_inexact(tensor):
        return tensor
    wide = _widened(tensor)
    direction = torch.sin(wide.abs().log().nan_to_num(0, 0, 0) * 7919 + 2 * trial).sign()
    return (wide * (1 + epsilon * direction)).to(tensor.dtype)
