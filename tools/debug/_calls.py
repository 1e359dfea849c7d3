"""What the tools share: a call's tensors, and the user's line behind a grad node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from gradsmith.runtime import Tensor
from gradsmith.runtime.core.access import node_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.node import Leaf, Node
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.layout.placements import Layout
from gradsmith.runtime.layout.spec import Spec, members


def named(names: Sequence[str], values: Sequence[Any]) -> Iterator[tuple[str, Tensor]]:
    """The tensors among `values`. A list's members are called `name[index]`."""
    for name, value in zip(names, values, strict=False):
        if isinstance(value, Tensor):
            yield name, value
        elif type(value) in (list, tuple):
            yield from named([f"{name}[{index}]" for index in range(len(value))], value)


def results(op: Op, result: Any) -> Sequence[Any]:
    """A value for each of the op's outputs."""
    return [result] if len(op.outputs) == 1 else result


def call_text(op: Op, args: Sequence[Any]) -> str:
    texts = (str(value) if isinstance(value, (Layout, Spec)) else show(value) for value in args)
    shown = (f"{name}={text}" for name, text in zip(op.args, texts, strict=False))
    return f"{op.name}({', '.join(shown)})"


def rank_of(layout: Layout, cell: Sequence[int]) -> int:
    """The first rank that this process hosts in that cell."""
    mesh = layout.mesh
    return next(rank for rank in mesh._hosted if layout.cell_at(mesh._coordinates[rank]) == cell)


def note_source(op: Op, result: Any, source: str, since: int) -> None:
    """Let the nodes that a call has made, which are younger than `since`, remember its line."""
    nodes = [node_of(out) for out in members(results(op, result)) if out is not None]
    while nodes:
        node = nodes.pop()
        if node is None or node.order <= since or type(node) is Leaf:
            continue
        if "forward_source" not in vars(node):
            vars(node)["forward_source"] = source
            nodes += node.edges


def forward_source(node: Node) -> str | None:
    """The line of the call that made the node, if a tool was watching then."""
    return vars(node.producer).get("forward_source")
