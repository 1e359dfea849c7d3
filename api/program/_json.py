"""Programs as JSON. Loading imports nothing that the text names, and checks every op's types."""

from __future__ import annotations

import json
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from math import isfinite, prod
from types import ModuleType
from typing import Any

import numpy as np

from gradsmith._scopes import checked_chunk_id
from gradsmith.runtime import Tensor, random
from gradsmith.runtime.arguments import show
from gradsmith.runtime.comm.events import observing
from gradsmith.runtime.dtypes import as_dtype
from gradsmith.runtime.meta import Array
from gradsmith.runtime.op import PRIMITIVES, Op
from gradsmith.runtime.package import Package
from gradsmith.runtime.sharding.layout import (
    REPLICATE,
    VARYING,
    Layout,
    checked_layout,
    layout_of,
    parse_placement,
    replicated,
)
from gradsmith.runtime.sharding.mesh import ProcessMesh
from gradsmith.runtime.sharding.reshard import moved
from gradsmith.runtime.spec import NoData, Spec, members, spec_of
from gradsmith.runtime.state import changed_state
from gradsmith.runtime.tensor import wrap

from ._ir import META, Operation, Value, as_results, mapped
from ._lower import dist_to_dense
from ._plans import reads_values
from ._program import Program, check_fits

FORMAT, VERSION = "gradsmith.program", 1
_BUILT_IN = "gradsmith.generated"
_NEVER_TRACED = ("detach", "rebind")
_OF_THE_RESULT = {"layout": lambda spec: spec.layout, "spec": lambda spec: spec}


class _Refusal(ValueError):
    """The text is sound, but cannot be loaded here."""


def dumps(program: Program, values: bool, rank: int | None = None) -> str:
    writer = _Writer()
    body = {
        "has_grad": program.has_grad,
        "inputs": list(map(writer.value, program.inputs)),
        "captures": [writer.capture(*pair, values) for pair in program._captures.items()],
        "constants": [[writer.value(v), _packed(a)] for v, a in program._constants.items()],
        "ops": list(map(writer.operation, program._ops)),
        "gradients": [[value.id, grad.id] for value, grad in program._gradients.items()],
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
        spec = value._spec
        if spec not in self._indices:
            self._indices[spec] = len(self.types)
            self.types.append({"dtype": spec.dtype.name, "shape": list(spec.shape)})
            if spec.layout is not None:
                self.types[-1]["mesh"] = self.meshes.setdefault(spec.layout.mesh, len(self.meshes))
                self.types[-1]["placements"] = list(map(str, spec.layout.placements))
        return [value.id, self._indices[spec]]

    def capture(self, value: Value, tensor: Tensor, values: bool) -> dict[str, Any]:
        layout = value._spec.layout
        if values:
            check_fits("a captured tensor", tensor, value._spec)
            if layout is not None and layout.is_local:
                raise ValueError(
                    f"cannot store the values of the local tensor {value._spec}; "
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
                n: _plain(v) for n, v in op._attributes if kinds[n] not in _OF_THE_RESULT
            },
            "results": mapped(self.value, op.results),
            "struct_name": op.struct_name,
            "chunk_id": op.chunk_id,
            "is_backward": op.is_backward,
            "serves": op._serves,
        }


def _packed(array: Array | None) -> str | None:
    if array is None:
        return None
    return b64encode((array if sys.byteorder == "little" else array.byteswap()).tobytes()).decode()


def _unpacked(text: Any, spec: Spec) -> Array:
    raw = b64decode(text, validate=True)
    if len(raw) != prod(spec.shape) * spec.dtype.itemsize:
        raise ValueError(f"{len(raw)} bytes are stored for {spec}")
    array = np.frombuffer(raw, spec.dtype).reshape(spec.shape)
    return array.copy() if sys.byteorder == "little" else array.byteswap()


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if isinstance(value, complex):
        return {"complex": [_plain(value.real), _plain(value.imag)]}
    if isinstance(value, float) and not isfinite(value):
        return {"float": repr(float(value))}
    return value.name if isinstance(value, np.dtype) else value


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        return (
            complex(*_restored(value["complex"])) if "complex" in value else float(value["float"])
        )
    return list(map(_restored, value)) if isinstance(value, list) else value


def _tree(tree: Any) -> Any:
    if isinstance(tree, dict):
        if not all(isinstance(key, (str, int)) for key in tree):
            raise TypeError(f"only strings and integers can be stored as keys, not {list(tree)}")
        return {"dict": [[key, _tree(item)] for key, item in tree.items()]}
    if isinstance(tree, (list, tuple)):
        return {type(tree).__name__: list(map(_tree, tree))}
    return tree and tree.id


