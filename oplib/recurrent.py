"""Recurrent networks. The product with the inputs is taken outside, for all steps at once.

A state is [parts, directions, batch, hidden]; its parts are h and, for an LSTM, c. The gates of an
LSTM are input, forget, cell and output, and those of a GRU reset, update and candidate.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, Meta, Tensor, dtypes

from . import helper
from ._checks import (
    check_indices,
    require_choice,
    require_float,
    require_integer,
    require_ndim,
    require_shape,
)

_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


def recurrence_infer_meta(
    gates: Meta, state: Meta, weight: Meta, bias: Meta, lengths: Meta | None, mode: str
) -> tuple[Meta, Meta]:
    require_choice(mode, "mode", *_GATES)
    require_float(gates, state, weight, bias)
    require_ndim(gates, "gates", 3, 3)
    require_ndim(weight, "weight", 3, 3)
    (steps, batch, _), (directions, _, hidden) = gates.shape, weight.shape
    width = _GATES[mode] * hidden
    require_shape(weight, "weight", (2 if directions > 1 else 1, width, hidden))
    require_shape(bias, "bias", (directions, width))
    require_shape(gates, "gates", (steps, batch, directions * width))
    require_shape(state, "state", (2 if mode == "LSTM" else 1, directions, batch, hidden))
    require_shape(lengths, "lengths", (batch,))
    if lengths is not None:
        require_integer(lengths, "lengths")
    dtype = dtypes.promote(gates.dtype, state.dtype, weight.dtype, bias.dtype)
    return Meta((steps, batch, directions * hidden), dtype), Meta(state.shape, dtype)


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _pieces(x: Array, count: int) -> Array:
    """The last dim cut into equal pieces, which become the first dim."""
    return np.moveaxis(x.reshape(*x.shape[:-1], count, x.shape[-1] // count), -2, 0)


def _step(mode: str, given: Array, own: Array, state: Array) -> tuple[Array, tuple[Array, ...]]:
    """The next state from the input's and the state's share of the gates, and what to keep."""
    if mode == "GRU":
        a, b = _pieces(given, 3), _pieces(own, 3)
        reset, update = _sigmoid(a[:2] + b[:2])
        new = np.tanh(a[2] + reset * b[2])
        return new + update * (state - new), (reset, update, new, b[2], state[0])
    if mode == "LSTM":
        a = _pieces(given + own, 4)
        (write, keep), new, read = _sigmoid(a[:2]), np.tanh(a[2]), _sigmoid(a[3])
        cell = keep * state[1] + write * new
        shown = np.tanh(cell)
        return np.array([read * shown, cell]), (write, keep, new, read, shown, state[1])
    h = np.tanh(given + own) if mode == "RNN_TANH" else np.maximum(given + own, 0)
    return h[None], (h,)


def _step_back(mode: str, kept: tuple[Array, ...], pull: Array) -> tuple[Array, Array, Array]:
    """The gradients of a step's `given`, `own` and `state`."""
    if mode == "GRU":
        reset, update, new, own, h = kept
        inner = pull[0] * (1 - update) * (1 - new * new)
        both = [inner * own * reset * (1 - reset), pull[0] * (h - new) * update * (1 - update)]
        return np.hstack([*both, inner]), np.hstack([*both, inner * reset]), pull * update
    direct = np.zeros_like(pull)
    if mode == "LSTM":
        write, keep, new, read, shown, old = kept
        cell = pull[1] + pull[0] * read * (1 - shown * shown)
        slopes = new * write * (1 - write), old * keep * (1 - keep), write * (1 - new * new)
        gates = np.hstack([*(cell * s for s in slopes), pull[0] * shown * read * (1 - read)])
        direct[1] = cell * keep
    else:
        gates = pull[0] * (1 - kept[0] * kept[0] if mode == "RNN_TANH" else kept[0] > 0)
    return gates, gates, direct


def _run(
    d: int, gates: Array, state: Array, weight: Array, bias: Array, lengths: Array | None, mode: str
) -> Iterator[tuple[int, Any, Array, Array, tuple[Array, ...]]]:
    """Each step of direction d: its time, the rows that are over, h before, the state after."""
    given, state = _pieces(gates, len(weight))[d], state[:, d]
    for t in range(len(gates))[:: -1 if d else 1]:
        over = slice(0) if lengths is None else lengths <= t
        now = given[t] if lengths is None else np.where(lengths[:, None] > t, given[t], 0)
        new, kept = _step(mode, now, state[0] @ weight[d].T + bias[d], state)
        new[:, over] = state[:, over]
        yield t, over, state[0], new, kept
        state = new


