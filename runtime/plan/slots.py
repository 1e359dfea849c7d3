"""What a plan tells the grad nodes of its calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..base import dtypes
from ..layout.spec import Spec, each, members


class Slots:
    """What a node knows of its op's inputs: global shape, dtype and dist attr, without Partial."""

    __slots__ = ("by_input", "specs", "has_lists", "is_plain", "is_complex", "__dict__")

    # Only a sharded call has these: see `ShardPlan`.
    runs_formula = False
    mirror: Callable[[tuple[str, ...]], tuple[str, ...]] | None = None

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Spec], converted: bool) -> None:
        self.by_input = tuple(each(Spec.without_partial, value) for value in inputs)
        self.specs: tuple[Spec | None, ...] = tuple(members(self.by_input))
        self.has_lists = list in map(type, self.by_input)
        tensors = [spec for spec in (*self.specs, *outputs) if spec is not None]
        inexact = {spec.dtype for spec in tensors if spec.differentiable}
        self.is_complex = any(dtype.kind == "c" for dtype in inexact)
        self.is_dist = any(spec.layout is not None for spec in tensors)
        self.has_half = any(spec.is_half for spec in tensors)
        self.rounds_twice: dict[Any, bool] = {}  # of the gradient's formula, by the kind of pass
        # Only then do NumPy's operators and bare kernels do just what the ops would.
        self.is_plain = inexact in ({dtypes.float32}, {dtypes.float64}) and not (
            converted or self.is_dist
        )
