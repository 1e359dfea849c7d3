"""A function with a hand-written gradient."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from gradsmith.runtime import Tensor
from gradsmith.runtime.autograd.custom import CustomGrad
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.state import is_grad_enabled, no_grad


class PyLayerContext:
    """Carries what `backward` needs from `forward`. Set any attribute on it."""

    _saved: Any = None
    _cut: Sequence[Tensor] = ()
    _fills_zeros = True

    def save_for_backward(self, *tensors: Any) -> None:
        """Keep tensors as an op does: until backward has run, and guarded against writes."""
        self._saved = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        if self._saved is None:
            raise RuntimeError(
                "saved_tensor() has nothing to give; call save_for_backward() in forward, "
                "and this in backward"
            )
        return self._saved

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """These outputs pass no gradient back."""
        self._cut = args

    def set_materialize_grads(self, value: bool) -> None:
        """Whether `backward` gets zeros, or None, for an output that received no gradient."""
        self._fills_zeros = bool(value)

    def mark_not_inplace(self, *args: Tensor) -> None:
        """Has no effect: an input counts as changed in place only if `forward` wrote to it."""

    def set_grad_in_dtype_consistent(self, flag: bool) -> None:
        """Has no effect: a gradient always has the dtype of its tensor."""


class PyLayer:
    """Subclass it, define `forward` and `backward` as static methods, and call `apply`."""

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        """Runs under `no_grad`. It returns a tensor, or a tuple or list that holds some."""
        raise NotImplementedError("a PyLayer must define forward(ctx, ...)")

    @staticmethod
    def backward(ctx: Any, *args: Any) -> Any:
        """Takes a gradient for each tensor output, and gives one or None for each tensor input."""
        raise NotImplementedError("a PyLayer must define backward(ctx, ...)")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        ctx, given = PyLayerContext(), [*args, *kwargs.values()]
        inputs = list(_tensors(given))
        if not is_grad_enabled() or all(tensor.stop_gradient for tensor in inputs):
            with no_grad():
                return cls.forward(ctx, *args, **kwargs)
        shapes: dict[str, Any] = {"inputs": [s for s in map(_bare, given) if any(_holes(s))]}
        node = CustomGrad(f"{cls.__name__}.backward", partial(_backward, cls, ctx, shapes), inputs)
        with no_grad():
            result = cls.forward(ctx, *args, **kwargs)
        results = list(_tensors(result))
        if not results:
            raise ValueError(f"{cls.__name__}.forward must return a tensor, not {show(result)}")
        listed = result if isinstance(result, (list, tuple)) else [result]
        shapes["outputs"] = [shape for shape in map(_bare, listed) if any(_holes(shape))]
        saved, cut, shapes["saved"] = list(_tensors(ctx._saved)), ctx._cut, _bare(ctx._saved)
        ctx._saved, ctx._cut, node.fills_zeros = None, (), ctx._fills_zeros
        outputs = node.record(inputs, results, saved, set(map(id, cut)))
        return _filled(_bare(result), iter(outputs))


def _backward(
    layer: type[PyLayer], ctx: PyLayerContext, shapes: Any, saved: list[Tensor], grads: list[Any]
) -> list[Any]:
    ctx._saved = _filled(shapes["saved"], iter(saved))
    try:
        returned = layer.backward(ctx, *_filled(shapes["outputs"], iter(grads)))
    finally:
        ctx._saved = None
    inputs = shapes["inputs"]
    results = list(returned) if isinstance(returned, (list, tuple)) else [returned]
    flat = [grad for result in results for grad in _flat(result)]
    counts = [sum(_holes(shape)) for shape in inputs]
    if len(results) == len(inputs):  # None may stand for a whole list
        pairs = zip(results, counts, strict=True)
        flat = [grad for r, count in pairs for grad in ([None] * count if r is None else _flat(r))]
    if len(flat) != sum(counts):
        raise ValueError(
            f"{layer.__name__}.backward gave {len(flat)} gradients, but forward took "
            f"{sum(counts)} tensors; return one or None for each tensor argument, and no more"
        )
    return flat


_HOLE = object()


def _flat(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple)):
        for member in value:
            yield from _flat(member)
    else:
        yield value


def _tensors(value: Any) -> Iterator[Tensor]:
    return (member for member in _flat(value) if isinstance(member, Tensor))


def _holes(value: Any) -> Iterator[bool]:
    return (member is _HOLE for member in _flat(value))


def _like(value: Any, members: list[Any]) -> Any:
    return value._make(members) if hasattr(value, "_make") else type(value)(members)


def _bare(value: Any) -> Any:
    """Nested lists and tuples, with a hole in place of each tensor."""
    if isinstance(value, (list, tuple)):
        return _like(value, list(map(_bare, value)))
    return _HOLE if isinstance(value, Tensor) else value


def _filled(value: Any, tensors: Iterator[Any]) -> Any:
    if isinstance(value, (list, tuple)):
        return _like(value, [_filled(member, tensors) for member in value])
    return next(tensors) if value is _HOLE else value
