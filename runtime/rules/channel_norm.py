"""Rules of normalizations that have a scale and a bias for each channel."""

from __future__ import annotations

from typing import Any

from ..infer_meta.channel_norm import channel_dim
from ..meta import Meta
from ..sharding.rule import Rule

__all__ = ["batch_norm_rule", "group_norm_rule", "instance_norm_rule"]


def group_norm_rule(
    x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float, groups: int, data_format: str
) -> Rule:
    """The statistics have a dim of groups, so the channels are cut only between groups."""
    c = "c" if groups > 1 else None
    term = ["n", *[None] * (x.ndim - 1)]
    term[channel_dim(x.ndim, data_format)] = c
    return Rule([term, [c], [c]], [term, ["n", c], ["n", c]])


def instance_norm_rule(x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float) -> Rule:
    return group_norm_rule(x, scale, bias, epsilon, x.shape[1], "NCHW")


def batch_norm_rule(x: Meta, *arguments: Any) -> Rule:
    *_, data_format, _use_global_stats, _trainable_statistics = arguments
    term, channels = range(x.ndim), [channel_dim(x.ndim, data_format)]
    whole = [dim for dim in term if dim not in channels]
    return Rule([term, *[channels] * 4], [term, *[channels] * 5], whole=whole)
