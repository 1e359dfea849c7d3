"""Measures of a model's answers: the distance between sequences, and the area under a ROC curve."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Meta, dtypes

from . import helper
from ._checks import (
    check_lengths,
    require_choice,
    require_float,
    require_integer,
    require_ndim,
    require_one_each,
    require_positive,
    require_shape,
)
from ._naive import summed, table


def edit_distance_infer_meta(
    hyps: Meta, refs: Meta, hypslength: Meta | None, refslength: Meta | None, normalized: bool
) -> tuple[Meta, Meta]:
    require_ndim(hyps, "hyps", 2, 2)
    require_ndim(refs, "refs", 2, 2)
    require_shape(refs, "refs", (hyps.shape[0], refs.shape[1]))
    require_one_each(hyps.shape[0], hypslength=hypslength, refslength=refslength)
    for lengths in filter(None, (hypslength, refslength)):
        require_integer(lengths, "the lengths")
    return Meta((1,), dtypes.int64), Meta((hyps.shape[0], 1), dtypes.float32)


@helper
def without_ignored(normalized: bool, ignored_tokens: Any) -> bool:
    """`normalized`, unless there are tokens to ignore, which Paddle takes and refuses too."""
    if ignored_tokens:
        raise ValueError("ignored_tokens is not supported; remove those tokens first")
    return normalized


def _lengths(tokens: Array, given: Array | None, name: str) -> Array:
    lengths = np.full(len(tokens), tokens.shape[1]) if given is None else given.ravel()
    check_lengths(lengths, tokens.shape[1], name)
    return lengths[:, None]


def edit_distance(
    hyps: Array, refs: Array, hypslength: Array | None, refslength: Array | None, normalized: bool
) -> tuple[Array, Array]:
    have, want = _lengths(hyps, hypslength, "hypslength"), _lengths(refs, refslength, "refslength")
    if normalized and not want.all():
        raise ValueError("a reference is empty, so its distance cannot be normalized")
    ramp = np.arange(refs.shape[1] + 1)
    costs = np.tile(ramp, (len(refs), 1))  # to each prefix of refs, from the tokens read so far
    for step in range(have.max(initial=0)):
        new = costs + 1
        np.minimum(new[:, 1:], costs[:, :-1] + (refs != hyps[:, step, None]), out=new[:, 1:])
        new = np.minimum.accumulate(new - ramp, 1) + ramp  # any run of insertions
        costs = np.where(step < have, new, costs)
    out = np.take_along_axis(costs, want, 1) / (want if normalized else 1)
    return np.array([len(hyps)], np.int64), out.astype(np.float32)


def edit_distance_reference(hyps: Array, refs: Array, *rest: Any) -> tuple[Array, Array]:
    @cache
    def apart(a: tuple[int, ...], b: tuple[int, ...]) -> int:
        if not (a and b):
            return len(a + b)
        return min(apart(a[1:], b) + 1, apart(a, b[1:]) + 1, apart(a[1:], b[1:]) + (a[0] != b[0]))

    def of_row(row: int) -> float:
        pairs = zip((hyps, refs), rest[:2], strict=True)
        a, b = (tuple(x[row, : None if n is None else n.item(row)].tolist()) for x, n in pairs)
        return apart(a, b) / (len(b) if rest[2] else 1)

    return np.array([len(hyps)]), table((len(hyps), 1), lambda i: of_row(i[0]))


def score_histogram_infer_meta(x: Meta, label: Meta, num_thresholds: int) -> Meta:
    require_float(x)
    require_ndim(x, "x", 2, 2)
    if x.shape[1] not in (1, 2):
        raise ValueError(f"x must hold the probabilities of 1 or 2 classes, not {x.shape[1]}")
    require_shape(label, "label", (x.shape[0], 1))
    require_positive(num_thresholds, "num_thresholds")
    return Meta((2, num_thresholds + 1), dtypes.int64)


def score_histogram(x: Array, label: Array, num_thresholds: int) -> Array:
    scores, label = x[:, -1], label[:, 0]
    valid = (scores >= 0) & (scores <= 1)
    if not valid.all():
        raise ValueError(f"x holds {scores[~valid][0]}, but probabilities lie between 0 and 1")
    bins = np.minimum((scores * num_thresholds).astype(np.intp), num_thresholds)
    sides = (bins[label > 0], bins[label == 0])
    return np.array([np.bincount(side, minlength=num_thresholds + 1) for side in sides])


def score_histogram_reference(x: Array, label: Array, steps: int) -> Array:
    pairs = zip(x[:, -1], label.flat, strict=True)
    return summed((2, steps + 1), (((int(y == 0), int(p * steps)), y >= 0) for p, y in pairs))


def histogram_auc_infer_meta(
    counts: Meta, stat_pos: Meta, stat_neg: Meta, weight: Meta | None, curve: str, slide_steps: int
) -> tuple[Meta, Meta, Meta]:
    require_choice(curve, "curve", "ROC")
    require_ndim(counts, "counts", 2, 2)
    require_shape(counts, "counts", (2, counts.shape[1]))
    require_positive(slide_steps + 1, "slide_steps + 1")
    size = (slide_steps + 1) * counts.shape[1] + (slide_steps > 0)
    for name, stat in (("stat_pos", stat_pos), ("stat_neg", stat_neg)):
        require_integer(stat, name)
        if stat.size != size:
            raise ValueError(f"{name} must hold {size} counts, not {stat.size}")
    shape = (size,) if slide_steps else (1, size)  # as Paddle has them
    return Meta((), dtypes.float64), Meta(shape, stat_pos.dtype), Meta(shape, stat_neg.dtype)


def _tally(stat: Array, counts: Array, slide_steps: int) -> tuple[Array, Array]:
    """The new statistics, and the totals among them."""
    flat = stat.flatten()
    rows = flat[: (slide_steps + 1) * len(counts)].reshape(slide_steps + 1, -1)
    if slide_steps:
        oldest = rows[flat[-1] % slide_steps]
        rows[-1] -= oldest
        oldest[:] = counts
        flat[-1] += 1
    rows[-1] += counts
    return flat if slide_steps else rows, rows[-1].astype(np.float64)


def histogram_auc(
    counts: Array,
    stat_pos: Array,
    stat_neg: Array,
    weight: Array | None,
    curve: str,
    slide_steps: int,
) -> tuple[Array, Array, Array]:
    if weight is not None and not weight.flat[:1].all():
        counts = np.zeros_like(counts)
    stat_pos, positives = _tally(stat_pos, counts[0], slide_steps)
    stat_neg, negatives = _tally(stat_neg, counts[1], slide_steps)
    wins = positives @ (negatives.cumsum() - negatives / 2)
    return np.array(wins / (positives.sum() * negatives.sum() or 1)), stat_pos, stat_neg


def histogram_auc_reference(counts: Array, *rest: Any) -> tuple[Array, ...]:
    *stats, weight, _, steps = rest
    bins, totals, new = counts.shape[1], [], []
    for old, batch in zip(stats, counts * (weight is None or weight.item(0) != 0), strict=True):
        stat = old.ravel().tolist()
        for k, count in enumerate(batch):
            slot = stat[-1] % steps * bins + k if steps else None
            stat[steps * bins + k] += count - (0 if slot is None else stat[slot])
            if slot is not None:
                stat[slot] = count
        totals.append(stat[steps * bins :][:bins])
        new.append(np.array([*stat[:-1], stat[-1] + 1] if steps else [stat]))
    pairs = np.outer(*totals)
    return np.array((np.tril(pairs, -1).sum() + pairs.trace() / 2) / (pairs.sum() or 1)), *new


def auc_reference(x: Array, label: Array, *rest: Any) -> tuple[Array, ...]:
    *stats, curve, thresholds, steps = rest
    counts = score_histogram_reference(x, label, thresholds)
    return histogram_auc_reference(counts, *stats, curve, steps)
