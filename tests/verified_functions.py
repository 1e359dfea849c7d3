"""Kernels, right and wrong, for the registries of tests/verify."""

import numpy as np

from gradsmith.runtime import Meta, random

seen_shapes = []


def like_x(x, *_):
    return x


def one_for_each_row(x, *_):
    return Meta(x.shape[:-1], x.dtype)


def product_meta(x, y):
    if x.shape[1] != y.shape[0]:
        raise ValueError("the inner sizes differ")
    return Meta((x.shape[0], y.shape[1]), x.dtype)


def twice(x):
    return 2 * x


def watched(x):
    seen_shapes.append(x.shape)
    return 2 * x


def twice_over_its_input(x):
    x *= 2
    return x


def broken(x):
    raise KeyError("oops")


def unrepeatable(x):
    return x + np.random.default_rng().random(x.shape)


def root(x):
    return np.sqrt(x)


def ramp(x):
    return np.maximum(x, 0)


def unit_rows(x, weight):
    return x / np.sqrt((x * x).sum(-1, keepdims=True)) * weight


def row_peak(x):
    return x.max(-1)


def summed_along(x, axis):
    return np.cumsum(x, axis)


def product(x, y):
    return x @ y


def numbered(x, *, shard):
    """Right wherever the shards are equal or hold one row, and on one mesh axis."""
    block = shard.inputs[0]
    first = block.offset[0] // len(x) * len(x)
    return x + (first + np.arange(len(x)))[:, None]


def right_on_one_axis(x, *, shard):
    block = shard.inputs[0]
    is_tile = all(part < whole for part, whole in zip(x.shape, block.global_shape, strict=True))
    return x + is_tile


def noisy(x, *, shard, draw):
    return x + random.unit(draw, shard.outputs[0])


def noisy_by_rank(x, *, draw):
    return x + np.random.default_rng(draw).random(x.shape)


def spread_evenly(x, out_grad):
    """The gradient of a mean over rows, which counts only the columns that it sees."""
    return np.broadcast_to(out_grad[..., None] / x.shape[-1], x.shape)


def row_mean(x, *, shard):
    return x.sum(-1) / shard.inputs[0].global_shape[-1]


def twice_grad(x, out_grad):
    return 2 * out_grad
