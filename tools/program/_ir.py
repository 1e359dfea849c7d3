"""The parts of a program: typed values, and the ops that define them, and their text."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np

from gradsmith._scopes import NO_CHUNK
from gradsmith.runtime.base.meta import DType
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import plain
from gradsmith.runtime.layout.spec import Shape, Spec, members
from gradsmith.runtime.plan.kernel_call import keywords_of

from ._dist_attr import OpDistAttr, TensorDistAttr, spanning

META = -1
"""The id of an operand of which the op reads only the type."""

_SAID_BY_THE_RESULT = ("layout", "spec")


@dataclass(frozen=True, slots=True, repr=False, init=False)
class Value:
    """A tensor of a program. It is defined once and never changes."""

    id: int
    _type: Spec

    def __init__(self, id: int, _spec: Spec) -> None:
        object.__setattr__(self, "id", id)
        object.__setattr__(self, "_type", _spec)

    @property
    def shape(self) -> Shape:
        return self._type.public_shape

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def dist_attr(self) -> TensorDistAttr | None:
        layout = self._type.layout
        return (
            None
            if layout is None
            else TensorDistAttr(layout.mesh, (*map(plain, layout.placements),))
        )

    def __repr__(self) -> str:
        return f"like({self._type})" if self.id == META else f"%{self.id}: {self._type}"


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
    _repeats: int | None = None  # a result of the op whose random key this replay takes again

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
        layouts = (v._type.layout for v in members(self.operands + self.results) if v is not None)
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
        return Printer(names_meshes=False).operation(self)


class Printer:
    """Gives the meshes short names as it meets them."""

    def __init__(self, names_meshes: bool = True) -> None:
        self.names_meshes = names_meshes
        self.meshes: dict[ProcessMesh, str] = {}

    def type(self, spec: Spec) -> str:
        if spec.layout is None or not self.names_meshes:
            return str(spec)
        return f"{spec}@{self.meshes.setdefault(spec.layout.mesh, f'mesh{len(self.meshes)}')}"

    def definition(self, value: Value) -> str:
        return f"%{value.id}: {self.type(value._type)}"

    def use(self, item: Any) -> str:
        if isinstance(item, Value):
            return f"like({self.type(item._type)})" if item.id == META else f"%{item.id}"
        if isinstance(item, (list, tuple)):
            return f"[{', '.join(map(self.use, item))}]"
        if isinstance(item, dict):
            return f"{{{', '.join(f'{key!r}: {self.use(v)}' for key, v in item.items())}}}"
        return item.name if isinstance(item, np.dtype) else repr(item)

    def operation(self, op: Operation) -> str:
        arguments = list(map(self.use, op.operands))
        kinds = op._op.args if op._op else {}
        for name, value in op._attributes:
            if kinds.get(name) not in _SAID_BY_THE_RESULT:
                arguments.append(f"{name}={self.use(value)}")
        results = ", ".join(self.definition(v) if v else "_" for v in members(op.results))
        notes = ["backward"] * op.is_backward
        if op.struct_name != "/":
            notes.append(op.struct_name if op.struct_name.isprintable() else repr(op.struct_name))
        if op.chunk_id != NO_CHUNK or op._meshes:
            notes.append(f"chunk_id:{op.chunk_id}")
        call = f"{results}{' = ' * bool(results)}{op.name}({', '.join(arguments)})"
        return f"{call}  {{{' '.join(notes)}}}" if notes else call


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
