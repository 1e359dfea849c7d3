"""Read a program from JSON. This imports nothing that the text names, and checks every op."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

from gradsmith._scopes import checked_chunk_id
from gradsmith.runtime import Tensor
from gradsmith.runtime.base.dtypes import as_dtype
from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.comm import seeds
from gradsmith.runtime.comm.events import observing
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.core.state import changed_state
from gradsmith.runtime.core.tensor import wrap
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import (
    REPLICATE,
    VARYING,
    Layout,
    checked_layout,
    layout_of,
    parse_placement,
    replicated,
)
from gradsmith.runtime.layout.spec import NoData, Spec, members, spec_of
from gradsmith.runtime.package import Package
from gradsmith.runtime.primitives.reshard import moved
from gradsmith.runtime.primitives.table import PRIMITIVES

from ._graph import Graph, check_fits
from ._ir import META, Operation, Value, mapped
from ._json import FORMAT, OF_THE_RESULT, VERSION, restored, unpacked
from ._lower import dist_to_dense

_BUILT_IN = "gradsmith.generated"
_NEVER_TRACED = ("detach", "rebind")


class _Refusal(ValueError):
    """The text is sound, but cannot be loaded here."""


def loads(
    kind: type[Graph], text: Any, captures: Sequence[Tensor] | None, packages: Sequence[ModuleType]
) -> Any:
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
        return reader.program(kind, document, captures)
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
        self.drawn: set[int] = set()  # the first results of the ops that take a key of their own

    def each(self, document: Any, key: str, read: Callable[[Any], Any]) -> list[Any]:
        found = []
        for index, item in enumerate(_of_kind(document[key], list)):
            self.place = f"{key}[{index}]"
            found.append(read(item))
        self.place = "its top level"
        return found

    def program(self, kind: type[Graph], document: Any, given: Sequence[Tensor] | None) -> Any:
        self.meshes = self.each(document, "meshes", lambda m: ProcessMesh(m["ranks"], m["names"]))
        self.types = self.each(document, "types", self.type)
        inputs = tuple(self.each(document, "inputs", self.define))
        captures = dict(self.each(document, "captures", lambda c: self.capture(c, given is None)))
        if given is not None:
            captures = _replaced(list(captures), given)
        constants = dict(self.each(document, "constants", self.constant))
        self.writable = {*inputs, *captures}
        aside = changed_state(records=False, mode=None, dry=True)
        with aside, observing(lambda _: None, alone=True), seeds.stream(0):
            ops = tuple(self.each(document, "ops", self.operation))
        gradients = dict(self.each(document, "gradients", lambda ids: list(map(self.known, ids))))
        for value, grad in gradients.items():
            if value not in captures or grad.shape != value.shape:
                raise ValueError(f"{grad} cannot be the gradient of {value}")
        outputs, has_grad = self.tree(document["outputs"]), _of_kind(document["has_grad"], bool)
        if document["version"] == 1:  # it has only the flags as they were when it was stored
            flagged = (c["value"][0] for c in document["captures"] if c["stop_gradient"])
            lacking = [id for id in flagged if self.known(id) not in gradients]
            document["frozen"] = lacking if has_grad else []
        frozen = frozenset(self.each(document, "frozen", self.known))
        program = kind(inputs, ops, outputs, captures, constants, gradients, has_grad, frozen)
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
            raise ValueError(f"{self.known(value.id)} is used as {value._type}")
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
        spec = value._type
        data = moved(unpacked(entry["data"], spec), spec.placed(None), spec.layout, "", copy=True)
        tensor = wrap(data, spec)
        tensor.stop_gradient = _of_kind(entry["stop_gradient"], bool)
        return value, tensor

    def constant(self, entry: Any) -> tuple[Value, Array | None]:
        pair, data = entry
        value = self.define(pair)
        if (layout := value._type.layout) is not None and layout != replicated(layout.mesh):
            raise ValueError(f"the constant {value} is neither dense nor replicated")
        return value, None if data is None else unpacked(data, value._type, is_constant=True)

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
        named, entry = [sys.modules.get(package or "")], name.partition(".")[0]
        for module in named if package in (None, _BUILT_IN) else [*self.packages, *named]:
            if (found := _package_of(module)) and found.modules.get(entry) == entry:
                op: Any = found.op(entry)
                if op.name == name or (op.has_merge and op.first_stage.name == name):
                    return op if op.name == name else op.first_stage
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
            if op.args[name] in OF_THE_RESULT:
                return OF_THE_RESULT[op.args[name]](results[0]._type)
            return op.attribute(name, restored(stored.pop(name)))

        attributes = tuple((name, attribute(name)) for name in op.attributes)
        if stored:
            raise ValueError(f"{op.name} has no attribute {next(iter(stored))!r}")
        serves = None if entry["serves"] is None else self.known(entry["serves"]).id
        names = _of_kind(entry["struct_name"], str), checked_chunk_id(entry["chunk_id"])
        is_backward = _of_kind(entry["is_backward"], bool)
        made = Operation(op.name, operands, attributes, results, *names, is_backward, op, serves)
        if (repeats := entry.get("repeats")) is not None:
            if repeats not in self.drawn or not made._draws:
                raise ValueError(f"{op.name} cannot repeat the random numbers of %{repeats}")
            made = replace(made, _repeats=repeats)
        elif made._draws:
            self.drawn.update(made._defines[:1])
        self.check(made, op)
        return made

    def check(self, made: Operation, op: Op) -> None:
        """Run the op without data, and compare what it gives with what is stored."""
        if len(made.operands) != len(op.inputs):
            raise ValueError(f"{op.name} takes {len(op.inputs)} operands")
        for operand, reads in zip(made.operands, op.reads, strict=True):
            if reads and any(value and value.id == META for value in members([operand])):
                raise ValueError(f"{op.name} needs the values of {operand}")
        if op.name == "write":
            target, value = made.operands
            if target not in self.writable or target._type is not value._type or made.results:
                raise ValueError(f"{value} cannot be written into {target}")
            return
        tensors = mapped(lambda value: wrap(NoData(), value._type), made.operands)
        returned = op.results(op.function(*tensors, *made.attributes.values()))
        found, stored = (
            [v and v._type for v in members(s)] for s in (_typed(returned), made.results)
        )
        if found != stored:
            raise ValueError(f"{op.name} gives {found}, not {stored}")


def _typed(tensors: Any) -> Any:
    return mapped(lambda tensor: Value(META, type_of(tensor)), tensors)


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
            check_fits(f"captures[{index}]", tensor, value._type)
        except (TypeError, ValueError) as error:
            raise _Refusal(error) from None
    return dict(zip(values, given, strict=True))
