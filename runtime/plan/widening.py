"""Formulas over half precision: the values between their ops are float32.

A formula first runs without data. Most give each result by one op, which rounds once by itself, and
those run as they are. In the others, each op that computes gets its operands in float32.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from ..base import dtypes
from ..comm import seeds
from ..comm.events import observing
from ..core.modes import Mode
from ..core.op import Op
from ..core.state import changed_state, current_state
from ..core.tensor import Tensor, wrap, wrap_array
from ..layout.overflow import in_backward
from ..layout.spec import NoData, members
from ..primitives.precision import retype
from ..primitives.reshard import in_layout
from .call import may_travel, plan_call

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _is_half(tensor: Tensor) -> bool:
    return tensor._spec.is_half


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif type(value) in (list, tuple):
        for member in value:
            yield from _tensors(member)


def _read(op: Op, args: Sequence[Any]) -> list[Tensor]:
    return list(_tensors([value for value, reads in zip(args, op.reads, strict=False) if reads]))


def _computes(op: Op, args: Sequence[Any]) -> bool:
    """Whether the call makes new values, where others move or compare those that they are given."""
    if op.kernel is None:
        return op.has_formula
    if op.view or hasattr(op.kernel, "moves_data"):
        return False
    outputs = [spec for spec in members(plan_call(op, *args).meta.outputs) if spec]
    shapes = [tensor._spec.shape for tensor in _read(op, args)]
    # Such as a negation, or a sum over no dims.
    is_exact = op.linear and not op.attributes and len(shapes) == 1 and shapes == [outputs[0].shape]
    return not is_exact and any(spec.differentiable for spec in outputs)


class _Probe(Mode):
    """Finds out whether an op computes with a value that an earlier one has rounded."""

    def __init__(self) -> None:
        self.rounds_twice = False
        self._rounded: dict[int, Tensor] = {}

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        result = proceed(*args)
        if not op.is_composite:
            is_fed = any(id(tensor) in self._rounded for tensor in _read(op, args))
            computes = _computes(op, args)
            self.rounds_twice |= is_fed and computes
            if is_fed or computes:
                self._rounded.update((id(out), out) for out in _tensors(result) if _is_half(out))
        return result


def probe(formula: Callable[[], Any]) -> tuple[bool, Any]:
    """Whether the formula would round twice, and its results without data."""
    # In a backward pass, nodes would remember the probe's gathers, and a dry run would miss them.
    mode, token = _Probe(), in_backward.set(False)
    with changed_state(mode=mode, dry=True), observing(lambda _: None, alone=True), seeds.stream(0):
        try:
            result = formula()
        except Exception:  # a shape depends on data, or it is a mistake that the real run reports
            return False, None
        finally:
            in_backward.reset(token)
    return mode.rounds_twice, result


def without_data(value: Any) -> Any:
    if isinstance(value, Tensor):
        blank = wrap(NoData(), value._spec)
        blank.skip_check_mesh = may_travel(value)
        return blank
    if type(value) is dict:
        return {key: without_data(member) for key, member in value.items()}
    return type(value)(map(without_data, value)) if type(value) in (list, tuple) else value


class Widening(Mode):
    """Runs a formula's ops. Even without `widens` they compare in float32, as kernels do."""

    watches = False

    def __init__(self, widens: bool) -> None:
        self.widens = widens
        self._copies: dict[tuple[int, Any], tuple[Tensor, Tensor]] = {}

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        halves = [] if op.is_composite else list(filter(_is_half, _read(op, args)))
        if halves and self.widens and _computes(op, args):
            return proceed(*self._widened(op, args, halves))
        numbers = [tensor for tensor in halves if not tensor._spec.shape]
        if numbers and op.promote and op.kernel and plan_call(op, *args).meta.kernel.compares:
            return proceed(*self._widened(op, args, numbers))
        return proceed(*args)

    def _widened(self, op: Op, args: tuple[Any, ...], chosen: list[Tensor]) -> list[Any]:
        """Operands go where the op needs them first, so that they travel in half precision."""
        plan = plan_call(op, *args) if op.kernel else None
        moves = plan is not None and plan.moves_inputs and not plan.runs_formula
        needs = members(plan.inputs if plan and moves else ())
        ids, widened = set(map(id, chosen)), list(args)

        def operand(tensor: Tensor | None, reads: bool) -> Tensor | None:
            need = next(needs, None)
            if tensor is None or not reads or id(tensor) not in ids:
                return tensor
            layout = need.layout if need and tensor._spec.layout else tensor._spec.layout
            if (id(tensor), layout) not in self._copies:
                self._copies[id(tensor), layout] = tensor, _wide(in_layout(tensor, layout, op.name))
            return self._copies[id(tensor), layout][1]

        for at, reads in enumerate(op.reads):
            given = [operand(tensor, reads) for tensor in members([args[at]])]
            widened[at] = given if type(args[at]) is list else given[0]
        return widened


def _wide(tensor: Tensor) -> Tensor:
    data = tensor._data
    is_number = type(data) is np.ndarray and data.dtype == dtypes.float32
    return wrap_array(data) if is_number else retype(tensor, dtypes.float32)


def rounded(value: Any, like: Any) -> Any:
    """The results of a widened formula, with the dtypes of the tensors or specs `like`."""
    if type(value) in (list, tuple):
        return type(value)(map(rounded, value, like))
    if not isinstance(value, Tensor) or like is None or value.dtype != dtypes.float32:
        return value
    # One that stays float32 is copied too, which tells a dry run that it is really stored so.
    return retype(value, like.dtype) if dtypes.category(like.dtype) == dtypes.FLOAT else value


def in_float32(formula: _Function) -> _Function:
    """Make a function of tensors, written with ops, round half-precision results just once."""

    @wraps(formula)
    def call(*args: Any, **keywords: Any) -> Any:
        for value in (*args, *keywords.values()) if keywords else args:
            if isinstance(value, Tensor):
                if value._spec.is_half:
                    return _run_widened(formula, args, keywords)
            elif type(value) is list and any(map(_is_half, _tensors(value))):
                return _run_widened(formula, args, keywords)
        return formula(*args, **keywords)

    return cast(_Function, call)


def _run_widened(formula: Callable[..., Any], args: Any, keywords: dict[str, Any]) -> Any:
    if isinstance(current_state().mode, (_Probe, Widening)):
        return formula(*args, **keywords)  # it is a step of another formula
    widens, likes = probe(partial(formula, *without_data(args), **without_data(keywords)))
    with Widening(widens):
        result = formula(*args, **keywords)
    return rounded(result, likes) if widens else result
