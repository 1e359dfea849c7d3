"""The frozen model of a registry: what the front end produces and the emitters read.

Most values are named tuples, which are made several times as fast as frozen dataclasses.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from types import MappingProxyType
from typing import Any, NamedTuple

PIECE_NAMES = ("piece_starts", "piece_ends", "piece_of")
"""What a `merge` formula may read about the cuts."""


class Position(NamedTuple):
    """A place in a registry file. Lines and columns count from 1."""

    path: str
    line: int
    column: int


class Kind(Enum):
    """What an argument holds. The values are the names that `runtime.Op` uses."""

    TENSOR = "tensor"
    TENSORS = "tensors"
    BOOL = "bool"
    INT = "int"
    FLOAT = "float"
    STR = "str"
    SCALAR = "scalar"
    BOOLS = "bools"
    INTS = "ints"  # IntArray too
    FLOATS = "floats"
    STRS = "strs"
    SCALARS = "scalars"
    DTYPE = "dtype"
    PLACE = "place"

    def __init__(self, value: str) -> None:
        self.is_tensor = value in ("tensor", "tensors")


@dataclass(frozen=True, slots=True)
class Constant:
    """A literal as Python data. Lists are tuples, a dtype is its NumPy name or None."""

    value: Any


class Argument(NamedTuple):
    name: str
    kind: Kind
    position: Position
    default: Constant | None = None
    optional: bool = False

    @property
    def is_in_doubt(self) -> bool:
        """Its default could not be read, so its type may be the mistake. That has been reported."""
        return self.default == Constant(None) and self.kind is not Kind.DTYPE


class Output(NamedTuple):
    name: str
    kind: Kind
    position: Position
    optional: bool = False
    intermediate: bool = False


class Function(NamedTuple):
    """A Python function that the registry names. `module` is None when it is missing."""

    name: str
    position: Position
    module: str | None = None
    attribute: str = ""
    keywords: frozenset[str] = frozenset()  # its keyword-only parameters


class Step(NamedTuple):
    """A kernel or an `infer_meta` function, and what it is called with."""

    function: Function
    params: tuple[str | Constant, ...]


class SpmdRule(NamedTuple):
    """A named rule (`function`) or an inline one (`dims`), with the keys that go with both."""

    position: Position
    function: Function | None = None
    dims: str = ""
    sum: str = ""
    max: str = ""
    min: str = ""
    whole: str = ""
    linear: tuple[tuple[str, ...], ...] = ()
    merge: str = ""
    rows: tuple[str, ...] = ()
    each: tuple[str, ...] = ()
    borrowed_from: Entry | None = None  # the built-in entry that states it
    offsets: str | None = None  # None: a kernel with `shard` may read it along any factor


class Bound(NamedTuple):
    """A part of a `domain`: every element of the input stands in this relation to the number."""

    name: str
    relation: str
    number: float

    def __str__(self) -> str:
        return f"{self.name} {self.relation} {self.number:g}"


class Callee(NamedTuple):
    """What a call in a formula reaches: an op, or else a Python function."""

    name: str
    is_builtin: bool = False  # an op of `Registry.builtins`, not of `Registry.entries`
    function: Function | None = None  # a helper, an `_impl` function, or a missing target


class Assignment(NamedTuple):
    """One line of a formula. `value` holds only whitelisted nodes."""

    targets: tuple[str, ...]
    value: ast.expr
    position: Position
    reads: frozenset[str] = frozenset()  # every free name in `value`, callees aside
    reads_values: frozenset[str] = frozenset()  # those read for more than their metadata


class Formula(NamedTuple):
    """A `formula`, or an `invoke`, which is one assignment to all the outputs."""

    assignments: tuple[Assignment, ...]
    callees: Mapping[str, Callee]  # Python's own functions (`len`, `zip`) are left out
    is_invoke: bool = False


class Parameter(NamedTuple):
    """One of a Python function."""

    name: str
    type: str | Argument  # as written, or else the op's argument of that name
    default: Constant | None = None
    is_variadic: bool = False
    is_keyword_only: bool = False


class PythonFunction(NamedTuple):
    """A function of an entry's `python` key, or the in-place form that follows from one."""

    name: str
    namespaces: tuple[str, ...]  # sorted; the top level is ""
    parameters: tuple[Parameter, ...]
    returns: str | tuple[Output, ...]  # a type, or the outputs of the op that it ends in
    description: str
    body: Formula  # its last assignment has no targets, and is the result


