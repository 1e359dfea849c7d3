"""Counting and limiting the tokens of a mixture of experts. The expert -1 is none."""

from __future__ import annotations

import numpy as np

from gradsmith.runtime import UNKNOWN, Array, Meta, Rule

from ._checks import (
    check_indices,
    require_float,
    require_integer,
    require_ndim,
    require_positive,
    require_shape,
    require_single,
)


def number_count_infer_meta(numbers: Meta, upper_range: int) -> Meta:
    require_integer(numbers, "numbers")
    require_positive(upper_range, "upper_range")
    return Meta((upper_range,), numbers.dtype)


def number_count_rule(numbers: Meta, upper_range: int) -> Rule:
    return Rule([range(numbers.ndim)], ["_"], sum=range(numbers.ndim))


def number_count(numbers: Array, upper_range: int) -> Array:
    counted = numbers[(numbers >= 0) & (numbers < upper_range)]
    return np.bincount(counted.astype(np.intp), minlength=upper_range)


def number_count_reference(numbers: Array, upper_range: int) -> Array:
    return np.array([numbers.ravel().tolist().count(n) for n in range(upper_range)])


def _queued(experts: Array, count: int, name: str) -> tuple[Array, Array, Array]:
    """The flat positions of the routed tokens, by expert and then in order; their experts; and
    how many tokens of the same expert come before each."""
    flat = experts.ravel()
    tokens = np.flatnonzero(flat != -1)
    check_indices(flat[tokens], count, name, "experts")
    tokens = tokens[np.argsort(flat[tokens], kind="stable")]
    own = flat[tokens]
    return tokens, own, np.arange(own.size) - np.searchsorted(own, own)


def assign_pos_infer_meta(x: Meta, cum_count: Meta, eff_num_len: Meta) -> Meta:
    for name, each in (("x", x), ("cum_count", cum_count), ("eff_num_len", eff_num_len)):
        require_integer(each, name)
    require_ndim(cum_count, "cum_count", 1, 1)
    require_single(eff_num_len=eff_num_len)
    return Meta((UNKNOWN,), x.dtype)


def assign_pos(x: Array, cum_count: Array, eff_num_len: Array) -> Array:
    tokens, experts, places = _queued(x, cum_count.size, "x")
    ends = np.searchsorted(experts, np.arange(cum_count.size), "right")
    if (ends != cum_count).any() or eff_num_len.item() != tokens.size:
        raise ValueError(
            f"the running counts of x are {ends}, but cum_count is {cum_count} and eff_num_len "
            f"{eff_num_len.item()}; pass cumsum(number_count(x, experts)) and its last element"
        )
    out = np.empty_like(tokens)
    out[ends[experts] - 1 - places] = tokens
    return out


def assign_pos_reference(x: Array, cum_count: Array, eff_num_len: Array) -> Array:
    tokens = list(enumerate(x.ravel()))[::-1]
    return np.array([at for n in range(cum_count.size) for at, own in tokens if own == n], int)


def limit_by_capacity_infer_meta(expert_count: Meta, capacity: Meta, n_worker: int) -> Meta:
    require_integer(expert_count, "expert_count")
    require_integer(capacity, "capacity")
    require_positive(n_worker, "n_worker")
    require_ndim(capacity, "capacity", 1, 1)
    require_shape(expert_count, "expert_count", (n_worker * capacity.size,))
    return expert_count


def limit_by_capacity_rule(expert_count: Meta, capacity: Meta, n_worker: int) -> Rule:
    """The counts lie worker by worker, so only those of a single worker split by expert."""
    return Rule.parse("e, e -> e", whole="" if n_worker == 1 else "e")


def limit_by_capacity(expert_count: Array, capacity: Array, n_worker: int) -> Array:
    counts = expert_count.reshape(n_worker, capacity.size).astype(np.int64)
    left = np.maximum(capacity - (counts.cumsum(0) - counts), 0)
    out: Array = np.minimum(counts, left)
    return out.ravel()


def limit_by_capacity_reference(expert_count: Array, capacity: Array, n_worker: int) -> Array:
    left, out = capacity.tolist(), []
    for at, count in enumerate(expert_count.tolist()):
        out.append(min(count, max(left[at % len(left)], 0)))
        left[at % len(left)] -= count
    return np.array(out, int)


def prune_gate_by_capacity_infer_meta(
    gate_idx: Meta, expert_count: Meta, n_expert: int, n_worker: int
) -> Meta:
    require_integer(gate_idx, "gate_idx")
    require_integer(expert_count, "expert_count")
    _require_signed(gate_idx, "gate_idx")
    if n_expert * n_worker not in (0, expert_count.size):
        raise ValueError(
            f"expert_count has {expert_count.size} elements, "
            f"not one for each of {n_expert} experts on {n_worker} workers"
        )
    return gate_idx


def _require_signed(x: Meta, name: str) -> None:
    if x.dtype.kind != "i":
        raise TypeError(f"{name} is {x.dtype}, which cannot hold -1; cast it to int64")


def prune_gate_by_capacity(
    gate_idx: Array, expert_count: Array, n_expert: int, n_worker: int
) -> Array:
    tokens, experts, places = _queued(gate_idx, expert_count.size, "gate_idx")
    out = gate_idx.flatten()
    out[tokens[places >= expert_count.ravel()[experts]]] = -1
    return out.reshape(gate_idx.shape)


def prune_gate_by_capacity_reference(
    gate_idx: Array, expert_count: Array, n_expert: int, n_worker: int
) -> Array:
    flat, limits = gate_idx.ravel().tolist(), expert_count.ravel()
    kept = [own if flat[:at].count(own) < limits[own] else -1 for at, own in enumerate(flat)]
    return np.array(kept, int).reshape(gate_idx.shape)


def random_routing_infer_meta(prob: Meta, topk_value: Meta, topk_idx: Meta) -> Meta:
    require_float(prob, topk_value)
    _require_signed(topk_idx, "topk_idx")
    require_ndim(prob, "prob", 1, 1)
    require_shape(topk_value, "topk_value", (prob.size, 2))
    require_shape(topk_idx, "topk_idx", (prob.size, 2))
    return topk_idx


def random_routing(prob: Array, topk_value: Array, topk_idx: Array) -> Array:
    out = topk_idx.copy()
    out[2 * topk_value[:, 1] < prob, 1] = -1
    return out


def random_routing_reference(prob: Array, topk_value: Array, topk_idx: Array) -> Array:
    rows = zip(prob, topk_value[:, 1], topk_idx, strict=True)
    return np.array([(a, -1 if 2 * gate < p else b) for p, gate, (a, b) in rows]).reshape(-1, 2)