def recurrence(
    gates: Array, state: Array, weight: Array, bias: Array, lengths: Array | None, mode: str
) -> tuple[Array, Array]:
    if lengths is not None:
        check_indices(lengths, len(gates) + 1, "lengths", f"lengths from 0 to {len(gates)}")
    out = np.empty((*gates.shape[:2], len(weight) * weight.shape[2]), gates.dtype)
    last = state.copy()
    for d, half in enumerate(_pieces(out, len(weight))):
        for t, over, _, new, _ in _run(d, gates, state, weight, bias, lengths, mode):
            half[t], last[:, d] = new[0], new
            half[t, over] = 0
    return out, last


def recurrence_grad(
    gates: Array, state: Array, weight: Array, bias: Array, lengths: Array | None, *rest: Any
) -> tuple[Array, Array, Array, Array]:
    """Runs the steps again, so that the forward pass keeps nothing but its inputs."""
    out_grad, last_grad, mode = rest
    dtype = np.result_type(gates, weight, out_grad)
    grads = tuple(np.empty(a.shape, dtype) for a in (gates, state, weight, bias))
    for d, given in enumerate(_pieces(grads[0], len(weight))):
        pull, outer = last_grad[:, d].astype(dtype), _pieces(out_grad, len(weight))[d]
        own, before = np.empty(given.shape, dtype), np.empty(outer.shape, dtype)
        for t, over, h, _, kept in list(_run(d, gates, state, weight, bias, lengths, mode))[::-1]:
            passed = pull[:, over].copy()
            pull[0] += outer[t]
            pull[:, over] = 0
            given[t], own[t], pull = _step_back(mode, kept, pull)
            pull[0] += own[t] @ weight[d]
            pull[:, over], before[t] = passed, h
        grads[1][:, d], grads[3][d] = pull, own.sum((0, 1))
        grads[2][d] = np.tensordot(own, before, ((0, 1), (0, 1)))
    return grads[0], grads[1], grads[2], grads[3]


def recurrence_reference(gates: Array, state: Array, weight: Array, *rest: Any) -> Any:
    bias, lengths, mode = rest
    (directions, width, n), last = weight.shape, state.astype(np.float64)
    out = np.zeros((*gates.shape[:2], directions, n))
    for d, row in np.ndindex(directions, gates.shape[1]):
        now = last[:, d, row]
        for t in sorted(range(len(gates) if lengths is None else lengths[row]), reverse=d == 1):
            a = gates[t, row, d * width : (d + 1) * width].reshape(-1, n)
            b = (weight[d] @ now[0] + bias[d]).reshape(-1, n)
            s = np.exp(-np.logaddexp(0, -a - b))
            if mode == "LSTM":
                now[1] = s[1] * now[1] + s[0] * np.tanh(a[2] + b[2])
                now[0] = s[3] * np.tanh(now[1])
            elif mode == "GRU":
                now[0] = s[1] * now[0] + (1 - s[1]) * np.tanh(a[2] + s[0] * b[2])
            else:
                now[0] = np.tanh(a + b) if mode == "RNN_TANH" else (a + b).clip(0)
            out[t, row, d] = now[0]
    return out.reshape(*out.shape[:2], -1), last


@helper
def rnn_weight_places(count: int, layers: int, directions: int) -> list[list[Dims]]:
    """For each layer: where its weight_ih, weight_hh, bias_ih and bias_hh are listed."""
    half = 2 * layers * directions
    if layers < 1 or count != 2 * half:
        raise ValueError(f"weight_list has {count} tensors, not 4 for each layer and direction")
    starts = [range(2 * directions * k, 2 * directions * (k + 1), 2) for k in range(layers)]
    return [[tuple(i + by for i in each) for by in (0, 1, half, half + 1)] for each in starts]


def stacked_recurrences_impl(x: Tensor, layers: Sequence[Any], *rest: Any) -> list[Tensor]:
    """The top layer's output, followed by each layer's last state."""
    lengths, mode, p, seed = rest
    states = []
    for depth, (state, weight_ih, weight_hh, bias_ih, bias_hh) in enumerate(layers):
        if depth and p:
            x = x.dropout(None, p, False, "upscale_in_train", seed + depth, seed != 0)
        gates = x.matmul(weight_ih, False, True) + bias_ih
        x, last = gates.recurrence(state, weight_hh, bias_hh, lengths, mode)
        states.append(last)
    return [x, *states]


def rnn_reference(x: Array, states: list[Array], weights: list[Array], *rest: Any) -> Any:
    lengths, dropout_state, p, is_bidirec, _, _, layers, mode, _, is_test = rest
    if p and layers > 1 and not is_test:
        return NotImplemented
    half, last = len(weights) // 2, np.array(states, np.float64)
    for cells in np.arange(half // 2).reshape(layers, 1 + is_bidirec):
        gates = np.concatenate([x @ weights[2 * k].T + weights[half + 2 * k] for k in cells], -1)
        weight, bias = (np.array([weights[at + 2 * k] for k in cells]) for at in (1, half + 1))
        x, last[:, cells] = recurrence_reference(gates, last[:, cells], weight, bias, lengths, mode)
    return x, dropout_state, list(last)
