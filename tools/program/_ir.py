"""The parts of a program: typed values, and the ops that define them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

from gradsmith._scopes import NO_CHUNK
from gradsmith.runtime.base.meta import DType
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.spec import Shape, Spec, members
from gradsmith.runtime.plan.kernel_call import keywords_of

from ._dist_attr import OpDistAttr, TensorDistAttr, spanning

META = -1
"""The id of an operand of which the op reads only the type."""


@dataclass(frozen=True, slots=True, repr=False)
class Value:
    """A tensor of a program. It is defined once and never changes."""

    id: int
    _spec: Spec

    @property
    def shape(self) -> Shape:
        return self._spec.public_shape

    @property
    def dtype(self) -> DType:
        return self._spec.dtype

    @property
    def dist_attr(self) -> TensorDistAttr | None:
        layout = self._spec.layout
        return None if layout is None else TensorDistAttr(layout.mesh, layout.placements)

    def __repr__(self) -> str:
        return f"like({self._spec})" if self.id == META else f"%{self.id}: {self._spec}"


@dataclass(frozen=True, repr=False)
class Operation:
    """One call. Each operand and result is a Value, a tuple of them for a list, or None."""

    name: str
    operands: tuple[Any, ...]
    _attributes: tuple[tuple[str, Any], ...]
    results: tuple[Any, ...]
    struct_name: str = "/"
    chunk_id: int = NO_CHUNK
    is_backward: bool = False
    _op: Op | None = None  # None for what only lowering makes
    _serves: int | None = None  # the forward value whose gradient a backward op takes or sums
    source: str | None = field(default=None, compare=False)  # the user's `file:line`; not stored

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(self._attributes)

    @cached_property
    def dist_attr(self) -> OpDistAttr | None:
        """None if all of the op's tensors are dense."""
        if not self._meshes:
            return None
        operands, results = (
            mapped(lambda value: value.dist_attr, side) for side in (self.operands, self.results)
        )
        return OpDistAttr(reduce(spanning, self._meshes), operands, results, self.chunk_id)

    @cached_property
    def _meshes(self) -> tuple[ProcessMesh, ...]:
        """Those of the operands, then those of the results, each once."""
        layouts = (v._spec.layout for v in members(self.operands + self.results) if v is not None)
        return tuple(dict.fromkeys(layout.mesh for layout in layouts if layout is not None))

    @cached_property
    def _reads(self) -> list[int]:
        return [v.id for v in members(self.operands) if v is not None and v.id != META]

    @cached_property
    def _defines(self) -> list[int]:
        return [value.id for value in members(self.results) if value is not None]

    @property
    def _draws(self) -> bool:
        """Whether a call takes one key from the random generator."""
        kernel = self._op and self._op.kernel
        return kernel is not None and "draw" in keywords_of(kernel)

    def __repr__(self) -> str:
        from ._text import Printer

        return Printer(names_meshes=False).operation(self)


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply `function` to the leaves of nested lists, tuples and dicts, and leave None alone."""
    if isinstance(tree, (list, tuple)):
        items = [mapped(function, item) for item in tree]
        return items if isinstance(tree, list) else tuple(items)
    if isinstance(tree, dict):
        return {key: mapped(function, item) for key, item in tree.items()}
    return None if tree is None else function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tree)
    return found


def as_results(op: Op, returned: Any) -> tuple[Any, ...]:
    """What an op's function returned, as one item for each output."""
    return (returned,) if len(op.outputs) == 1 else tuple(returned)
