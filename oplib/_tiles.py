"""Attention's scores in tiles: a few query positions of some heads, and the keys that they see."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from gradsmith.runtime import Array, Block, Dims, ShardInfo, empty, random

from .random import dropout_factor

_ROWS = 192  # of a tile's matrix: enough for BLAS, and few enough to follow a causal diagonal
_FEWEST_POSITIONS = 32
_ELEMENTS = 1 << 17  # small matrices are stacked up to this size, which stays in the cache


class Tile(NamedTuple):
    """Slices of this rank's tensors. The first four index [batch, heads, queries, keys]."""

    batch: slice
    heads: slice
    queries: slice
    keys: slice
    key_heads: slice

    @property
    def shape(self) -> Dims:
        return tuple(cut.stop - cut.start for cut in self[:4])

    def of_queries(self, x: Array) -> Array:
        """Its part of [batch, queries, heads, width], as [batch, heads, queries, width]."""
        return x[self.batch, self.queries, self.heads].swapaxes(1, 2)

    def of_keys(self, x: Array) -> Array:
        return x[self.batch, self.keys, self.key_heads].swapaxes(1, 2)

    def of_scores(self, x: Array) -> Array:
        """Its part of an array that broadcasts to the scores."""
        return _part(x.reshape((1,) * (4 - x.ndim) + x.shape), *self[:4])

    def grouped(self, x: Array) -> Array:
        """Contiguous [batch, heads, queries, n], with one matrix for each key head."""
        count = self.key_heads.stop - self.key_heads.start
        return x.reshape(len(x), count, x.shape[1] // count * x.shape[2], x.shape[3])


def _part(x: Array, *cuts: slice) -> Array:
    return x[tuple(slice(None) if n == 1 else cut for n, cut in zip(x.shape, cuts, strict=False))]


def _steps(stop: int, step: int) -> list[slice]:
    return [slice(at, min(at + step, stop)) for at in range(0, stop, step)]


class Scores:
    """The masked scores of one rank's call, which exist a tile at a time."""

    def __init__(
        self,
        q: Array,
        k: Array,
        mask: Array | None,
        hidden_rows: Array | None,
        scale: float,
        diagonal: int | None,
        shard: ShardInfo,
    ) -> None:
        self.q, self.k, self.mask, self.hidden_rows = q, k, mask, hidden_rows
        self.scale, self.diagonal = scale, diagonal
        self.block: Block = shard.inputs[0]
        self.key_block: Block = shard.inputs[1]
        self.group = self.block.global_shape[2] // max(self.key_block.global_shape[2], 1)
        self.ones = np.ones(k.shape[1], q.dtype)
        self._buffers: dict[str, Array] = {}

    def scratch(self, name: str, shape: Dims) -> Array:
        """Memory that the next tile takes over."""
        size = prod(shape)
        if name not in self._buffers or self._buffers[name].size < size:
            self._buffers[name] = empty((size,), self.q.dtype)
        return self._buffers[name][:size].reshape(shape)

    def tiles(self) -> Iterator[Tile]:
        """All that are not hidden whole. The widest come first, so that scratch is made once."""
        batch, length, heads, _ = self.q.shape
        if not (batch and length and heads and self.k.shape[1]):
            return
        group = min(self.group, heads)
        positions = min(length, max(_ROWS // group, _FEWEST_POSITIONS))
        if self.diagonal is not None:  # or a short sequence would compute all its hidden scores
            positions = min(positions, max(length // 4, 2 * _FEWEST_POSITIONS))
        positions = -(-length // -(-length // positions))  # of equal size
        matrices = max(_ELEMENTS // (group * positions * self.k.shape[1]), 1)
        samples = _steps(batch, max(matrices // self.k.shape[2], 1))
        cuts = product(samples, self._head_runs(matrices), _steps(length, positions)[::-1])
        for sample, (own, key_heads), queries in cuts:
            keys = self._seen(sample, own, queries)
            if keys.start < keys.stop:
                yield Tile(sample, own, queries, keys, key_heads)

    def _head_runs(self, most: int) -> Iterator[tuple[slice, slice]]:
        """Query heads with their key heads: whole groups, or the part of one that a rank holds."""
        at, count = 0, self.q.shape[2]
        while at < count:
            key_head, within = divmod(self.block.offset[2] + at, self.group)
            groups = 0 if within else min((count - at) // self.group, most)
            size = groups * self.group or min(self.group - within, count - at)
            first = key_head - self.key_block.offset[2]
            yield slice(at, at + size), slice(first, first + max(groups, 1))
            at += size

    def _seen(self, batch: slice, heads: slice, queries: slice) -> slice:
        """From the first key that any of these queries may see to the last."""
        start, stop = (self.block.offset[1] + at for at in (queries.start, queries.stop))
        end = self.k.shape[1]
        end = end if self.diagonal is None else max(min(end, stop + self.diagonal), 0)
        if self.hidden_rows is None or not end:
            return slice(0, end)
        ranges = _part(self.hidden_rows, batch, heads)[:, :, :end]
        covers = (ranges[..., ::2] <= start) & (ranges[..., 1::2] >= stop)
        seen = np.flatnonzero(~covers.any(3).all((0, 1)))
        return slice(int(seen[0]), int(seen[-1]) + 1) if seen.size else slice(0, 0)

    def queries(self, tile: Tile) -> Array:
        """Scaled and grouped."""
        own = tile.of_queries(self.q)
        return tile.grouped(np.multiply(own, self.scale, self.scratch("queries", own.shape)))

    def compute(self, tile: Tile, queries: Array) -> Array:
        """[batch, heads, queries, keys], with -inf where a key is hidden."""
        scores = self.scratch("scores", tile.shape)
        np.matmul(queries, tile.of_keys(self.k).mT, tile.grouped(scores))
        if self.mask is not None and self.mask.dtype.kind == "b":
            np.copyto(scores, -np.inf, where=~tile.of_scores(self.mask))
        elif self.mask is not None:
            scores += tile.of_scores(self.mask)
        rows = np.arange(tile.queries.start, tile.queries.stop)[:, None] + self.block.offset[1]
        if self.diagonal is not None:
            first = max(int(rows[0, 0]) + self.diagonal + 1, tile.keys.start)
            if first < tile.keys.stop:
                later = np.arange(first, tile.keys.stop) > rows + self.diagonal
                np.copyto(scores[..., first - tile.keys.start :], -np.inf, where=later)
        if self.hidden_rows is not None:
            ranges = _part(self.hidden_rows, tile.batch, tile.heads)[:, :, None, tile.keys]
            for at in range(0, ranges.shape[-1], 2):
                is_hidden = (ranges[..., at] <= rows) & (rows < ranges[..., at + 1])
                np.copyto(scores, -np.inf, where=is_hidden)
        return scores

    def totals(self, weights: Array) -> Array:
        """The sum of each row, as a column. BLAS is faster at it than a reduction."""
        *rest, width = weights.shape
        return weights.reshape(-1, width).dot(self.ones[:width]).reshape(*rest, 1)

    def dropout(self, tile: Tile, seed: Array, p: float) -> Array:
        """What `dropout` of all the weights, with that seed, would multiply this tile's by."""
        if p == 1:
            return np.zeros((), self.q.dtype)
        (batch, length, heads, _), (sample, query, head, _) = self.block[:2]
        offset = (at + cut.start for at, cut in zip((sample, head, query, 0), tile, strict=False))
        block = Block((batch, heads, length, self.k.shape[1]), tuple(offset), tile.shape)
        keeps = random.bits(random.mix(seed.item(), 0), block) >= np.uint64(p * 2.0**64)
        factor = self.q.dtype.type(dropout_factor(p, False, "upscale_in_train"))
        return np.multiply(keeps, factor, self.scratch("dropout", tile.shape))
