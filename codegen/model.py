"""The frozen model of a registry: what the front end produces and the emitters read."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any


@dataclass(frozen=True, slots=True, order=True)
class Position:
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

    @property
    def is_tensor(self) -> bool:
        return self in (Kind.TENSOR, Kind.TENSORS)


@dataclass(frozen=True, slots=True)
class Constant:
    """A literal as Python data. Lists are tuples, a dtype is its NumPy name or None."""

    value: Any


@dataclass(frozen=True, slots=True)
class Argument:
    name: str
    kind: Kind
    position: Position
    default: Constant | None = None
    optional: bool = False


@dataclass(frozen=True, slots=True)
class Output:
    name: str
    kind: Kind
    position: Position
    optional: bool = False
    intermediate: bool = False


@dataclass(frozen=True, slots=True)
class Function:
    """A Python function that the registry names. `module` is None when it is missing."""

    name: str
    position: Position
    module: str | None = None
    attribute: str = ""
    keywords: frozenset[str] = frozenset()  # its keyword-only parameters


@dataclass(frozen=True, slots=True)
class Step:
    """A kernel or an `infer_meta` function, and what it is called with."""

    function: Function
    params: tuple[str | Constant, ...]


@dataclass(frozen=True, slots=True)
class SpmdRule:
    """A named rule (`function`) or an inline one (`dims`). Either may list `linear` groups."""

    position: Position
    function: Function | None = None
    dims: str = ""
    sum: str = ""
    max: str = ""
    min: str = ""
    whole: str = ""
    linear: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True, slots=True)
class Callee:
    """What a call in a formula reaches: an op, or else a Python function."""

    name: str
    is_builtin: bool = False  # an op of `Registry.builtins`, not of `Registry.entries`
    function: Function | None = None  # a helper, an `_impl` function, or a missing target


@dataclass(frozen=True, slots=True)
class Assignment:
    """One line of a formula. `value` holds only whitelisted nodes."""

    targets: tuple[str, ...]
    value: ast.expr
    position: Position
    reads: frozenset[str] = frozenset()  # every free name in `value`, callees aside
    reads_values: frozenset[str] = frozenset()  # those read for more than their metadata


@dataclass(frozen=True, slots=True)
class Formula:
    """A `formula`, or an `invoke`, which is one assignment to all the outputs."""

    assignments: tuple[Assignment, ...]
    callees: Mapping[str, Callee]  # Python's own functions (`len`, `zip`) are left out
    is_invoke: bool = False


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


@dataclass(frozen=True, slots=True)
class Gradient:
    """A backward entry laid over the entry that it differentiates."""

    entry: Entry
    # Each name that the entry's `args` or formula use. An attribute absent here has a default.
    names: Mapping[str, Link]
    # For each output of the entry, the index in the forward's `args` of the input it belongs to.
    results: Mapping[str, int]
    is_builtin: bool = False  # taken from `Registry.builtins`


@dataclass(frozen=True, slots=True)
class Entry:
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
    composite: Function | None = None
    data_type: tuple[str | Constant, ...] = ()  # candidates, first one given wins
    promote: tuple[str, ...] = ()
    floating: tuple[str, ...] = ()
    skip_transform: tuple[str, ...] = ()
    support_trans_dtype: tuple[str, ...] = ()
    no_need_buffer: tuple[str, ...] = ()
    inplace: tuple[tuple[str, str], ...] = ()  # (input, output)
    view: tuple[tuple[str, str], ...] = ()
    methods: tuple[str, ...] = ()  # further names as a Tensor method
    operator: str | None = None  # the name inside the underscores: `add`, `lt`, `neg`
    gradient: Gradient | None = None
    missing_backward: str | None = None  # a `backward` that leads nowhere, where that is allowed
    # The entry as JSON data, as it was written. Packages carry it in `registry.json`.
    data: Mapping[str, Any] = field(default_factory=dict)

    @property
    def inputs(self) -> tuple[Argument, ...]:
        return tuple(arg for arg in self.args if arg.kind.is_tensor)

    @property
    def attributes(self) -> tuple[Argument, ...]:
        return tuple(arg for arg in self.args if not arg.kind.is_tensor)


@dataclass(frozen=True, slots=True)
class Registry:
    """Forward and backward entries by name, sorted, and the built-in ones that they reach."""

    entries: Mapping[str, Entry]
    builtins: Mapping[str, Entry] = field(default_factory=dict)

    def target(self, callee: Callee) -> Entry:
        return (self.builtins if callee.is_builtin else self.entries)[callee.name]