def loads(text: Any, captures: Sequence[Tensor] | None, packages: Sequence[ModuleType]) -> Any:
    if not isinstance(text, (str, bytes, bytearray)):
        raise TypeError(f"from_json takes the text of a file, not {show(text)}")
    if captures is not None and not isinstance(captures, (list, tuple)):
        raise TypeError(f"captures must be a list of Tensors, not {show(captures)}")
    if not isinstance(packages, (list, tuple)) or not all(map(_package_of, packages)):
        raise TypeError(f"packages must be a list of generated packages, not {show(packages)}")
    try:
        document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the program is damaged: it is not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'this JSON is not a program: it lacks "format": "{FORMAT}"')
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"the program has format version {version}, which is newer than {VERSION}, the one "
            "that this gradsmith reads; upgrade gradsmith"
        )
    reader = _Reader(packages, len(text))
    try:
        if type(version) is not int or version < 1:
            raise ValueError(f"its version is {version!r}")
        return reader.program(document, captures)
    except _Refusal as error:
        raise ValueError(str(error)) from None
    except Exception as error:  # any field may be of any wrong kind, and ops raise what they like
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"the program is damaged at {reader.place}: {reason}") from None


def _package_of(module: Any) -> Package | None:
    package = getattr(module, "__dict__", {}).get("_package")
    return package if isinstance(package, Package) else None


