"""The mode behind the `gradsmith` logger."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from typing import Any

from gradsmith.runtime import Tensor
from gradsmith.runtime.base.callers import user_source
from gradsmith.runtime.comm.events import Event, observing
from gradsmith.runtime.core.access import data_of, type_of
from gradsmith.runtime.core.modes import Mode
from gradsmith.runtime.core.node import Node, tick
from gradsmith.runtime.core.op import Op

from ._calls import call_text, forward_source, named, note_source, results

TENSORS = 5
"""The level, finer than DEBUG, at which the logger also shows each call's inputs and outputs."""

_logger = logging.getLogger("gradsmith")


def _described(tensor: Tensor) -> str:
    spec, layout, data = type_of(tensor), type_of(tensor).layout, data_of(tensor)
    if layout is None:
        return f"{spec.dtype.name}, global {list(spec.shape)}, local {list(spec.shape)}, dense"
    if layout.is_local and type(data) is list:
        shapes = [shard.shape for shard in data]
    else:
        shapes = [layout.block(spec.shape, cell).shape for cell in layout.cells or [layout.origin]]
    local = " or ".join(str(list(shape)) for shape in dict.fromkeys(shapes))
    whole = "none" if layout.is_local else list(spec.shape)
    return f"{spec.dtype.name}, global {whole}, local {local}, {layout!r}"


def _show(side: str, tensors: Iterable[tuple[str, Tensor]]) -> None:
    if _logger.isEnabledFor(TENSORS):
        for name, tensor in tensors:
            _logger.log(TENSORS, "  %s %s: %s", side, name, _described(tensor))


def _show_event(event: Event) -> None:
    where = "between meshes" if event.axis is None else f"over {event.axis}"
    _logger.debug("  %s %s, %d bytes", event.kind, where, event.bytes)


class _Log(Mode):
    """It has no state, because every thread shares it."""

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        if not _logger.isEnabledFor(logging.DEBUG):
            return proceed(*args)
        since, source = tick(), user_source()
        _logger.debug("%s at %s", call_text(op, args), source)
        _show("input", named(op.inputs, args))
        if op.is_composite:  # the ops that it calls log their own collectives
            result = proceed(*args)
        else:
            with observing(_show_event):
                result = proceed(*args)
        note_source(op, result, source, since)
        _show("output", named(list(op.outputs), results(op, result)))
        return result

    def on_node(self, node: Node, proceed: Callable[[], Any]) -> Any:
        _logger.debug("grad node %s for the call at %s", node.name, forward_source(node) or "?")
        grads = proceed()
        _show(f"{node.name} gives", named(["grads"], [grads]))
        return grads


LOG = _Log()
