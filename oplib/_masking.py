"""Look-ups along a sharded dim: a rank serves the positions that it holds, and gives zeros for the
rest. The result is a pending sum. A kernel that is given no `shard` has whole arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Block, Meta, Rule, ShardInfo, Term, dtypes

from ._positions import checked


def _labelled(rule: Rule, x: Meta) -> tuple[Term, list[Any]]:
    """The first input's term with a factor for each whole dim, and those factors. An empty dim
    stays whole, as only a kernel that runs can refuse an index into it."""
    pairs = enumerate(zip(rule.inputs[0], x.shape, strict=True))
    term = tuple(f"at{dim}" if label is None and size else label for dim, (label, size) in pairs)
    return term, [label for label in term if label not in rule.inputs[0]]


def masked(rule: Rule, x: Meta) -> Rule:
    """A look-up's rule, with rows for the dims of `x` that it keeps whole."""
    term, added = _labelled(rule, x)
    how: dict[str, Any] = {"max" if x.dtype == dtypes.bool_ else "sum": added}
    return Rule([term, *rule.inputs[1:]], rule.outputs, weighed=added, **how)


def masked_adjoint(rule: Rule, x: Meta) -> Rule:
    """The same for its gradient, of which each rank fills in its own part."""
    term, added = _labelled(rule, x)
    return Rule([term, *rule.inputs[1:]], [term], sum=rule.sum, linear=rule.linear, weighed=added)


def part_of(shard: ShardInfo | None) -> Block | None:
    """This rank's block of the first input, unless it is all of it."""
    block = shard and shard.inputs[0]
    return block if block and block.shape != block.global_shape else None


def served(block: Block, indices: Mapping[int, Array]) -> tuple[list[Array], Array]:
    """Indices into some dims, counted within the block and 0 where they lie outside; and where all
    of them lie inside."""
    local, inside = [], np.ones((), bool)
    for dim, index in indices.items():
        own = checked(index, block.global_shape[dim], dim) - block.offset[dim]
        is_held = (own >= 0) & (own < block.shape[dim])
        local.append(np.where(is_held, own, 0))
        inside = inside & is_held
    return local, inside


def only(values: Array, inside: Array, trailing: int = 0) -> Array:
    """Zeros outside, also in place of inf and NaN. `inside` lacks the last `trailing` dims."""
    if inside.all():
        return values
    mask = np.reshape(inside, inside.shape + (1,) * trailing)
    return np.where(mask, values, np.zeros((), values.dtype))
