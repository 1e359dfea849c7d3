"""Rules for ops that normalise along some dims, which their kernels need whole."""

from __future__ import annotations

from ..axes import distinct_axes, normalize_axis
from ..meta import Meta
from ..sharding.rule import Rule, Term

__all__ = [
    "cross_entropy_with_softmax_infer_spmd",
    "label_mask_infer_spmd",
    "layer_norm_infer_spmd",
    "softmax_infer_spmd",
]


def _per_sample(scores: Meta, axis: int) -> Term:
    classes = normalize_axis(axis, scores.ndim)
    return tuple(None if dim == classes else dim for dim in range(scores.ndim))


def softmax_infer_spmd(x: Meta, axis: int) -> Rule:
    return Rule([range(x.ndim)], [range(x.ndim)], whole=distinct_axes((axis,), x.ndim))


def label_mask_infer_spmd(label: Meta, scores: Meta, ignore_index: int, axis: int) -> Rule:
    return Rule([_per_sample(scores, axis), range(scores.ndim)], [range(scores.ndim)])


def cross_entropy_with_softmax_infer_spmd(
    scores: Meta,
    label: Meta,
    soft_label: bool,
    use_softmax: bool,
    numeric_stable_mode: bool,
    ignore_index: int,
    axis: int,
) -> Rule:
    dims, samples = range(scores.ndim), _per_sample(scores, axis)
    whole = [normalize_axis(axis, scores.ndim)]
    return Rule([dims, dims if soft_label else samples], [dims, samples], whole=whole)


def layer_norm_infer_spmd(
    x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float, begin_norm_axis: int
) -> Rule:
    dims, begin = range(x.ndim), normalize_axis(begin_norm_axis, x.ndim)
    parameters = [() if each is None else (None,) * each.ndim for each in (scale, bias)]
    return Rule([dims, *parameters], [dims, dims[:begin], dims[:begin]], whole=dims[begin:])
