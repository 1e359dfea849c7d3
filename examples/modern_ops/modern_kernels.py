"""The functions that `ops.yaml` and `backward.yaml` name. Dims are (batch, time, head, width)."""

from itertools import accumulate

import numpy as np

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith.runtime import Array, Meta


def _require(holds: bool, wanted: str, **given: Meta) -> None:
    if not holds:
        raise ValueError(f"the shapes must be {wanted}")
    if len({meta.dtype for meta in given.values()}) > 1:
        raise TypeError(f"{', '.join(given)} must have one dtype; cast them first")


def _softmax(scores: Array) -> tuple[Array, Array]:
    """Along the last dim, with the logsumexp."""
    peak = scores.max(-1, keepdims=True)
    terms = np.exp(scores - peak)
    total = terms.sum(-1, keepdims=True)
    return terms / total, (peak + np.log(total))[..., 0]


def _attend_plainly(query: Array, keys: Array, values: Array) -> tuple[Array, float]:
    """For references: one query over matrices of keys and values."""
    scores = keys @ query / len(query) ** 0.5
    lse = np.logaddexp.reduce(scores)
    return np.exp(scores - lse) @ values, lse


def grouped_attention_meta(q: Meta, k: Meta, v: Meta) -> Meta:
    fits = q.ndim == k.ndim == v.ndim == 4 and k.shape[:3] == v.shape[:3] and all(k.shape[1:])
    fits = fits and q.shape[::3] == k.shape[::3] and q.shape[2] % k.shape[2] == 0
    _require(fits, "[b, s, h * g, d], [b, t, h, d] and [b, t, h, e]", q=q, k=k, v=v)
    return Meta((*q.shape[:3], v.shape[3]), q.dtype)


def _in_groups(x: Array, heads: int) -> Array:
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads, x.shape[3])


def _weights(q: Array, k: Array) -> tuple[Array, Array]:
    queries = _in_groups(q, k.shape[2]) * q.shape[3] ** -0.5
    return _softmax(np.einsum("bshgd,bthd->bshgt", queries, k))[0], queries


def grouped_attention(q: Array, k: Array, v: Array) -> Array:
    return np.einsum("bshgt,bthe->bshge", _weights(q, k)[0], v).reshape(*q.shape[:3], v.shape[3])


def grouped_attention_grad(q: Array, k: Array, v: Array, out_grad: Array) -> tuple[Array, ...]:
    (weights, queries), slopes = _weights(q, k), _in_groups(out_grad, k.shape[2])
    pulls = np.einsum("bshge,bthe->bshgt", slopes, v)
    scores_grad = weights * (pulls - (weights * pulls).sum(-1, keepdims=True))
    return (
        np.einsum("bshgt,bthd->bshgd", scores_grad, k).reshape(q.shape) * q.shape[3] ** -0.5,
        np.einsum("bshgt,bshgd->bthd", scores_grad, queries),
        np.einsum("bshgt,bshge->bthe", weights, slopes),
    )


