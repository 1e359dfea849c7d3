"""The plan of a call, as far as it does not depend on a sharding rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from ..core.op import Op
from ..core.state import State
from ..core.tensor import wrap, wrap_array
from ..layout.mesh import ProcessMesh
from ..layout.placements import REPLICATE, VARYING, Layout, layout_of
from ..layout.spec import NoData, Spec, each, members, pack, regroup
from . import runners
from .inference import Inference
from .kernel_call import KernelCall
from .shortcuts import shortcut_of
from .slots import Slots


class CallPlan:
    """All that one kind of call will do. `plan_call` gives one, and nothing changes it.

    It never replays an attribute's value: `run` takes the state, and then the tensors' data and
    the call's own attributes, in the kernel's order.
    """

    __slots__ = ("inputs_contain_dist_tensor", "inputs_fit", "run", "slots", "__dict__")

    op: Op
    meta: Plan  # of the inputs on one mesh, before any reshard
    inputs: tuple[Any, ...]  # the specs that the kernel needs
    outputs: tuple[Any, ...]  # and those that it gives
    viewed: tuple[Spec | None, ...]  # for each `view`, the spec of a base that does not move
    inputs_contain_dist_tensor: bool
    inputs_fit: bool  # whether all sharded calls with this metadata may go straight to `run`
    run: Callable[..., Any]
    slots: Slots
    formula: Callable[..., Any] | None = None  # what runs instead of the kernel
    is_local = runs_formula = moves_inputs = False


class Plan(Inference, CallPlan):
    """It serves a dense call as it is, and one on local tensors rank by rank."""

    def __init__(self, op: Op, key: Any) -> None:
        super().__init__(op, key)
        self.meta = self
        self.inputs_contain_dist_tensor, self.inputs_fit = bool(self.layouts), False
        self.is_local = any(layout.is_local for layout in self.layouts)
        self.viewed = tuple(self.values[base] for base, _ in op.view)
        outputs = [spec for spec in members(self.outputs) if spec is not None]
        self.slots = Slots(self.inputs, outputs, converted=bool(self.casts))
        self.kernel = KernelCall(self)
        self.run = self._runner()
        self.known: dict[Any, Any] = {}  # the plans that `plan_call` has derived from this one

    @cached_property
    def meshes(self) -> list[ProcessMesh | None]:
        """Those of the inputs, each once, with None for a dense input."""
        specs = (spec for spec in members(self.inputs) if spec is not None)
        return list(dict.fromkeys(spec.layout and spec.layout.mesh for spec in specs))

    @cached_property
    def local_layout(self) -> Layout:
        """What all the inputs of a call on local tensors are given."""
        columns = zip(*(layout.placements for layout in self.layouts), strict=True)
        placements = tuple(VARYING if VARYING in column else REPLICATE for column in columns)
        return layout_of(self.layouts[0].mesh, placements)

    def _run(self, state: State, *args: Any) -> Any:
        """Run the kernel on arrays, and return the output or a tuple of them."""
        call = self.kernel
        keywords = call.fresh_keywords()
        lacks_data = NoData in map(type, members(args) if self.op.takes_lists else args)
        if lacks_data or (state.dry and not self.is_dynamic):
            return self.without_data(state, self.outputs)
        arrays = call(args, call.whole, keywords)
        if self.is_dynamic:
            outputs = [each(wrap_array, array) for array in arrays]
        else:
            outputs = [spec and wrap(a, spec) for a, spec in zip(arrays, call.specs, strict=True)]
        return pack(regroup(outputs, self.outputs) if call.returns_lists else outputs)

    def _runner(self) -> Callable[..., Any]:
        call, spec = self.kernel, self.outputs[0]
        if not call.is_plain:
            return self._run
        kernel = partial(call.function, shard=call.whole) if call.takes_shard else call.function
        if not call.is_simple:
            conform_all = partial(call.conform_all, shard=call.whole)
            return runners.several(kernel, call.specs, self._run, conform_all)
        count = len(self.op.kernel_params)
        if call.is_exact_ufunc:
            return runners.unchecked(call.function, spec, self._run, count)
        if count <= runners.MOST_UNCHECKED_ARGS and (shortcut := shortcut_of(self)) is not None:
            tensors = len(self.inputs)
            return runners.unchecked(shortcut, spec, self._run, tensors, count - tensors)

        def conform(result: Any, args: Sequence[Any]) -> Any:
            return call.conform(result, spec.shape, spec.dtype, args, args)

        return runners.checked(kernel, spec, self._run, conform, bool(self.op.view))
