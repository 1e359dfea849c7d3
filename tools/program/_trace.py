"""Run a function without data, and make a program of what it did."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from typing import Any

from gradsmith.runtime import Tensor
from gradsmith.runtime.autograd import engine
from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.comm import seeds
from gradsmith.runtime.comm.events import observing
from gradsmith.runtime.core.access import node_of, set_node, type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.node import Leaf
from gradsmith.runtime.core.state import changed_state, current_state
from gradsmith.runtime.layout.placements import replicated

from ._ir import Operation, Value, leaves, mapped
from ._program import Program
from ._tracer import Origin, Tracer

_SEED = 0x9D2C_5680_EFC6_0001  # one that no function sets, so that a call of `seed` shows


def trace(fn: Callable[..., Any], *examples: Tensor, grad: bool = False) -> Program:
    """The program of `fn(*examples)`. No kernel runs, and only the examples' types matter.

    With `grad`, `fn` returns a scalar, and the program gives that and a list with the gradient of
    each input, or None where the example wants none. Captured tensors get theirs in `.grad`.
    """
    if not callable(fn):
        raise TypeError(f"trace takes a function, not {show(fn)}")
    tracer = Tracer(keeps_constants=not current_state().dry)
    inputs = [_input(tracer, index, example) for index, example in enumerate(examples)]
    # Tracing is no part of a step: it draws no number, and no log or outer mode sees it.
    aside = changed_state(mode=None, dry=True, records=True)
    try:
        with aside, observing(lambda _: None, alone=True), seeds.stream(_SEED), tracer:
            sources = [(value, _leaf_of(tensor)) for value, tensor in inputs]
            result = mapped(lambda item: _output(tracer, item), fn(*(t for _, t in inputs)))
            if seeds.generator().seed != _SEED:
                raise RuntimeError(
                    "cannot trace a change of the random state; seed before each call instead"
                )
            outputs, gradients = mapped(tracer.value_of, result), {}
            if grad:
                wanted = sources + _parameters(tracer)
                found = _backward(tracer, result, wanted)
                outputs = (outputs, found[: len(inputs)])
                pairs = list(zip(wanted, found, strict=True))[len(inputs) :]
                gradients = {value: gradient for (value, _), gradient in pairs if gradient}
    finally:
        for outsider in tracer.bindings.outsiders:  # a recorded write gives its target a history
            tensor = outsider.tensor()
            if tensor is not None and not isinstance(node_of(tensor), Leaf | None):
                set_node(tensor, outsider.node)
    return _assemble(tracer, dict(sources), outputs, gradients, bool(grad))


def _input(tracer: Tracer, index: int, example: Any) -> tuple[Value, Tensor]:
    if not isinstance(example, Tensor):
        raise TypeError(
            f"trace: example {index} must be a Tensor, not {show(example)}; "
            "let the function close over other arguments"
        )
    value, tensor = tracer.bindings.external(type_of(example))
    tensor.stop_gradient, tensor.skip_check_mesh = example.stop_gradient, example.skip_check_mesh
    return value, tensor


def _leaf_of(tensor: Tensor) -> Tensor:
    """A handle on the tensor's node as it is now, which the function may replace."""
    handle = tensor.detach()
    set_node(handle, node_of(tensor))
    return handle


def _output(tracer: Tracer, item: Any) -> Tensor:
    if not isinstance(item, Tensor):
        raise TypeError(
            f"a traced function must return tensors, or lists, tuples and dicts of them, "
            f"not {show(item)}"
        )
    return tracer.bindings.inside(item)


def _parameters(tracer: Tracer) -> list[tuple[Value, Tensor]]:
    """The captured tensors that want gradients."""
    found = []
    for outsider in tracer.bindings.outsiders:
        if outsider.node is None or outsider.tensor() is None:
            continue
        if not isinstance(outsider.node, Leaf):
            raise RuntimeError(
                f"the function closes over {outsider.value._type}, which {outsider.node.name} ties "
                "to ops that ran before the trace; compute it inside the function, or detach() it"
            )
        set_node(outsider.twin, outsider.node)
        found.append((outsider.value, outsider.twin))
    return found


