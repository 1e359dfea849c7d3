"""Kernels for the ops of test_rule_forms.py."""

import numpy as np

from gradsmith.runtime import Each, Meta, Rule


def biased(x, w, b):
    return x @ w + b


def biased_meta(x, w, b):
    return Meta((x.shape[0], w.shape[1]), x.dtype)


def biased_grad(x, w, b, out_grad):
    return out_grad @ w.T, x.T @ out_grad, out_grad.sum(0)


def gated(x, gate):
    return x * np.tanh(gate), np.tanh(gate)


def gated_meta(x, gate):
    return x, gate


def grouped(q, k):
    return q * np.repeat(k, q.shape[1] // k.shape[1], 1)


def stepped(params, grads, rate):
    return [param - rate * grad for param, grad in zip(params, grads, strict=True)]


def stepped_meta(params, grads, rate):
    return list(params)


def halved(xs):
    return [x / 2 for x in xs]


def halved_meta(xs):
    return list(xs)


def halved_rule(xs):
    terms = Each([["row"] for _ in xs])
    return Rule([terms], [terms], fits=lambda blocks: True)


def total(xs):
    return sum((x * x).sum() for x in xs)


def total_meta(xs):
    return Meta((), xs[0].dtype)


def both_totals(x, y):
    return x.sum() + y.sum()


def both_totals_meta(x, y):
    return Meta((), x.dtype)


def weighted_peak(x, *, shard):
    places = shard.inputs[0].offset[1] + np.arange(x.shape[1])
    assert shard.outputs[0].shape == x.shape[:1]
    return (x * places).max(1)


def weighted_peak_meta(x):
    return Meta(x.shape[:1], x.dtype)
