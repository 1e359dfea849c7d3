"""Reduction in two stages: each rank runs the kernel on its piece, and a formula merges them.

The first stage is an op of its own, made from the op's record, so every mode and tool can see it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial, wraps
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ..base import dtypes
from ..base.meta import Block, Meta
from ..core.op import Op
from ..core.state import current_state
from ..core.tensor import Tensor, spec
from ..layout.placements import PARTIAL, REPLICATE, Placement, Shard, layout_of
from ..layout.spec import members, pack, regroup
from ..plan.call import mesh_of, plan_cache, plan_call
from ..plan.rows import MERGE, Row
from ..primitives.reshard import reshard
from .steps import convert_all_inputs_to_dist_tensor, reshard_and_run


class FirstStage(Op):
    """An output that lacks the merged factor gets a first dim, with a piece for each rank.

    `_pieces` has the size of that dim for each output, or 0. `_rows` has all the layouts.
    """

    def __init__(self, whole: Op) -> None:
        given = {field.name: getattr(whole, field.name) for field in fields(Op) if field.init}
        given |= {
            "name": f"{whole.name}.pieces",
            "args": {**whole.args, "_pieces": "ints", "_rows": "strs"},
            "kernel": _stacking_kernel(whole),
            "kernel_params": (*whole.kernel_params, "_pieces"),
            "infer_meta": partial(_stacked_metas, whole),
            "infer_meta_params": (*whole.infer_meta_params, "_pieces"),
            "spmd_rule": None,
            "backward": None,
            "mirrors": True,
        }
        super().__init__(**given)
        self.whole, self.function, self.plans = whole, self._call, plan_cache(self)

    def _call(self, *args: Any) -> Any:
        if (mode := current_state().mode) is not None:
            return mode.call(self, *args)
        plan, count = plan_call(self, *args), len(self.inputs)
        inputs = convert_all_inputs_to_dist_tensor(plan, *args[:count])
        return reshard_and_run(plan, *inputs, *args[count:])[0]


def _stacked_metas(op: Any, *args: Any) -> Any:
    def piece(meta: Meta, count: int) -> Meta:
        # Half precision is rounded once, after the merge.
        is_wide = dtypes.is_half(meta.dtype) and not hasattr(op.kernel, "moves_data")
        shape = (count, *meta.shape) if count else meta.shape
        return Meta(shape, dtypes.float32 if is_wide else meta.dtype)

    pairs = zip(op.results(op.infer_meta(*args[:-1])), args[-1], strict=True)
    return pack([piece(meta, n) if isinstance(meta, Meta) else meta for meta, n in pairs])


def _stacking_kernel(op: Any) -> Callable[..., Any]:
    @wraps(op.kernel)
    def kernel(*args: Any, **keywords: Any) -> Any:
        if shard := keywords.get("shard"):
            pairs = zip(shard.outputs, args[-1], strict=True)
            blocks = (Block(*(part[1:] for part in b)) if n and b else b for b, n in pairs)
            keywords["shard"] = shard._replace(outputs=tuple(blocks))
        results = zip(op.results(op.kernel(*args[:-1], **keywords)), args[-1], strict=True)
        return pack([np.asarray(out)[None] if n and out is not None else out for out, n in results])

    return kernel


def run_in_stages(
    first: FirstStage, rows: Sequence[Row], outputs: Sequence[Any], *args: Any
) -> Any:
    op = first.whole
    inputs = args[: len(op.inputs)]
    columns = zip(*(row.placements for row in rows), strict=True)
    tensors = (*inputs, *outputs)
    placed = regroup((None if t is None else next(columns) for t in members(tensors)), tensors)
    cuts = _Cuts(rows, inputs)
    pieces = tuple(cuts.count * (PARTIAL in (column or ())) for column in placed[len(inputs) :])
    texts = tuple(
        ";".join(",".join(map(str, _stacked(column))) for column in _columns(value))
        for value in placed
    )
    parts = op.results(first.function(*args, pieces, texts))
    return op.merge(*args, *parts, *(getattr(cuts, name)() for name in op.merge_asks))


def _columns(value: Any) -> list[Any]:
    return value if type(value) is list else [value] if value else []


def _stacked(column: Sequence[Placement]) -> Sequence[Placement]:
    if PARTIAL not in column:
        return column
    return [
        Shard(p.dim + 1) if isinstance(p, Shard) else Shard(0) if p == PARTIAL else p
        for p in column
    ]


class _Cuts:
    """Where the merged factor is cut. The methods give what a `merge` formula may ask for."""

    def __init__(self, rows: Sequence[Row], inputs: Sequence[Any]) -> None:
        mesh, row = mesh_of(inputs), next(row for row in rows if row.reduction == MERGE)
        pairs = zip((t for t in members(inputs) if t is not None), row.placements, strict=False)
        self.size = next(spec(t).shape[p.dim] for t, p in pairs if isinstance(p, Shard))
        self.layout = layout_of(mesh, tuple(Shard(0) if r == row else REPLICATE for r in rows))
        ranks = (range(n if r == row else 1) for r, n in zip(rows, mesh._sizes, strict=True))
        self.sizes = [self.layout.block((self.size,), at).shape[0] for at in product(*ranks)]
        self.count = prod(n for r, n in zip(rows, mesh._sizes, strict=True) if r.reduction == MERGE)

    def piece_starts(self) -> Tensor:
        return Tensor(np.cumsum([0, *self.sizes[:-1]]), "int64")

    def piece_ends(self) -> Tensor:
        return Tensor(np.cumsum(self.sizes), "int64")

    def piece_of(self) -> Tensor:
        numbers = Tensor(np.repeat(np.arange(self.count), self.sizes), "int64")
        return reshard(numbers, self.layout, "shard_tensor")
