"""Losses that sum over all alignments of labels with frames: CTC and the transducer's.

Each kernel finds the loss's slopes on the way, so its gradient only scales them.
"""

from __future__ import annotations

import math
from itertools import combinations_with_replacement, groupby, product
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Meta

from ._checks import check_indices, require_float, require_integer, require_ndim, require_shape


def _check_labels(batch: int, classes: int, label: Meta, blank: int, **lengths: Any) -> None:
    require_ndim(label, "label", 2, 2)
    require_shape(label, "label", (batch, label.shape[1]))
    require_integer(label, "label")
    for name, length in lengths.items():
        if length is not None:
            require_shape(length, name, (batch,))
            require_integer(length, name)
    if not 0 <= blank < classes:
        raise ValueError(f"blank is {blank}, which is out of range for {classes} classes")


def _lengths(given: Array | None, batch: int, most: int, name: str) -> Array:
    if given is None:
        return np.full(batch, most)
    check_indices(given, most + 1, name, f"lengths from 0 to {most}")
    return given


def warpctc_infer_meta(logits: Meta, label: Meta, *rest: Any) -> tuple[Meta, Meta]:
    frames, sizes, blank, norm_by_times = rest
    require_ndim(logits, "logits", 3, 3)
    require_float(logits)
    _, batch, classes = logits.shape
    _check_labels(batch, classes, label, blank, logits_length=frames, labels_length=sizes)
    if norm_by_times:
        raise ValueError("norm_by_times rescales only the gradient; nn.functional.ctc_loss does it")
    return Meta((batch, 1), logits.dtype), logits


def _arrivals(scores: Array, states: Array) -> Array:
    """For each frame and state, the log probability of all ways to get there."""
    skips = np.where(states[2:] != states[:-2], 0, -np.inf)  # over a blank between unlike labels
    out = np.full(scores.shape, -np.inf)
    out[0, :2] = 0
    for t in range(1, len(scores)):
        out[t] = before = out[t - 1] + scores[t - 1]
        out[t, 1:] = np.logaddexp(before[1:], before[:-1])
        out[t, 2:] = np.logaddexp(out[t, 2:], before[:-2] + skips)
    return out


def warpctc(logits: Array, label: Array, *rest: Any) -> tuple[Array, Array]:
    (steps, batch, classes), blank = logits.shape, rest[2]
    frames = _lengths(rest[0], batch, steps, "logits_length")
    sizes = _lengths(rest[1], batch, label.shape[1], "labels_length")
    loss, slopes = np.where(sizes, np.inf, 0).astype(logits.dtype), np.zeros_like(logits)
    for row in np.flatnonzero(frames):
        states = np.full(2 * sizes[row] + 1, blank)
        states[1::2] = label[row, : sizes[row]]
        check_indices(states, classes, "label", "classes")
        logs = logits[: frames[row], row].astype(np.float64)
        logs -= np.logaddexp.reduce(logs, 1, keepdims=True)
        scores = logs[:, states]
        onward = _arrivals(scores[::-1, ::-1], states[::-1])[::-1, ::-1]
        through = _arrivals(scores, states) + scores + onward
        total = np.logaddexp.reduce(through[0])
        loss[row] = -total
        if total != -np.inf:
            shares = np.exp(logs)
            np.subtract.at(shares.T, states, np.exp(through - total).T)
            slopes[: frames[row], row] = shares
    return loss[:, None], slopes


def warpctc_grad(logits: Array, _: Any, slopes: Array, loss_grad: Array, *attributes: Any) -> Array:
    return slopes * loss_grad