def grouped_attention_reference(q: Array, k: Array, v: Array) -> Array:
    out, group = np.zeros((*q.shape[:3], v.shape[3])), q.shape[2] // k.shape[2]
    for b, s, h in np.ndindex(q.shape[:3]):
        out[b, s, h] = _attend_plainly(q[b, s, h], k[b, :, h // group], v[b, :, h // group])[0]
    return out


def biased_linear_meta(x: Meta, weight: Meta, bias: Meta) -> Meta:
    fits = x.ndim > 1 and bias.ndim == 1 and weight.shape == (x.shape[-1], *bias.shape)
    _require(fits, "[..., m, k], [k, n] and [n]", x=x, weight=weight, bias=bias)
    return Meta((*x.shape[:-1], *bias.shape), x.dtype)


def biased_linear(x: Array, weight: Array, bias: Array) -> Array:
    return x @ weight + bias


def biased_linear_reference(x: Array, weight: Array, bias: Array) -> Array:
    return bias + sum(x[..., [k]] * row for k, row in enumerate(weight))


def fused_momentum_meta(
    params: list[Meta], grads: list[Meta], speeds: list[Meta], rate: Meta
) -> tuple[list[Meta], list[Meta]]:
    if not list(params) == list(grads) == list(speeds) or rate.shape:
        raise ValueError("each parameter needs a gradient and a speed like it, and rate no dims")
    return list(params), list(speeds)


def fused_momentum(
    params: list[Array], grads: list[Array], speeds: list[Array], rate: Array, momentum: float
) -> tuple[list[Array], list[Array]]:
    speeds = [momentum * speed + grad for speed, grad in zip(speeds, grads, strict=True)]
    return [param - rate * speed for param, speed in zip(params, speeds, strict=True)], speeds


def fused_momentum_reference(
    params: list[Array], grads: list[Array], speeds: list[Array], rate: Array, momentum: float
) -> tuple[list[Array], list[Array]]:
    step = np.array([[1, -rate, -rate * momentum], [0, 1, momentum]])
    states = [np.tensordot(step, state, 1) for state in zip(params, grads, speeds, strict=True)]
    return [state[0] for state in states], [state[1] for state in states]


def cached_attention_meta(q: Meta, keys: Meta, values: Meta) -> tuple[Meta, Meta]:
    fits = keys.ndim == values.ndim == 4 and keys.shape[:3] == values.shape[:3]
    fits = fits and all(keys.shape[1:]) and q.shape == (keys.shape[0], *keys.shape[2:])
    _require(fits, "[b, h, d], [b, t, h, d] and [b, t, h, e]", q=q, keys=keys, values=values)
    return Meta((*q.shape[:2], values.shape[3]), q.dtype), Meta(q.shape[:2], q.dtype)


def cached_attention(q: Array, keys: Array, values: Array) -> tuple[Array, Array]:
    weights, lse = _softmax(np.einsum("bhd,bthd->bht", q * q.shape[2] ** -0.5, keys))
    return np.einsum("bht,bthe->bhe", weights, values), lse


def cached_attention_reference(q: Array, keys: Array, values: Array) -> tuple[Array, Array]:
    out, lse = np.zeros((*q.shape[:2], values.shape[3])), np.zeros(q.shape[:2])
    for b, h in np.ndindex(lse.shape):
        out[b, h], lse[b, h] = _attend_plainly(q[b, h], keys[b, :, h], values[b, :, h])
    return out, lse


def causal_conv_meta(x: Meta, weight: Meta) -> Meta:
    fits = x.ndim == 3 and weight.shape[1:] == x.shape[2:] and weight.shape[0] > 0
    _require(fits, "[b, t, c] and [k, c], with k above 0", x=x, weight=weight)
    return x


def causal_conv(x: Array, weight: Array) -> Array:
    out = x * weight[0]
    for lag in range(1, len(weight)):
        out[:, lag:] += x[:, :-lag] * weight[lag]
    return out


def causal_conv_grad(x: Array, weight: Array, out_grad: Array) -> tuple[Array, Array]:
    sums = [(x[:, : -lag or None] * out_grad[:, lag:]).sum((0, 1)) for lag in range(len(weight))]
    return causal_conv(out_grad[:, ::-1], weight)[:, ::-1], np.stack(sums)


def causal_conv_reference(x: Array, weight: Array) -> Array:
    out = np.zeros(x.shape)
    for b, t, c in np.ndindex(x.shape):
        out[b, t, c] = np.convolve(x[b, :, c], weight[:, c])[t]
    return out


def lagged_impl(x: gs.Tensor, count: int, step: int) -> list[gs.Tensor]:
    """`x` as it was 0, 1, ... `count - 1` steps ago, or will be if `step` is -1; else zeros."""
    cuts = [axis for axis, placement in enumerate(x.placements or ()) if placement.is_shard()]
    axes = [axis for axis in cuts if x.placements[axis].is_shard(1)]
    sizes = [(x.shape[x.placements[axis].dim], x.process_mesh.shape[axis]) for axis in cuts]
    is_even = all(size % ranks == 0 for size, ranks in sizes)
    if is_even and len(axes) == 1 and 1 < count <= x.shape[1] // x.process_mesh.shape[axes[0]]:
        lags = _by_halo(x, count - 1, step, axes[0])
    else:  # the same bytes, in a message for each step
        lags = list(accumulate(range(1, count), lambda lag, _: lag.roll(step, 1), initial=x))
    time = gs.ops.positions(x, [1])
    room = time if step > 0 else x.shape[1] - 1 - time
    return [gs.ops.zero_unless(lag, room >= ago) for ago, lag in enumerate(lags)]


def _by_halo(x: gs.Tensor, width: int, step: int, axis: int) -> list[gs.Tensor]:
    """Each rank gets its neighbour's edge, and takes windows of that and its own steps."""
    local = dist.dtensor_to_local(x)
    if step > 0:
        joined = gs.concat([dist.shift(local[:, -width:], axis), local], 1)
    else:
        joined = gs.concat([local, dist.shift(local[:, :width], axis, -1)], 1)
    windows = (joined[:, start : start - width or None] for start in range(width + 1)[::-step])
    return [dist.dtensor_from_local(w, x.process_mesh, x.placements, x.shape) for w in windows]
