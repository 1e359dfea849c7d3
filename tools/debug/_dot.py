"""The autograd graph in Graphviz's DOT language."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from gradsmith.runtime import Tensor
from gradsmith.runtime.core.access import node_of, type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.node import Leaf, Node
from gradsmith.runtime.layout.spec import Spec

from ._calls import forward_source
from ._files import write_text
from ._tables import printable


def _label(*lines: str | None) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    text = "\\n".join(printable(line).translate(escapes) for line in lines if line)
    return f'label="{text}"'


def _edge(start: str, end: str, spec: Spec, names_mesh: bool) -> str:
    layout = spec.layout
    where = None if layout is None else f"{layout} over {', '.join(layout.mesh._names)}"
    if layout is not None and names_mesh:
        where = repr(layout)
    return f"  {start} -> {end} [{_label(repr(spec.placed(None)), where)}];"


def to_dot(
    outputs: Tensor | Sequence[Tensor],
    path: str | os.PathLike[str] | None = None,
    *,
    names: Mapping[str, Tensor] | None = None,
) -> str:
    """The graph behind `outputs` as DOT text, which is also written to `path` if there is one.

    Arrows point the way of the forward pass, and carry their tensor's dtype, shape and layout.
    `names`, such as `dict(model.named_parameters())`, labels the leaves.
    """
    tensors = list(outputs) if isinstance(outputs, (list, tuple)) else [outputs]
    roots: list[Node] = []
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"to_dot takes a Tensor or a list of Tensors, not {show(tensor)}")
        if (root := node_of(tensor)) is None:
            raise RuntimeError(
                f"the tensor {type_of(tensor)} has no graph to draw; set stop_gradient=False on an "
                "input, and compute outside no_grad()"
            )
        roots.append(root)
    known = {node_of(tensor): str(name) for name, tensor in (names or {}).items()}
    seen = {root.producer for root in roots}
    stack = list(seen)
    while stack:
        fresh = {edge.producer for edge in stack.pop().edges if edge is not None} - seen
        seen |= fresh
        stack += fresh
    ids = {node: f"n{i}" for i, node in enumerate(sorted(seen, key=lambda node: node.order))}

    specs = [e.spec for edges in (roots, *(node.edges for node in ids)) for e in edges if e]
    several = len({spec.layout.mesh for spec in specs if spec.layout}) > 1

    lines = ["digraph autograd {", "  node [shape=box];", "  edge [fontsize=10];"]
    for node, name in ids.items():
        if type(node) is Leaf:
            lines.append(f"  {name} [{_label(known.get(node, 'leaf'))}, shape=ellipse];")
        else:
            lines.append(f"  {name} [{_label(node.name, forward_source(node))}];")
        lines += [_edge(ids[e.producer], name, e.spec, several) for e in node.edges if e]
    for index, root in enumerate(roots):
        lines.append(f"  out{index} [{_label(known.get(root, 'output'))}, shape=plaintext];")
        lines.append(_edge(ids[root.producer], f"out{index}", root.spec, several))
    text = "\n".join([*lines, "}", ""])
    if path is not None:
        write_text(path, text)
    return text