def warpctc_reference(logits: Array, label: Array, frames: Any, sizes: Any, *rest: Any) -> Array:
    def loss(row: int) -> Any:
        x = logits[: None if frames is None else frames[row], row].astype(np.float64)
        wanted = label[row, : None if sizes is None else sizes[row]].tolist()
        paths = list(product(range(x.shape[1]), repeat=len(x)))
        scores = np.array([sum(x[t, k] for t, k in enumerate(path)) for path in paths])
        spell = [[k for k, _ in groupby(path) if k != rest[0]] == wanted for path in paths]
        return np.logaddexp.reduce(scores) - np.logaddexp.reduce(scores[spell])

    return np.array([[loss(row)] for row in range(len(label))])


def warprnnt_infer_meta(input: Meta, label: Meta, *rest: Any) -> tuple[Meta, Meta]:
    frames, sizes, blank, fastemit_lambda = rest
    require_ndim(input, "input", 4, 4)
    require_float(input)
    batch, _, places, classes = input.shape
    _check_labels(batch, classes, label, blank, input_lengths=frames, label_lengths=sizes)
    require_shape(label, "label", (batch, places - 1))
    if fastemit_lambda:
        raise ValueError("FastEmit rescales only the gradient; nn.functional.rnnt_loss does it")
    return Meta((batch,), input.dtype), input


def _lattice(waits: Array, emits: Array) -> Array:
    """The log probability of reaching each node from the first, a diagonal at a time."""
    frames, places = len(emits), waits.shape[1]
    out = np.full((frames, places), -np.inf)
    out[0, 0] = 0
    for k in range(frames + places - 2):
        t = np.arange(max(0, k - places + 1), min(k + 1, frames))
        down, right = t[t < frames - 1], t[k - t < places - 1]
        out[down + 1, k - down] = out[down, k - down] + waits[down, k - down]
        at = right, k - right + 1
        out[at] = np.logaddexp(out[at], out[right, k - right] + emits[right, k - right])
    return out


def warprnnt(input: Array, label: Array, *rest: Any) -> tuple[Array, Array]:
    (batch, steps, places, classes), blank = input.shape, rest[2]
    frames = _lengths(rest[0], batch, steps, "input_lengths")
    sizes = _lengths(rest[1], batch, places - 1, "label_lengths")
    loss, slopes = np.full(batch, np.inf, input.dtype), np.zeros_like(input)
    for row in np.flatnonzero(frames):
        wanted, at = label[row, : sizes[row]], np.arange(sizes[row])
        check_indices(wanted, classes, "label", "classes")
        logs, pull = (a[row, : frames[row], : sizes[row] + 1] for a in (input, slopes))
        waits, emits = logs[:-1, :, blank], logs[:, at, wanted]
        ahead = _lattice(waits, emits)
        behind = _lattice(waits[::-1, ::-1], emits[::-1, ::-1])[::-1, ::-1]
        total = ahead[-1, -1]
        loss[row] = -total - logs[-1, -1, blank]  # every alignment ends with a blank
        if loss[row] != np.inf:
            pull[:-1, :, blank] = -np.exp(ahead[:-1] + waits + behind[1:] - total)
            pull[-1, -1, blank] = -1
            pull[:, at, wanted] -= np.exp(ahead[:, :-1] + emits + behind[:, 1:] - total)
    return loss, slopes


def warprnnt_grad(input: Array, _: Any, slopes: Array, loss_grad: Array, *attributes: Any) -> Array:
    return slopes * loss_grad[:, None, None, None]


def warprnnt_reference(x: Array, label: Array, frames: Array, sizes: Array, *rest: Any) -> Array:
    def score(row: int, times: tuple[int, ...]) -> float:
        emitted = [x[row, t, u, label[row, u]] for u, t in enumerate(times)]
        waited = [x[row, t, sum(s <= t for s in times), rest[0]] for t in range(frames[row])]
        return math.fsum(emitted + waited) if waited else -math.inf

    def loss(row: int) -> Any:
        ways = combinations_with_replacement(range(frames[row]), sizes[row])
        return -np.logaddexp.reduce([score(row, times) for times in ways])

    return np.array([loss(row) for row in range(len(x))])
