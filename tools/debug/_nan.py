"""A mode that stops at the first NaN or infinity."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gradsmith.runtime import Tensor
from gradsmith.runtime.base.callers import user_source
from gradsmith.runtime.base.errors import quiet
from gradsmith.runtime.comm.backend import communicator
from gradsmith.runtime.core.access import data_of, node_of, type_of
from gradsmith.runtime.core.modes import Mode
from gradsmith.runtime.core.node import Leaf, Node, tick
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.core.state import current_state
from gradsmith.runtime.layout.spec import NoData

from ._calls import call_text, forward_source, named, note_source, rank_of, results


def _finding(tensor: Tensor, own_rank: int) -> str | None:
    """The first value that is not finite, its index, and the rank that holds it."""
    data, spec, layout = data_of(tensor), type_of(tensor), type_of(tensor).layout
    if not spec.differentiable or type(data) is NoData:
        return None
    shards = [((), data)] if layout is None else zip(layout.cells, data, strict=True)
    for cell, array in shards:
        finite = quiet().run(np.isfinite, array)
        if finite.all():
            continue
        at = np.unravel_index(np.argmin(finite), array.shape)
        block = spec.whole if layout is None else layout.block(spec.shape, cell)
        index = [int(start + step) for start, step in zip(block.offset, at, strict=True)]
        return f"{array[at]} at {index} on rank {rank_of(layout, cell) if layout else own_rank}"
    return None


class _NanCheck(Mode):
    def __init__(self) -> None:
        self._running: list[tuple[Node, str]] = []

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        if current_state().dry:
            return proceed(*args)
        since = tick()
        result = proceed(*args)
        if current_state().records:
            note_source(op, result, user_source(), since)
            _note_ranks(op, result, since)
        # A formula may make an infinity and then mask it, so a node is judged by what it delivers.
        for name, out in named(list(op.outputs), results(op, result)):
            if found := _finding(out, self._rank()):
                message = f"{call_text(op, args)} gave {found}, in {name}{self._blame(op, args)}"
                if not self._running:
                    raise FloatingPointError(f"{message}\n  called at {user_source()}")
                node, first = self._running[-1]
                self._running[-1] = node, first or message
        return result

    def on_node(self, node: Node, proceed: Callable[[], Any]) -> Any:
        return self._checked(node, proceed, node.name)

    def on_accumulate(self, node: Node, proceed: Callable[[], Any]) -> Any:
        owner = "a leaf" if type(node) is Leaf else f"the input of {node.producer.name}"
        return self._checked(node, proceed, f"adding up the gradients of {owner}", is_sum=True)

    def _checked(self, node: Node, proceed: Any, what: str, is_sum: bool = False) -> Any:
        self._running.append((node, ""))
        try:
            grads = proceed()
            rank = self._rank()
        finally:
            _, first = self._running.pop()
        delivered = [] if is_sum else zip(grads, node.edges, strict=False)
        findings = (
            _finding(grad, rank) for grad, edge in delivered if edge and isinstance(grad, Tensor)
        )
        if found := (first if is_sum else next(filter(None, findings), None)):
            lines = [f"{what}: {found}" if is_sum else f"{what} gave {found}"]
            if type(node) is not Leaf:
                source = forward_source(node) or "an unknown line; run it in the block too"
                lines.append(f"for the forward call at {source}")
            if first and not is_sum:
                lines.append(f"first seen where {first}")
            raise FloatingPointError("\n  ".join(lines))
        return grads

    def _rank(self) -> int:
        """The rank of a dense tensor: this process's, unless a local tensor's node is running."""
        own = communicator().rank
        return vars(self._running[-1][0]).get("forward_rank", own) if self._running else own

    def _blame(self, op: Op, args: tuple[Any, ...]) -> str:
        read = (pair for pair in named(op.inputs, args) if pair[0] not in op.no_need_buffer)
        bad = [name for name, tensor in read if _finding(tensor, 0)]
        return f" (its input {bad[0]} was not finite either)" if bad else ""


def _note_ranks(op: Op, result: Any, since: int) -> None:
    """An op on local tensors leaves a dense graph for each rank. Tell its nodes whose they are."""
    for _, out in named(list(op.outputs), results(op, result)):
        layout, node = type_of(out).layout, node_of(out)
        if op.kernel and layout and layout.is_local and node and node.order > since:
            for cell, edge in zip(layout.cells, node.edges, strict=False):
                if edge is not None:
                    vars(edge.producer)["forward_rank"] = rank_of(layout, cell)


def check_nan_inf() -> Mode:
    """In this block, the first op or grad node that gives a NaN or an infinity raises.

    The FloatingPointError names the op, the rank and the user's line; in backward, that of the
    forward call. Each process looks at its own shards, so nothing is communicated.
    """
    return _NanCheck()