def _of_kind(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise ValueError(f"{show(value)} is no {kind.__name__}")
    return value


def _at(items: Sequence[Any], index: Any, what: str) -> Any:
    if not 0 <= _of_kind(index, int) < len(items):
        raise ValueError(f"there is no {what} {index}")
    return items[index]


class _Reader:
    def __init__(self, packages: Sequence[ModuleType], id_limit: int) -> None:
        self.packages, self.id_limit = packages, id_limit
        self.place = "its top level"
        self.values: dict[int, Value] = {}

    def each(self, document: Any, key: str, read: Callable[[Any], Any]) -> list[Any]:
        found = []
        for index, item in enumerate(_of_kind(document[key], list)):
            self.place = f"{key}[{index}]"
            found.append(read(item))
        self.place = "its top level"
        return found

    def program(self, document: Any, given: Sequence[Tensor] | None) -> Any:
        self.meshes = self.each(document, "meshes", lambda m: ProcessMesh(m["ranks"], m["names"]))
        self.types = self.each(document, "types", self.type)
        inputs = tuple(self.each(document, "inputs", self.define))
        captures = dict(self.each(document, "captures", lambda c: self.capture(c, given is None)))
        if given is not None:
            captures = _replaced(list(captures), given)
        constants = dict(self.each(document, "constants", self.constant))
        self.writable = {*inputs, *captures}
        aside = changed_state(records=False, mode=None, dry=True)
        with aside, observing(lambda _: None, alone=True), random.stream(0):
            ops = tuple(self.each(document, "ops", self.operation))
        gradients = dict(self.each(document, "gradients", lambda ids: list(map(self.known, ids))))
        for value, grad in gradients.items():
            if value not in captures or grad._spec is not value._spec.without_partial():
                raise ValueError(f"{grad} cannot be the gradient of {value}")
        outputs, has_grad = self.tree(document["outputs"]), _of_kind(document["has_grad"], bool)
        program = Program(inputs, ops, outputs, captures, constants, gradients, has_grad)
        return program if document["rank"] is None else dist_to_dense(program, document["rank"])

    def type(self, entry: Any) -> Spec:
        shape = tuple(_of_kind(size, int) for size in _of_kind(entry["shape"], list))
        if min(shape, default=0) < 0:
            raise ValueError(f"{list(shape)} is no shape")
        layout: Layout | None = None
        if "mesh" in entry or "placements" in entry:
            mesh, texts = _at(self.meshes, entry["mesh"], "mesh"), entry["placements"]
            found = [REPLICATE if text == "V" else parse_placement(text) for text in texts]
            checked = zip(checked_layout(mesh, found, len(shape)).placements, texts, strict=True)
            layout = layout_of(mesh, tuple(VARYING if text == "V" else p for p, text in checked))
        return spec_of(shape, as_dtype(_of_kind(entry["dtype"], str)), layout)

    def value(self, pair: Any) -> Value:
        id, index = pair
        return Value(_of_kind(id, int), _at(self.types, index, "type"))

    def define(self, pair: Any) -> Value:
        value = self.value(pair)
        if value.id in self.values or not 0 <= value.id < self.id_limit:
            raise ValueError(f"the id of %{value.id} is taken or out of range")
        self.values[value.id] = value
        return value

    def known(self, id: Any) -> Value:
        if _of_kind(id, int) not in self.values:
            raise ValueError(f"%{id} is used before it is defined")
        return self.values[id]

    def use(self, pair: Any) -> Value:
        value = self.value(pair)
        if value.id != META and value != self.known(value.id):
            raise ValueError(f"{self.known(value.id)} is used as {value._spec}")
        return value

    def capture(self, entry: Any, is_wanted: bool) -> tuple[Value, Any]:
        value = self.define(entry["value"])
        if not is_wanted:
            return value, None
        if entry["data"] is None:
            raise _Refusal(
                "the program was stored without the values of its captured tensors; "
                "pass them as captures=[...], in the order of Program.captures"
            )
        spec = value._spec
        data = moved(_unpacked(entry["data"], spec), spec.placed(None), spec.layout, "", copy=True)
        tensor = wrap(data, spec)
        tensor.stop_gradient = _of_kind(entry["stop_gradient"], bool)
        return value, tensor

    def constant(self, entry: Any) -> tuple[Value, Array | None]:
        pair, data = entry
        value = self.define(pair)
        if (layout := value._spec.layout) is not None and layout != replicated(layout.mesh):
            raise ValueError(f"the constant {value} is neither dense nor replicated")
        return value, None if data is None else _unpacked(data, value._spec)

    def tree(self, tree: Any) -> Any:
        if not isinstance(tree, dict):
            return None if tree is None else self.known(tree)
        ((kind, items),) = tree.items()
        if kind == "dict":
            return {key: self.tree(item) for key, item in items}
        return {"list": list, "tuple": tuple}[kind](map(self.tree, items))

    def record(self, name: str, package: str | None) -> Op:
        if package is None and name in PRIMITIVES and name not in _NEVER_TRACED:
            return PRIMITIVES[name]
        named = [sys.modules.get(package or "")]
        for module in named if package in (None, _BUILT_IN) else [*self.packages, *named]:
            if (found := _package_of(module)) and found.modules.get(name) == name:
                return found.op(name)
        advice = "this gradsmith has none of that name"
        if package not in (None, _BUILT_IN):
            advice = f"import its package {package!r}, or pass that in packages=[...]"
        raise _Refusal(f"{self.place} of the program is an unknown op, {name!r}: {advice}")

    def operation(self, entry: Any) -> Operation:
        op = self.record(_of_kind(entry["name"], str), entry["package"])
        operands = _grouped(self.use, entry["operands"])
        results = _grouped(self.define, entry["results"])
        stored = dict(_of_kind(entry["attributes"], dict))

        def attribute(name: str) -> Any:
            if op.args[name] in _OF_THE_RESULT:
                return _OF_THE_RESULT[op.args[name]](results[0]._spec)
            return op.attribute(name, _restored(stored.pop(name)))

        attributes = tuple((name, attribute(name)) for name in op.attributes)
        if stored:
            raise ValueError(f"{op.name} has no attribute {next(iter(stored))!r}")
        serves = None if entry["serves"] is None else self.known(entry["serves"]).id
        names = _of_kind(entry["struct_name"], str), checked_chunk_id(entry["chunk_id"])
        is_backward = _of_kind(entry["is_backward"], bool)
        made = Operation(op.name, operands, attributes, results, *names, is_backward, op, serves)
        self.check(made, op)
        return made

    def check(self, made: Operation, op: Op) -> None:
        """Run the op without data, and compare what it gives with what is stored."""
        if len(made.operands) != len(op.inputs):
            raise ValueError(f"{op.name} takes {len(op.inputs)} operands")
        for operand, reads in zip(made.operands, reads_values(op), strict=True):
            if reads and any(value and value.id == META for value in members([operand])):
                raise ValueError(f"{op.name} needs the values of {operand}")
        if op.name == "write":
            target, value = made.operands
            if target not in self.writable or target._spec is not value._spec or made.results:
                raise ValueError(f"{value} cannot be written into {target}")
            return
        tensors = mapped(lambda value: wrap(NoData(), value._spec), made.operands)
        returned = as_results(op, op.function(*tensors, *made.attributes.values()))
        found, stored = (
            [v and v._spec for v in members(s)] for s in (_typed(returned), made.results)
        )
        if found != stored:
            raise ValueError(f"{op.name} gives {found}, not {stored}")


def _typed(tensors: Any) -> Any:
    return mapped(lambda tensor: Value(META, tensor._spec), tensors)


def _grouped(read: Callable[[Any], Value], entries: Any) -> tuple[Any, ...]:
    def one(entry: Any) -> Any:
        if entry is None:
            return None
        is_list = not _of_kind(entry, list) or type(entry[0]) is not int
        return (
            tuple(None if item is None else read(item) for item in entry)
            if is_list
            else read(entry)
        )

    return tuple(map(one, _of_kind(entries, list)))


def _replaced(values: Sequence[Value], given: Sequence[Tensor]) -> dict[Value, Tensor]:
    if len(given) != len(values):
        raise _Refusal(f"the program captures {len(values)} tensors, but {len(given)} were given")
    for index, (value, tensor) in enumerate(zip(values, given, strict=True)):
        try:
            check_fits(f"captures[{index}]", tensor, value._spec)
        except (TypeError, ValueError) as error:
            raise _Refusal(error) from None
    return dict(zip(values, given, strict=True))
