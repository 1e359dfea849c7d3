"""A mode that runs every sharded op densely too, and compares."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.base.callers import user_source
from gradsmith.runtime.base.errors import quiet
from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.comm.events import observing
from gradsmith.runtime.comm.seeds import generator
from gradsmith.runtime.core.access import data_of, type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.modes import Mode
from gradsmith.runtime.core.node import Node
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.core.state import changed_state, current_state
from gradsmith.runtime.layout.spec import each, members
from gradsmith.runtime.primitives.reshard import reshard

# By the size of a real number: the share of the largest result that rounding may explain.
_TOLERANCES = {2: 3e-2, 4: 1e-4, 8: 1e-9}
# Terms can cancel, so a smaller share of the largest input is allowed as well.
_INPUT_SHARE = 0.05


@contextmanager
def _aside() -> Iterator[None]:
    """Work that leaves no trace: nothing recorded, nothing logged, no random draw used up."""
    count = generator().count
    with changed_state(records=False, mode=None), observing(lambda _: None, alone=True):
        yield
    generator().count = count


def _dense(tensor: Tensor) -> Tensor:
    return reshard(tensor, None, "check_against_dense")


def _outputs(op: Op, result: Any) -> list[Any]:
    return list(members([result] if len(op.outputs) == 1 else result))


def _largest(arrays: Sequence[Array]) -> float:
    values = (np.abs(a.astype(np.complex128)) for a in arrays if dtypes.is_inexact(a.dtype))
    return max((float(a[np.isfinite(a)].max(initial=0)) for a in values), default=0.0)


def _difference(sharded: Array, dense: Array, input_scale: float) -> str | None:
    if (sharded.shape, sharded.dtype) != (dense.shape, dense.dtype):
        return f"is {show(sharded)} where dense gives {show(dense)}"
    agrees = sharded == dense
    if dtypes.is_inexact(dense.dtype):
        share = _TOLERANCES[dense.real.dtype.itemsize]
        allowed = share * (_largest([dense]) + _INPUT_SHARE * input_scale)
        wide = [array.astype(np.complex128) for array in (sharded, dense)]
        agrees = agrees | np.isclose(wide[0], wide[1], 0, allowed, equal_nan=True)
    if agrees.all():
        return None
    at = tuple(np.argwhere(~agrees)[0].tolist())
    return f"is {sharded[at]} at {list(at)} where dense gives {dense[at]}"


class _DenseCheck(Mode):
    def __init__(self) -> None:
        self._running: list[Node] = []

    def on_node(self, node: Node, proceed: Callable[[], Any]) -> Any:
        self._running.append(node)
        try:
            return proceed()
        finally:
            self._running.pop()

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        count = len(op.inputs)
        tensors = [tensor for tensor in members(args[:count]) if tensor is not None]
        layouts = [layout for tensor in tensors if (layout := type_of(tensor).layout)]
        # Local tensors have no dense counterpart, and an op without a kernel only calls others.
        has_twin = layouts and not any(layout.is_local for layout in layouts)
        if op.kernel is None or not has_twin or current_state().dry:
            return self._noted(op, proceed(*args))
        with _aside():
            inputs = [each(_dense, value) for value in args[:count]]
            scale = _largest([data_of(tensor) for tensor in members(inputs) if tensor is not None])
            expected = _outputs(op, op.function(*inputs, *args[count:]))
        result = proceed(*args)
        with _aside():
            for index, (got, want) in enumerate(zip(_outputs(op, result), expected, strict=True)):
                if got is not None and (
                    found := quiet().run(_difference, data_of(_dense(got)), data_of(want), scale)
                ):
                    raise RuntimeError(
                        self._message(op, args, f"output {index} {show(got)} {found}")
                    )
        return self._noted(op, result)

    def _noted(self, op: Op, result: Any) -> Any:
        """Let each new node remember the user's line, for a fault in its backward."""
        for out in _outputs(op, result):
            if out is not None and out.grad_fn is not None:
                vars(out.grad_fn).setdefault("forward_source", user_source())
        return result

    def _message(self, op: Op, args: tuple[Any, ...], finding: str) -> str:
        shown = ", ".join(f"{n}={show(v)}" for n, v in zip(op.args, args, strict=True))
        place = user_source()
        if self._running:
            node = self._running[-1]
            place += f", in {node.name} for the call at {vars(node).get('forward_source', '?')}"
        return (
            f"{op.name}({shown}) differs from dense at {place}: {finding}; "
            f"check its sharding rule with `gradsmith verify --op {op.name}`"
        )


def check_against_dense() -> Mode:
    """In this block every sharded op, forward and backward, also runs on gathered inputs.

    The first result that differs beyond rounding raises a RuntimeError. The gathers are not logged.
    """
    return _DenseCheck()
