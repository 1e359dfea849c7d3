"""The values for the part of a forward function that records its grad node."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace as Values

from ..model import Argument, Entry, Kind
from .needs import Needs
from .scope import theirs
from .signature import is_single
from .text import commas, tuple_of


def recording(needs: Needs, outputs: Mapping[str, str]) -> Values:
    """`outputs` gives the forward function's local for each of its outputs."""

    def local(name: str) -> str:
        source = needs.source(name)
        return theirs(source.name) if isinstance(source, Argument) else outputs[source.name]

    condition, edges = _edges(needs)
    attached = commas(map(local, needs.incoming))
    return Values(
        condition=condition,
        edges=edges,
        attached=f"[{attached}]" if needs.is_joint else attached,
        saved=tuple_of(_saving(needs, name, local(name)) for name in needs.saved),
        attributes=tuple_of(map(local, needs.attributes)),
    )


def cut_inputs(entry: Entry) -> list[str]:
    """The inputs that are read and get no gradient, though the entry does not say so."""
    is_update = entry.name.endswith("_") and entry.gradient is None
    is_composite = entry.kernel is None and entry.gradient is None
    is_marked = "ForwardOnlyTrait" in str(entry.data.get("traits"))  # as Paddle says it
    if is_update or is_composite or is_marked or entry.missing_backward:
        return []
    served = entry.gradient.results.values() if entry.gradient else ()
    return [
        arg.name
        for index, arg in enumerate(entry.inputs)
        if index not in served
        and arg.name not in (*entry.no_gradient, *entry.no_need_buffer)
        and (entry.kernel is None or arg.name in entry.kernel.params)
    ]


def _edges(needs: Needs) -> tuple[str, str]:
    """The test of whether some input wants a gradient, and the nodes of all the inputs."""
    inputs = needs.forward.inputs
    owners = {needs.owner(result).name for result in needs.results}
    if needs.has_lists or not all(is_single(arg) for arg in inputs if arg.name in owners):
        sources = commas(_edge_source(arg, arg.name in owners) for arg in inputs)
        return f"any(edges := rt.edges_of({sources}))", "edges"
    edges = [f"{theirs(arg.name)}._node" if arg.name in owners else "None" for arg in inputs]
    test = " or ".join(edge for edge in edges if edge != "None")
    return test if len(owners) == 1 else f"({test})", tuple_of(edges)


def _edge_source(arg: Argument, has_gradient: bool) -> str:
    if has_gradient:
        return theirs(arg.name)
    return f"rt.no_edges({theirs(arg.name)})" if arg.kind is Kind.TENSORS else "None"


def _saving(needs: Needs, name: str, local: str) -> str:
    """Values where a wanted gradient needs them, and otherwise metadata."""
    users = needs.saved[name]
    meta = f"{local}._spec" if is_single(needs.source(name)) else f"rt.save_meta({local})"
    if not users:
        return meta
    values = f"rt.save({local})" if needs.is_input(name) else f"rt.save_output({local})"
    owners = [needs.owner(result) for result in needs.results if result in users]
    if len(users) == len(needs.results) or not all(map(is_single, owners)):
        return values
    wanted = " or ".join(f"{theirs(owner.name)}._node" for owner in owners)
    return f"{values} if {wanted} else {meta}"
