"""Print a program, an op a line."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gradsmith._scopes import NO_CHUNK
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.spec import Spec, members

from ._ir import META, Operation, Value

if TYPE_CHECKING:
    from ._program import Program

_SAID_BY_THE_RESULT = ("layout", "spec")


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
        return f"%{value.id}: {self.type(value._spec)}"

    def use(self, item: Any) -> str:
        if isinstance(item, Value):
            return f"like({self.type(item._spec)})" if item.id == META else f"%{item.id}"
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

    def program(self, program: Program, title: str) -> str:
        head = f"{title}({', '.join(map(self.definition, program.inputs))}):"
        lines = [f"{self.definition(value)} = captured" for value in program._captures]
        for value, array in program._constants.items():
            shown = "..." if array is None or array.ndim else str(array)
            lines.append(f"{self.definition(value)} = {shown}")
        lines += map(self.operation, program.ops)
        lines += (f"%{value.id}.grad += %{grad.id}" for value, grad in program._gradients.items())
        lines.append(f"return {self.use(program.outputs)}")
        meshes = [f"{name} = {mesh}" for mesh, name in self.meshes.items()]
        return "\n".join([*meshes, head, *(f"  {line}" for line in lines)])
