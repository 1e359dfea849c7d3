"""Cross entropy, fused with the softmax."""

from __future__ import annotations

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gradsmith.runtime import (
    LARGE,
    Array,
    Dims,
    Meta,
    Rule,
    ShardInfo,
    Term,
    by_elements,
    dtypes,
    empty,
    in_blocks,
)

from ._arrays import as_rows
from ._axes import normalize_axis, reduced_shape
from ._checks import check_indices, require_float, require_integer
from ._naive import at, mapped, over, table
from ._reductions import is_last, lane_dot, lane_sum, shifted
from .choose import zero_unless
from .softmax import softmax_grad, softmax_reference


def _per_sample(scores: Meta, axis: int) -> Meta:
    if not scores.ndim:
        raise ValueError("the input is 0-D, and needs a dim for the classes")
    dim = normalize_axis(axis, scores.ndim)
    return Meta(reduced_shape(scores.shape, (dim,), keepdim=True), scores.dtype)


def label_mask_infer_meta(label: Meta, scores: Meta, ignore_index: int, axis: int) -> Meta:
    require_integer(label, "label")
    shape = _per_sample(scores, axis).shape
    if label.shape != shape:
        raise ValueError(
            f"hard labels for an input of shape {list(scores.shape)} must have the shape "
            f"{list(shape)}, not {list(label.shape)}"
        )
    return Meta(scores.shape, dtypes.bool_)


def _sample_term(scores: Meta, axis: int) -> Term:
    classes = normalize_axis(axis, scores.ndim)
    return tuple(None if dim == classes else dim for dim in range(scores.ndim))


def label_mask_infer_spmd(label: Meta, scores: Meta, ignore_index: int, axis: int) -> Rule:
    return Rule([_sample_term(scores, axis), range(scores.ndim)], [range(scores.ndim)])


def label_mask(
    label: Array, scores: Array, ignore_index: int, axis: int, *, shard: ShardInfo
) -> Array:
    block, counted = shard.inputs[1], label != ignore_index
    check_indices(label[counted], block.global_shape[axis], "label", "classes")
    classes = np.arange(block.shape[axis]) + block.offset[axis]
    return (label == classes.reshape(-1, *(1,) * (~axis % label.ndim))) & counted


def label_mask_reference(label: Array, scores: Array, ignore_index: int, axis: int) -> Array:
    return table(scores.shape, lambda i: i[axis] == at(label, i) != ignore_index)


def cross_entropy_with_softmax_infer_meta(
    scores: Meta,
    label: Meta,
    soft_label: bool,
    use_softmax: bool,
    numeric_stable_mode: bool,
    ignore_index: int,
    axis: int,
) -> tuple[Meta, Meta]:
    require_float(scores)
    if not soft_label:
        label_mask_infer_meta(label, scores, ignore_index, axis)
    elif label.shape != scores.shape:
        raise ValueError(
            f"soft labels must have the input's shape {list(scores.shape)}, not {list(label.shape)}"
        )
    else:
        require_float(label)
    return scores, _per_sample(scores, axis)


def cross_entropy_with_softmax_infer_spmd(
    scores: Meta,
    label: Meta,
    soft_label: bool,
    use_softmax: bool,
    numeric_stable_mode: bool,
    ignore_index: int,
    axis: int,
) -> Rule:
    dims, samples = range(scores.ndim), _sample_term(scores, axis)
    whole = [normalize_axis(axis, scores.ndim)]
    rows = ["R, P -> R, P"] if soft_label else []
    return Rule([dims, dims if soft_label else samples], [dims, samples], whole=whole, rows=rows)


def _soft_cross_entropy(
    scores: Array, label: Array, use_softmax: bool, axis: int
) -> tuple[Array, Array]:
    logits = shifted(scores, axis) if use_softmax else np.log(scores)
    picked = lane_dot(zero_unless(logits, label != 0), label, axis)  # a masked class adds nothing
    if use_softmax:
        scores = np.exp(logits, logits)
        total = lane_sum(scores, axis)
        scores /= total
        picked -= np.log(total) * lane_sum(label, axis)
    return scores, -picked


