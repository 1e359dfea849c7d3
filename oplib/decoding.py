"""From scores to sequences: sampling a token, tracing beams, and the best path of tags."""

from __future__ import annotations

from itertools import pairwise, product
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Block, Meta, Rule, ShardInfo, dtypes, random

from ._checks import (
    check_indices,
    check_lengths,
    require_choice,
    require_float,
    require_integer,
    require_ndim,
    require_one_each,
    require_positive,
    require_shape,
)
from ._naive import table


def top_p_sampling_infer_meta(
    x: Meta, ps: Meta, threshold: Meta | None, topp_seed: Meta | None, seed: int, k: int, mode: str
) -> tuple[Meta | None, ...]:
    require_ndim(x, "x", 2, 2)
    require_float(x)
    rows, tokens = x.shape
    require_positive(tokens, "the number of tokens")
    require_one_each(rows, ps=ps, threshold=threshold, topp_seed=topp_seed)
    if topp_seed is not None:
        require_integer(topp_seed, "topp_seed")
    require_choice(mode, "mode", "truncated", "non-truncated", "truncate")
    if not 0 <= k <= tokens:
        raise ValueError(f"k is {k}, and must lie between 0 and the {tokens} tokens")
    best = (Meta((rows, k), dtype) if k else None for dtype in (x.dtype, dtypes.int64))
    return Meta((rows, 1), x.dtype), Meta((rows, 1), dtypes.int64), *best


def _by_rows(*tensors: Meta | None) -> list[Any]:
    return [() if x is None else ("row", None)[: x.ndim] for x in tensors]


def top_p_sampling_rule(
    x: Meta, ps: Meta, threshold: Meta | None, topp_seed: Meta | None, *attributes: Any
) -> Rule:
    return Rule(_by_rows(x, ps, threshold, topp_seed), _by_rows(x) * 4)


def top_p_sampling(
    x: Array,
    ps: Array,
    threshold: Array | None,
    topp_seed: Array | None,
    seed: int,
    k: int,
    mode: str,
    *,
    shard: ShardInfo,
    draw: int,
) -> tuple[Array, ...]:
    if topp_seed is None:
        share = random.unit(draw if seed == -1 else random.mix(seed, 0), shard.outputs[0])
    else:
        keys = (random.mix(own, 0) for own in topp_seed.ravel().tolist())
        share = np.array([random.unit(key, Block((1,), (0,), (1,))) for key in keys]).reshape(-1, 1)
    order = np.argsort(-x, kind="stable")
    scores, ps = np.take_along_axis(x, order, 1), ps.reshape(-1, 1)
    totals = scores.cumsum(1, dtype=np.float64)
    allowed = scores > 0
    allowed[:, 1:] &= totals[:, :-1].astype(x.dtype) < ps
    if threshold is not None:
        allowed &= scores >= threshold.reshape(-1, 1)
    last = np.maximum(allowed.sum(1, keepdims=True) - 1, 0)
    mass = (
        np.minimum(ps, totals[:, -1:])
        if mode == "truncated"
        else np.take_along_axis(totals, last, 1)
    )
    place = np.minimum((totals <= share * mass).sum(1, keepdims=True), last)
    chosen = (np.take_along_axis(each, place, 1) for each in (scores, order))
    return *chosen, scores[:, :k], order[:, :k]


def gather_tree_infer_meta(ids: Meta, parents: Meta) -> Meta:
    require_ndim(ids, "ids", 3, 3)
    require_shape(parents, "parents", ids.shape)
    require_integer(parents, "parents")
    return ids


def trace_beams(ids: Array, parents: Array) -> Array:
    check_indices(parents[1:], ids.shape[2], "parents", "beams")
    out, beams = np.empty(ids.shape, ids.dtype), np.arange(ids.shape[2])[None]
    for step in reversed(range(len(ids))):
        out[step] = np.take_along_axis(ids[step], beams, 1)
        beams = np.take_along_axis(parents[step], beams, 1)
    return out


def gather_tree_reference(ids: Array, parents: Array) -> Array:
    def ancestor(step: int, row: int, beam: int) -> Any:
        is_last = step == len(ids) - 1
        return beam if is_last else parents[step + 1, row, ancestor(step + 1, row, beam)]

    return table(ids.shape, lambda i: ids[i[0], i[1], ancestor(*i)])


def viterbi_paths_infer_meta(
    potentials: Meta, transitions: Meta, lengths: Meta, has_ends: bool
) -> tuple[Meta, Meta]:
    require_ndim(potentials, "potentials", 3, 3)
    require_float(potentials, transitions)
    rows, steps, tags = potentials.shape
    require_positive(steps, "the number of steps")
    require_positive(tags - has_ends, "the number of tags, apart from a start tag,")
    require_shape(transitions, "transition_params", (tags, tags))
    require_shape(lengths, "lengths", (rows,))
    require_integer(lengths, "lengths")
    return Meta((rows,), potentials.dtype), Meta((rows, steps), dtypes.int64)


def viterbi_paths(
    potentials: Array, transitions: Array, lengths: Array, has_ends: bool
) -> tuple[Array, Array]:
    rows, steps, tags = potentials.shape
    check_lengths(lengths, steps, "lengths")
    best = potentials[:, 0] + (transitions[-1] if has_ends else 0)
    sources = np.zeros((steps, rows, tags), np.int64)
    for step in range(1, lengths.max(initial=0)):
        is_live, moves = (step < lengths)[:, None], best[:, :, None] + transitions
        sources[step] = np.where(is_live, moves.argmax(1), np.arange(tags))
        best = np.where(is_live, moves.max(1) + potentials[:, step], best)
    if has_ends:
        best = np.where(lengths[:, None] > 0, best + transitions[-2], best)
    path, tag = np.zeros((rows, steps), np.int64), best.argmax(1)
    for step in reversed(range(lengths.max(initial=0))):
        path[:, step] = np.where(step < lengths, tag, 0)
        tag = sources[step, np.arange(rows), tag]
    return best.max(1), path


def viterbi_paths_reference(
    potentials: Array, transitions: Array, lengths: Array, has_ends: bool
) -> tuple[Array, Array]:
    scores, paths = [], np.zeros(potentials.shape[:2], int)
    for row, length in enumerate(lengths):
        found = {}
        for path in product(range(len(transitions)), repeat=max(length, 1)):
            ends = transitions[-1, path[0]] + (transitions[-2, path[-1]] if length else 0)
            moves = sum(transitions[pair] for pair in pairwise(path))
            found[path] = potentials[row, range(len(path)), path].sum() + moves + ends * has_ends
        scores.append(max(found.values()))
        paths[row, :length] = max(found, key=found.__getitem__)[:length]
    return np.array(scores), paths


def viterbi_decode_reference(*args: Any) -> tuple[Array, Array]:
    scores, paths = viterbi_paths_reference(*args)
    return scores, paths[:, : max(args[2])]