class PythonAlias(NamedTuple):
    """An op's own function, or its in-place form, under a name in some namespaces."""

    name: str
    namespaces: tuple[str, ...]
    target: str


class Role(Enum):
    """What a name in a backward entry stands for."""

    INPUT = "input"  # index into the forward's `args`
    ATTRIBUTE = "attribute"  # index into the forward's `args`
    OUTPUT = "output"  # index into the forward's `outputs`
    OUTPUT_GRAD = "output_grad"  # index into the forward's `outputs`


@dataclass(frozen=True, slots=True)
class Link:
    role: Role
    index: int


class Gradient(NamedTuple):
    """A backward entry laid over the entry that it differentiates."""

    entry: Entry
    # Each name that the entry's `args` or formula use. An attribute absent here has a default.
    names: Mapping[str, Link]
    # For each output of the entry, the index in the forward's `args` of the input it belongs to.
    results: Mapping[str, int]
    is_builtin: bool = False  # taken from `Registry.builtins`


class Entry(NamedTuple):
    """An op or a backward op, with its names resolved."""

    name: str
    position: Position
    args: tuple[Argument, ...]
    outputs: tuple[Output, ...]
    is_backward: bool = False
    description: str = ""
    kernel: Step | None = None
    infer_meta: Step | None = None
    spmd_rule: SpmdRule | None = None
    local_shape: str | None = None  # always an output
    global_shape: str | None = None
    formula: Formula | None = None
    merge: Formula | None = None
    flops: Formula | None = None  # one assignment, without a target
    torch: Formula | None = None  # PyTorch calls; the last assignment is the result
    composite: Function | None = None
    reference: Function | None = None  # only `verify` calls it, with all of `args`
    domain: tuple[Bound, ...] = ()  # `verify` makes up no value outside it
    data_type: tuple[str | Constant, ...] = ()  # candidates, first one given wins
    promote: tuple[str, ...] = ()
    floating: tuple[str, ...] = ()
    skip_transform: tuple[str, ...] = ()
    support_trans_dtype: tuple[str, ...] = ()
    no_need_buffer: tuple[str, ...] = ()
    no_gradient: tuple[str, ...] = ()
    amp: str | None = None  # the list of `auto_cast` that it is on
    amp_keeps: tuple[str, ...] = ()
    amp_names: tuple[str, ...] = ()
    inplace: tuple[tuple[str, str], ...] = ()  # (input, output)
    view: tuple[tuple[str, str], ...] = ()
    methods: tuple[str, ...] = ()  # further names as a Tensor method
    operator: str | None = None  # the name inside the underscores: `add`, `lt`, `neg`
    python: tuple[PythonFunction | PythonAlias, ...] = ()  # left out in `Registry.builtins`
    gradient: Gradient | None = None
    missing_backward: str | None = None  # a `backward` that leads nowhere, where that is allowed
    # The entry as JSON data, as it was written. Packages carry it in `registry.json`.
    data: Mapping[str, Any] = MappingProxyType({})

    @property
    def inputs(self) -> tuple[Argument, ...]:
        return tuple([arg for arg in self.args if arg.kind.is_tensor])

    @property
    def attributes(self) -> tuple[Argument, ...]:
        return tuple([arg for arg in self.args if not arg.kind.is_tensor])


class Registry(NamedTuple):
    """Forward and backward entries by name, sorted, and the built-in ones that they reach."""

    entries: Mapping[str, Entry]
    builtins: Mapping[str, Entry] = MappingProxyType({})

    def target(self, callee: Callee) -> Entry:
        return (self.builtins if callee.is_builtin else self.entries)[callee.name]
