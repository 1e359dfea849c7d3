"""Programs as JSON. `_load` reads what this writes."""

from __future__ import annotations

import json
import sys
from base64 import b64decode, b64encode
from math import isfinite, nan, prod
from typing import Any

import numpy as np

from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.spec import Spec

from ._graph import Graph, check_fits
from ._ir import Operation, Value, mapped

FORMAT, VERSION = "gradsmith.program", 3
OF_THE_RESULT = {"layout": lambda spec: spec.layout, "spec": lambda spec: spec}


def dumps(program: Graph, values: bool, rank: int | None = None) -> str:
    writer = _Writer()
    body = {
        "has_grad": program.has_grad,
        "inputs": list(map(writer.value, program.inputs)),
        "captures": [writer.capture(*pair, values) for pair in program._captures.items()],
        "constants": [[writer.value(v), _packed(a)] for v, a in program._constants.items()],
        "ops": list(map(writer.operation, program._ops)),
        "gradients": [[value.id, grad.id] for value, grad in program._gradients.items()],
        "frozen": sorted(value.id for value in program._frozen),
        "outputs": _tree(program.outputs),
    }
    meshes = [{"ranks": mesh.mesh.tolist(), "names": mesh.dim_names} for mesh in writer.meshes]
    head = {"format": FORMAT, "version": VERSION, "rank": rank}
    return json.dumps({**head, "meshes": meshes, "types": writer.types, **body}, allow_nan=False)


class _Writer:
    """A value is written as [id, index of its type]."""

    def __init__(self) -> None:
        self.meshes: dict[ProcessMesh, int] = {}
        self.types: list[dict[str, Any]] = []
        self._indices: dict[Spec, int] = {}

    def value(self, value: Value) -> list[int]:
        spec = value._type
        if spec not in self._indices:
            self._indices[spec] = len(self.types)
            self.types.append({"dtype": spec.dtype.name, "shape": list(spec.shape)})
            if spec.layout is not None:
                self.types[-1]["mesh"] = self.meshes.setdefault(spec.layout.mesh, len(self.meshes))
                self.types[-1]["placements"] = list(map(str, spec.layout.placements))
        return [value.id, self._indices[spec]]

    def capture(self, value: Value, tensor: Tensor, values: bool) -> dict[str, Any]:
        layout = value._type.layout
        if values:
            check_fits("a captured tensor", tensor, value._type)
            if layout is not None and layout.is_local:
                raise ValueError(
                    f"cannot store the values of the local tensor {value._type}; "
                    "pass values=False, and give from_json the captures"
                )
        data = _packed(tensor.numpy()) if values else None
        return {"value": self.value(value), "stop_gradient": tensor.stop_gradient, "data": data}

    def operation(self, op: Operation) -> dict[str, Any]:
        assert op._op is not None
        kinds = op._op.args
        return {
            "name": op.name,
            "package": None if op._op.kernel is None else op._op.module.rpartition(".")[0],
            "operands": mapped(self.value, op.operands),
            "attributes": {
                n: _plain(v) for n, v in op._attributes if kinds[n] not in OF_THE_RESULT
            },
            "results": mapped(self.value, op.results),
            "struct_name": op.struct_name,
            "chunk_id": op.chunk_id,
            "is_backward": op.is_backward,
            "serves": op._serves,
            **({} if op._repeats is None else {"repeats": op._repeats}),
        }


def _packed(array: Array | None) -> str | None:
    if array is None:
        return None
    return b64encode((array if sys.byteorder == "little" else array.byteswap()).tobytes()).decode()


def unpacked(text: Any, spec: Spec, is_constant: bool = False) -> Array:
    """A constant may be a Python number beside half precision, which is kept in float32."""
    raw = b64decode(text, validate=True)
    is_number = is_constant and spec.is_half and not spec.shape and len(raw) == 4
    dtype = dtypes.float32 if is_number else spec.dtype
    if len(raw) != prod(spec.shape) * dtype.itemsize:
        raise ValueError(f"{len(raw)} bytes are stored for {spec}")
    array = np.frombuffer(raw, dtype).reshape(spec.shape)
    return array.copy() if sys.byteorder == "little" else array.byteswap()


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if isinstance(value, complex):
        return {"complex": [_plain(value.real), _plain(value.imag)]}
    if isinstance(value, float) and not isfinite(value):
        return {"float": repr(float(value))}
    return value.name if isinstance(value, np.dtype) else value


def restored(value: Any) -> Any:
    if isinstance(value, dict):
        if "complex" in value:
            return complex(*restored(value["complex"]))
        return nan if value["float"] == "nan" else float(value["float"])
    return list(map(restored, value)) if isinstance(value, list) else value


def _tree(tree: Any) -> Any:
    if isinstance(tree, dict):
        if not all(isinstance(key, (str, int)) for key in tree):
            raise TypeError(f"only strings and integers can be stored as keys, not {list(tree)}")
        return {"dict": [[key, _tree(item)] for key, item in tree.items()]}
    if isinstance(tree, (list, tuple)):
        return {type(tree).__name__: list(map(_tree, tree))}
    return tree and tree.id
