"""The record of one op: everything that plans, modes and tools need to know about it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar, cast

import numpy as np

from . import dtypes
from .arguments import ATTRIBUTES, number_spec, show
from .cache import Cache
from .meta import DType
from .plan import Plan
from .state import current_state, quiet
from .tensor import Tensor, wrap

if TYPE_CHECKING:
    from .sharding.rule import Rule

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Names = tuple[str, ...]
_PLANS_PER_OP = 256
_NUMBERS = frozenset((float, int, bool, complex))


class Given(NamedTuple):
    """A literal in a `param` list."""

    value: Any


class Op:
    """`args` and `outputs` map names to kinds, such as `tensor`, `tensors` or `ints`.

    `function` takes all of `args` by position and returns all of `outputs`. The other fields are
    the registry keys of the same names; `writes` lists the inputs that the kernel may overwrite,
    and `saves` says whether the grad node keeps values of inputs.
    """

    function: Callable[..., Any]
    formula: Callable[..., Any]

    def __init__(
        self,
        name: str,
        module: str,
        *,
        args: Mapping[str, str],
        outputs: Mapping[str, str],
        optional: _Names = (),
        intermediate: _Names = (),
        kernel: Callable[..., Any] | None = None,
        kernel_params: tuple[str | Given, ...] | None = None,
        infer_meta: Callable[..., Any] | None = None,
        infer_meta_params: tuple[str | Given, ...] | None = None,
        spmd_rule: Rule | Callable[..., Any] | None = None,
        linear: tuple[_Names, ...] = (),
        local_shape: str | None = None,
        data_type: tuple[str | Given, ...] = (),
        promote: _Names = (),
        floating: _Names = (),
        skip_transform: _Names = (),
        support_trans_dtype: _Names = (),
        no_need_buffer: _Names = (),
        view: tuple[tuple[str, str], ...] = (),
        writes: _Names = (),
        saves: bool = False,
        backward: str | None = None,
        missing: _Names = (),
    ) -> None:
        self.name, self.module, self.args, self.outputs = name, module, args, outputs
        self.optional, self.intermediate = optional, intermediate
        self.inputs = tuple(arg for arg, kind in args.items() if kind.startswith("tensor"))
        self.takes_lists = "tensors" in args.values()
        self.attributes = tuple(arg for arg in args if arg not in self.inputs)
        self.kernel, self.infer_meta = kernel, infer_meta
        self.kernel_params = tuple(args) if kernel_params is None else kernel_params
        self.infer_meta_params = tuple(args) if infer_meta_params is None else infer_meta_params
        self.spmd_rule, self.linear, self.local_shape = spmd_rule, linear, local_shape
        self.data_type, self.promote, self.floating = data_type, promote, floating
        self.skip_transform, self.support_trans_dtype = skip_transform, support_trans_dtype
        self.no_need_buffer, self.view, self.writes = no_need_buffer, view, writes
        self.saves, self.backward, self.missing = saves, backward, missing
        kinds = [args[name] for name in self.inputs if name in promote]
        self._promotes_pair = len(self.inputs) == 2 and kinds == ["tensor", "tensor"]
        self.has_formula = self.is_composite = False
        self.plans: Cache[Plan] = Cache(self._plan, _PLANS_PER_OP)

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def _plan(self, key: Any) -> Plan:
        return Plan(self, key)

    def defines(self, function: _Function) -> _Function:
        self.function = function
        return function

    def defines_formula(self, formula: _Function) -> _Function:
        self.formula, self.has_formula = formula, True
        self.is_composite = self.kernel is None and self.backward is None
        return formula

    @property
    def source(self) -> str:
        """The entry's `file:line` in the registry."""
        return self._listing()["source"]

    @property
    def samples(self) -> list[dict[str, Any]]:
        return self._listing()["entry"].get("samples", [])

    def _listing(self) -> dict[str, Any]:
        return sys.modules[self.module.rpartition(".")[0]]._package.listing(self.name)

    def refuse(self) -> NoReturn:
        raise NotImplementedError(
            f"{self.name} cannot run without {', '.join(self.missing)}; "
            "write what is missing in a module, and generate again with --bind MODULE"
        )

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
                    checked[index] = Tensor(value)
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
        spec = number_spec(dtype, kind, bool(self.floating))
        try:
            return wrap(quiet().run(np.array, number, spec.dtype), spec)
        except OverflowError:
            raise ValueError(
                f"{self.name}: {number} does not fit {spec.dtype}; cast the tensor first"
            ) from None


def primitive(**args: str) -> Callable[[_Function], _Function]:
    """Make a runtime function an op that modes see. It must be called by position."""

    def define(function: _Function) -> _Function:
        op = Op(function.__name__, function.__module__, args=args, outputs={"out": "tensor"})

        @wraps(function)
        def call(*values: Any) -> Any:
            mode = current_state().mode
            return function(*values) if mode is None else mode.call(op, *values)

        PRIMITIVES[op.name] = op
        return cast(_Function, op.defines(call))

    return define


PRIMITIVES: dict[str, Op] = {}