def _classes(label: Array, count: int, ignore_index: int) -> tuple[Array, Array | None]:
    """The labels as checked indices, and which of them count. None stands for all."""
    index = label.astype(np.int64, copy=False)
    # As unsigned, a negative label is too large as well.
    if not 0 <= ignore_index < count and not np.count_nonzero(index.view(np.uint64) >= count):
        return index, None
    counted = label != ignore_index
    check_indices(label[counted], count, "label", "classes")
    return index * counted, counted


def _only(counted: Array | None, x: Array) -> Array:
    return x if counted is None else zero_unless(x, counted)


@lru_cache(64)
def _grid(shape: Dims) -> tuple[Array, ...]:
    return np.indices(shape, sparse=True)


def _along(index: Array, axis: int) -> tuple[Any, ...]:
    """The subscript that `np.take_along_axis` would take several microseconds to build."""
    grid = list(_grid(index.shape))
    grid[axis] = index
    return tuple(grid)


def _surprise(axis: int, scores: Array, index: Array, out: Array) -> Array:
    """Fill `out` with the softmax, and return minus its logarithm at `index`."""
    picked = shifted(scores, axis, out)[_along(index, axis)]
    total = lane_sum(np.exp(out, out), axis)
    out *= np.reciprocal(total)
    return np.log(total) - picked


def cross_entropy_with_softmax(
    scores: Array,
    label: Array,
    soft_label: bool,
    use_softmax: bool,
    numeric_stable_mode: bool,
    ignore_index: int,
    axis: int,
) -> tuple[Array, Array]:
    if soft_label:
        label = label.astype(scores.dtype, copy=False)
        return _soft_cross_entropy(scores, label, use_softmax, axis)
    index, counted = _classes(label, scores.shape[axis], ignore_index)
    if not use_softmax:
        return scores, _only(counted, -np.log(scores[_along(index, axis)]))
    out = empty(scores.shape, scores.dtype)
    if scores.size >= LARGE and is_last(axis, scores):
        parts = in_blocks(partial(_surprise, 1), *map(as_rows, (scores, index, out)))
        loss = np.concatenate(parts).reshape(index.shape)
    else:
        loss = _surprise(axis, scores, index, out)
    return out, _only(counted, loss)


def cross_entropy_with_softmax_reference(scores: Array, label: Array, *attributes: Any) -> Any:
    soft_label, use_softmax, _, ignore_index, axis = attributes
    chances = softmax_reference(scores, axis) if use_softmax else scores
    target = label if soft_label else label_mask_reference(label, scores, ignore_index, axis)
    terms = mapped(lambda p, q: -q * math.log(p) if q else 0, chances, target)
    return chances, over(sum, terms, (axis,), True)


def cross_entropy_with_softmax_grad(
    label: Array,
    softmax: Array,
    softmax_out_grad: Array | None,
    loss_grad: Array,
    soft_label: bool,
    use_softmax: bool,
    ignore_index: int,
    axis: int,
) -> Array:
    if soft_label:
        pull = loss_grad * label.astype(softmax.dtype, copy=False)
        if use_softmax:
            grad = softmax * lane_sum(pull, axis) - pull
        else:
            grad = zero_unless(-pull / softmax, label != 0)
    else:
        index, counted = _classes(label, softmax.shape[axis], ignore_index)
        at, pull = _along(index, axis), _only(counted, loss_grad)
        if use_softmax:
            grad = by_elements(np.multiply, softmax.shape, softmax.dtype, softmax, pull)
        else:
            grad = np.zeros_like(softmax)
        at_label = pull * (softmax[at] - 1) if use_softmax else -pull / softmax[at]
        grad[at] = _only(counted, at_label)
    if softmax_out_grad is not None:
        grad += softmax_grad(softmax, softmax_out_grad, axis) if use_softmax else softmax_out_grad
    return grad
