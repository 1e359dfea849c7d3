"""The functions of ops.yaml."""

import numpy as np

from gradsmith.runtime import Meta


def gqa_meta(q, k, v):
    return Meta((*q.shape[:2], v.shape[2]), q.dtype)


def gqa(q, k, v):
    k, v = (np.repeat(heads, q.shape[1] // k.shape[1], 1) for heads in (k, v))
    scores = np.einsum("shd,thd->sht", q, k) / np.sqrt(q.shape[2])
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.einsum("sht,thd->shd", weights / weights.sum(-1, keepdims=True), v)


def linear_loss_meta(x, w, label):
    return Meta(label.shape, x.dtype), Meta(label.shape, x.dtype)


def linear_loss(x, w, label):
    logits = x @ w
    lse = np.logaddexp.reduce(logits, 1)
    return lse - logits[np.arange(len(x)), label], lse


def linear_loss_reference(x, w, label):
    return [np.logaddexp.reduce(row @ w) - row @ w[:, n] for row, n in zip(x, label, strict=True)]


def dispatch_meta(x, rows):
    return Meta((*rows.shape, x.shape[1]), x.dtype), Meta(x.shape[:1], rows.dtype)


def dispatch(x, rows):
    return x[rows], np.bincount(rows, minlength=len(x))


def dispatch_grad(x, rows, out_grad):
    x_grad = np.zeros_like(x)
    np.add.at(x_grad, rows, out_grad)
    return x_grad


def grouped_matmul_meta(x, w, expert):
    return Meta((x.shape[0], w.shape[2]), x.dtype)


def grouped_matmul(x, w, expert):
    out = np.empty((len(x), w.shape[2]), x.dtype)
    for number, matrix in enumerate(w):
        out[expert == number] = x[expert == number] @ matrix
    return out


def grouped_matmul_reference(x, w, expert):
    return [row @ w[number] for row, number in zip(x, expert, strict=True)]


def fused_rmsprop_meta(params, grads, squares, rate):
    return params, squares


def fused_rmsprop(params, grads, squares, rate):
    for param, grad, square in zip(params, grads, squares, strict=True):
        wide = grad.astype(np.float64)
        mean = 0.99 * square.astype(wide.dtype) + 0.01 * (wide * wide)
        square[...] = mean
        param[...] = param - rate * wide / (np.sqrt(mean) + 1e-8)
    return params, squares


def causal(x, taps):
    padded = np.pad(x, [(len(taps) - 1, 0), (0, 0)])
    return sum(padded[lag : lag + len(x)] * tap for lag, tap in enumerate(taps))


def gate(x, y):
    return x * y / (1 + np.exp(-x))


def score_total_meta(scores):
    return Meta(scores.shape[:1], scores.dtype)


def score_total(scores):
    return np.logaddexp.reduce(scores, 1)
