"""The record of one op: everything that plans, modes and tools need to know about it."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

import numpy as np

from ..base import dtypes
from ..base.cache import Cache
from ..base.errors import quiet
from ..base.meta import DType
from ..layout.rule import Rule
from .arguments import ATTRIBUTES, number_spec, show
from .state import current_state
from .tensor import Tensor, as_operand, wrap

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Names = tuple[str, ...]
_NUMBERS = frozenset((float, int, bool, complex))


class Given(NamedTuple):
    """A literal in a `param` list."""

    value: Any


@dataclass(eq=False, repr=False)
class Op:
    """`args` and `outputs` map names to kinds, such as `tensor`, `tensors` or `ints`.

    `function` takes all of `args` by position and returns all of `outputs`. Fields without a
    comment are the registry keys of the same names.
    """

    name: str
    module: str
    args: Mapping[str, str]
    outputs: Mapping[str, str]
    optional: _Names = ()
    intermediate: _Names = ()
    kernel: Callable[..., Any] | None = None
    kernel_params: tuple[str | Given, ...] = ()
    infer_meta: Callable[..., Any] | None = None
    infer_meta_params: tuple[str | Given, ...] = ()
    spmd_rule: Rule | Callable[..., Any] | None = None
    linear: tuple[_Names, ...] = ()
    rule_keys: Mapping[str, _Names] | None = None  # `rows` and `each`, beside a named rule
    local_shape: str | None = None
    data_type: tuple[str | Given, ...] = ()
    promote: _Names = ()
    floating: _Names = ()
    skip_transform: _Names = ()
    support_trans_dtype: _Names = ()
    no_need_buffer: _Names = ()
    amp: str | None = None
    amp_keeps: _Names = ()
    amp_names: _Names = ()
    view: tuple[tuple[str, str], ...] = ()
    inplace: tuple[tuple[str, str], ...] = ()
    backward: str | None = None
    saves: _Names = ()  # for an op with an in-place form: the tensors whose values its node keeps
    mirrors: bool = False  # whether the last attribute holds the layouts that its forward implies
    forward: tuple[str | Given, ...] = ()  # its name, then what stands for its arguments
    missing: _Names = ()  # the functions that it cannot run without

    function: Callable[..., Any] = field(init=False)
    formula: Callable[..., Any] = field(init=False)
    merge: Callable[..., Any] = field(init=False)
    merge_asks: _Names = field(init=False)  # what it wants to know of the cuts along its factor
    in_stages: Callable[..., Any] = field(init=False)  # takes rows and output specs first
    plans: Cache[Any] = field(init=False)  # by the metadata of a call

    def __post_init__(self) -> None:
        self.inputs = tuple(arg for arg, kind in self.args.items() if kind.startswith("tensor"))
        self.attributes = tuple(arg for arg in self.args if arg not in self.inputs)
        self.takes_lists = "tensors" in self.args.values()
        # The inputs that the kernel may overwrite.
        self.writes = tuple(target for target, _ in self.inplace if self.name.endswith("_"))
        # For each input, whether the op needs more of it than its metadata.
        read = {*self.kernel_params} - {*self.no_need_buffer} if self.kernel else self.inputs
        self.reads = tuple(name in read for name in self.inputs)
        # The attributes that metadata depends on.
        keyed = (*self.infer_meta_params, *(self.data_type if self.support_trans_dtype else ()))
        self.keyed = tuple(name for name in self.attributes if name in keyed)
        self.has_formula = self.is_composite = self.has_merge = False
        self.changes_a_copy = hasattr(self.kernel, "changes_a_copy") and len(self.outputs) == 1
        self.imposed: Sequence[Any] = ()  # see `imposing`
        self.flops: Callable[..., Any] | None = None
        kinds = [self.args[name] for name in self.inputs if name in self.promote]
        self._promotes_pair = len(self.inputs) == 2 and kinds == ["tensor", "tensor"]
        self._kernel_takes_first = self.kernel_params == (*self.args,)[: len(self.kernel_params)]
        self._conversions = [
            ATTRIBUTES.get(self.args[name], (None,))[0] for name in self.attributes
        ]

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def results(self, returned: Any) -> list[Any]:
        """A value for each output, from what `function` returned."""
        return [returned] if len(self.outputs) == 1 else list(returned or ())

    def for_kernel(self, args: Sequence[Any]) -> Sequence[Any]:
        """From a value for each of `args` to the kernel's arguments."""
        if self._kernel_takes_first:
            return args[: len(self.kernel_params)]
        named = dict(zip(self.args, args, strict=False))
        return [named[p] if isinstance(p, str) else p.value for p in self.kernel_params]

    def defines(self, function: _Function) -> _Function:
        self.function = function
        return function

    def defines_formula(self, formula: _Function) -> _Function:
        self.formula, self.has_formula = formula, True
        self.is_composite = self.kernel is None and self.backward is None
        return formula

    def defines_flops(self, flops: _Function) -> _Function:
        self.flops = flops
        return flops

    @property
    def source(self) -> str:
        """The entry's `file:line` in the registry."""
        return self._listing()["source"]

    @property
    def samples(self) -> list[dict[str, Any]]:
        return self._listing()["entry"].get("samples", [])

    def _listing(self) -> dict[str, Any]:
        name = self.name.partition(".")[0]  # the first stage of an op has the op's entry
        return sys.modules[self.module.rpartition(".")[0]]._package.listing(name)

    def refuse(self) -> NoReturn:
        raise NotImplementedError(
            f"{self.name} cannot run without {', '.join(self.missing)}; "
            "write what is missing in a module, and generate again with --bind MODULE"
        )

    def checked(self, *args: Any) -> list[Any]:
        """All the arguments, in their canonical forms."""
        count = len(self.inputs)
        inputs, attributes = self.tensors(*args[:count]), args[count:]
        try:
            return [*inputs, *map(operator.call, self._conversions, attributes)]  # type: ignore[arg-type]
        except (TypeError, ValueError):
            return [*inputs, *map(self.attribute, self.attributes, attributes)]

    def attribute(self, name: str, value: Any) -> Any:
        """The canonical form of an attribute's value."""
        convert, expected = ATTRIBUTES[self.args[name]]
        try:
            return convert(value)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{self.name}: {name} must be {expected}, not {show(value)}") from None

    def tensors(self, *values: Any) -> list[Any]:
        """The tensor arguments, checked. Numbers and arrays become tensors where they may."""
        if self._promotes_pair:  # `x * 2` and `2 * x` are too common for the loop below
            x, y = values
            if type(y) in _NUMBERS and isinstance(x, Tensor):
                return [x, self._number(y, x._spec.dtype, type(y))]
            if type(x) in _NUMBERS and isinstance(y, Tensor):
                return [self._number(x, y._spec.dtype, type(x)), y]
        checked, numbers = list(values), []
        for index, name in enumerate(self.inputs):
            value, is_list = values[index], self.args[name] == "tensors"
            if isinstance(value, Tensor) and not is_list:
                continue
            if value is None and name in self.optional:
                continue
            if is_list and isinstance(value, (list, tuple)):
                if all(isinstance(member, Tensor) for member in value):
                    checked[index] = list(value)
                    continue
            elif name in self.promote and not is_list:
                if isinstance(value, (float, int, complex, np.number, np.bool_)):
                    numbers.append(index)
                    continue
                if isinstance(value, (np.ndarray, list, tuple)):
                    checked[index] = as_operand(value, self.name)
                    continue
            expected = "a list of Tensors" if is_list else "a Tensor"
            raise TypeError(f"{self.name}: {name} must be {expected}, not {show(value)}")
        if numbers:
            self._convert_numbers(checked, numbers)
        return checked

    def _convert_numbers(self, values: list[Any], numbers: list[int]) -> None:
        dtype: DType = dtypes.bool_
        for name, value in zip(self.inputs, values, strict=True):
            if isinstance(value, Tensor) and name in self.promote:
                dtype = dtypes.promote(dtype, value._spec.dtype)
        for index in numbers:
            if isinstance(values[index], np.generic):
                values[index] = values[index].item()
            dtype = dtypes.promote_number(dtype, values[index])
        for index in numbers:
            values[index] = self._number(values[index], dtype, bool)

    def _number(self, number: complex, dtype: DType, kind: type) -> Tensor:
        spec, held = number_spec(dtype, kind, bool(self.floating))
        try:
            return wrap(quiet().run(np.array, number, held), spec)
        except OverflowError:
            raise ValueError(
                f"{self.name}: {number} does not fit {spec.dtype}; cast the tensor first"
            ) from None


def primitive(**args: str) -> Callable[[_Function], _Function]:
    """Make a runtime function an op that modes see. It must be called by position."""

    def define(function: _Function) -> _Function:
        op = Op(function.__name__, function.__module__, args, {"out": "tensor"})

        @wraps(function)
        def call(*values: Any) -> Any:
            mode = current_state().mode
            return function(*values) if mode is None else mode.call(op, *values)

        call.op = op  # type: ignore[attr-defined]
        return cast(_Function, op.defines(call))

    return define
