"""Helpers and references of the losses that are formulas over other ops."""

from __future__ import annotations

import math
from itertools import takewhile
from typing import Any

import numpy as np

from gradsmith.runtime import Array

from . import helper
from ._naive import mapped, pointwise

hinge_loss_reference = pointwise(lambda x, y: max(0, 1 + x - 2 * x * y))


def log_loss_reference(input: Array, label: Array, epsilon: float) -> Array:
    return mapped(
        lambda p, y: -np.dot([y, 1 - y], np.log([p + epsilon, 1 - p + epsilon])), input, label
    )


@helper
def reduction_named(number: int) -> str:
    if number not in (0, 1, 2):
        raise ValueError(f"reduction must be 0 (sum), 1 (mean) or 2 (none), not {number}")
    return ("sum", "mean", "none")[number]


def identity_loss_reference(x: Array, reduction: int) -> Array:
    return x if reduction == 2 else np.array(math.fsum(x.flat) / (x.size if reduction else 1))


@helper
def tree_depth(num_classes: int) -> int:
    if num_classes < 2:
        raise ValueError(f"num_classes must be at least 2, not {num_classes}")
    return (num_classes - 1).bit_length()


def hsigmoid_loss_reference(x: Array, label: Array, w: Array, bias: Any, *rest: Any) -> Any:
    path, code, classes, _ = rest
    depth = math.ceil(math.log2(classes)) if path is None else path.shape[1]
    logits, turns = np.zeros((2, len(x), depth))
    for row in range(len(x)):
        if path is None:
            digits = f"{label.flat[row] + classes:b}"
            way = [(int(digits[:k], 2) - 1, int(digits[k])) for k in range(1, len(digits))][::-1]
        else:
            way = list(takewhile(lambda p: p[0] >= 0, zip(path[row], code[row], strict=True)))
        for k, (node, turn) in enumerate(way):
            logits[row, k] = w[node] @ x[row] + (0 if bias is None else bias.flat[node])
            turns[row, k] = turn
    soft = np.logaddexp(0, logits)
    return (soft - turns * logits).sum(1, keepdims=True), soft, w


@helper
def class_count(classes: int, nranks: int) -> int:
    if nranks != 1:
        raise ValueError(f"nranks must be 1, not {nranks}; shard the logits along their classes")
    return classes


def margin_cross_entropy_reference(logits: Array, label: Array, *attributes: Any) -> Any:
    *_, factor, angle, cut, scale = attributes
    x, at = logits.astype(np.float64), (np.arange(len(logits)), label.reshape(-1))
    x[at] = np.cos(factor * np.arccos(x[at]) + angle) - cut
    logs = scale * x - np.logaddexp.reduce(scale * x, 1, keepdims=True)
    return np.exp(logs), -logs[at][:, None]
