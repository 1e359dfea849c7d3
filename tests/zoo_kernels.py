"""The functions of pytorch/zoo.yaml."""

import numpy as np

from gradsmith.runtime import UNKNOWN, Meta, random


def twist(x, *, shard):
    steps = shard.inputs[0].offset[1] + np.arange(x.shape[1])
    return x * np.cos(steps)


def twist_grad(out_grad, *, shard):
    return twist(out_grad, shard=shard)


def noise(x, *, shard, draw):
    return x + random.unit(draw, shard.outputs[0])


def positives_meta(x):
    return Meta((UNKNOWN,), x.dtype)


def positives(x):
    return x[x > 0]


def every_meta(x, flag, count, rate, mode, number, sizes, weights, flags, names, numbers, dtype, _):
    return Meta((*x.shape, len(sizes) + flag), dtype or x.dtype)


def every(x, flag, count, rate, mode, number, sizes, weights, flags, names, numbers, dtype, place):
    assert {type(value) for value in (sizes, weights, flags, names, numbers)} == {tuple}
    assert place == "cpu" and (dtype is None or isinstance(dtype, np.dtype))
    total = count + min(rate, 5) + len(mode) + number + sum(weights + flags + numbers) + len(names)
    return x[..., None] * total * np.ones(len(sizes) + flag)


def scaled_shifted(x, weight, bias):
    out = x if weight is None else x * weight
    return out if bias is None else out + bias


def scaled_shifted_grad(x, weight, bias, out_grad):
    if weight is None:
        return out_grad, None, None if bias is None else out_grad.sum(0)
    return out_grad * weight, (out_grad * x).sum(0), None if bias is None else out_grad.sum(0)


def each_times_grad(xs, factor, out_grad):
    total = sum((grad * x).sum() for grad, x in zip(out_grad, xs, strict=True))
    return [grad * factor for grad in out_grad], total


def each_and_total_meta(xs):
    return xs, Meta((), xs[0].dtype)


def each_and_total(xs):
    return [x * x for x in xs], sum(x.sum() for x in xs)


def row_peak_meta(x):
    return Meta(x.shape[:1], x.dtype), Meta(x.shape[:1], x.dtype)


def row_peak(x):
    return x.max(1), (x * x).max(1)


def ramp_meta(count):
    return Meta((count,), np.dtype("float64"))


def ramp(count):
    return np.arange(float(count))


def ratio_meta(x, y):
    return Meta(np.broadcast_shapes(x.shape, y.shape), x.dtype)


def ratio(x, y):
    return x / (y * y + 1)