def _backward(
    tracer: Tracer, loss: Any, wanted: Sequence[tuple[Value, Tensor]]
) -> list[Value | None]:
    if not isinstance(loss, Tensor):
        raise TypeError(f"with grad=True the function must return one scalar, not {show(loss)}")
    if loss.size != 1 or not type_of(loss).differentiable:
        raise ValueError(
            f"with grad=True the function must return a floating-point scalar, not {show(loss)}; "
            "take a sum or a mean"
        )
    tracer.seed = tracer.origins.get(tracer.value_of(loss).id, Origin())
    nodes = {node: value for value, tensor in wanted if (node := node_of(tensor)) is not None}
    tracer.origins.update({node: Origin(serves=value.id) for node, value in nodes.items()})
    # A captured tensor's hooks run when a step adds into its `.grad`.
    captured = {outsider.node for outsider in tracer.bindings.outsiders}
    hooks = {node: node.hooks for node in nodes if node.hooks and node in captured}
    try:
        for node in hooks:
            node.hooks = None
        grads = engine.grad(loss, [tensor for _, tensor in wanted], allow_unused=True)
    finally:
        for node, own in hooks.items():
            node.hooks = own
    return mapped(lambda tensor: tracer.value_of(tracer.bindings.inside(tensor)), grads)


def _assemble(
    tracer: Tracer,
    inputs: dict[Value, Tensor],
    outputs: Any,
    gradients: dict[Value, Value],
    has_grad: bool,
) -> Program:
    written = {op.operands[0] for op in tracer.ops if op.name == "write"}
    alive = {o.value for o in tracer.bindings.outsiders if o.tensor() is not None}
    if any(seen() is not None for seen in tracer.seen) or alive & {*written, *tracer.read}:
        gc.collect()  # so that garbage is not taken for state that lasts from call to call
    for seen in tracer.seen:
        if (tensor := seen()) is not None:
            raise RuntimeError(
                f"cannot trace a read of the values of the captured tensor {type_of(tensor)}, "
                "which may change; compute with ops, or read it outside the function"
            )
    captures: dict[Value, Tensor] = {}
    constants: dict[Value, Array | None] = {}
    for outsider in tracer.bindings.outsiders:
        if (tensor := outsider.tensor()) is not None:
            captures[outsider.value] = tensor
            if outsider.value in tracer.read:
                raise RuntimeError(
                    f"cannot trace {tracer.read[outsider.value].name}: its shape depends on data "
                    f"in the captured tensor {type_of(tensor)}, which may change; "
                    "pass numbers or an array"
                )
        else:
            constants[outsider.value] = None if outsider.array is None else outsider.array.copy()
    ops = [op for op in tracer.ops if not _folded(op, constants)]
    used = {id for op in ops for id in op._reads}
    used.update(value.id for value in (*leaves(outputs), *gradients.values()))
    constants = {value: array for value, array in constants.items() if value.id in used}
    for value, array in constants.items():
        if array is None and tracer.keeps_constants:
            raise RuntimeError(
                f"cannot trace {value._type}, which the function made without an op and without "
                "data; make it outside, and let the function close over it"
            )
    frozen = {value for value, leaf in inputs.items() if leaf.stop_gradient}
    frozen |= {v for v, tensor in captures.items() if tensor.stop_gradient and v not in gradients}
    parts = tuple(inputs), tuple(ops), outputs, captures, constants, gradients, has_grad
    return Program(*parts, frozenset(frozen if has_grad else ()))


def _folded(op: Operation, constants: dict[Value, Array | None]) -> bool:
    """Whether the op is needless: it writes a constant, or replicates a number."""
    if op.name not in ("write", "reshard") or op.operands[0] not in constants:
        return False
    if op.name == "reshard":
        source, result = op.operands[0], op.results[0]
        layout = result._type.layout
        if source.shape or source._type.layout or layout != replicated(layout.mesh):
            return False
        constants[result] = constants[source]
    return True
