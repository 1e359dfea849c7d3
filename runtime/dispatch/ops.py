"""The record of a generated op, and the two sets of functions that a formula can be run over."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property, partial
from inspect import signature
from typing import Any, NoReturn, Self, TypeVar

import numpy as np

from ..autograd.grad_node import edges_of
from ..base.cache import Cache
from ..base.callers import warn
from ..core.alias import BORROWED
from ..core.op import Op
from ..core.tensor import data, spec, wrap_array
from ..layout.spec import members
from ..package import Package, built_in, package_of
from ..plan.call import plan_cache
from ..plan.kernel_call import keywords_of
from ..plan.meta_plan import CallPlan
from .operators import operator_method
from .stages import FirstStage, run_in_stages

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Ops:
    """The ops that a package's formulas call, on tensors. Each is found at its first use."""

    _on_arrays = False

    def __init__(self, package: Package) -> None:
        self._package = package

    def __getattr__(self, name: str) -> Callable[..., Any]:
        package = self._package if name in self._package.modules else built_in()
        function = vars(self)[name] = self._find(package, name)
        return function

    def _find(self, package: Package, name: str) -> Callable[..., Any]:
        return package.load(name)

    def _whole(self, name: str) -> Callable[..., Any]:
        """The op's function that returns its intermediate outputs too."""
        return (self._package if name in self._package.modules else built_in()).op(name).function

    @cached_property
    def _built_in(self) -> Self:
        """For a built-in op that one of the package's hides."""
        return type(self)(built_in())


class Kernels(Ops):
    """The same on bare arrays. A call gives all the arguments, in their canonical forms."""

    _on_arrays = True

    def _find(self, package: Package, name: str) -> Callable[..., Any]:
        op = package.op(name)
        kernel = op.kernel
        if kernel is None or not _kernel_serves(op, kernel):
            return partial(_call_on_arrays, package.load(name))
        if op.kernel_params == tuple(op.args):
            return kernel
        return lambda *args: kernel(*op.for_kernel(args))


def _kernel_serves(op: Op, kernel: Callable[..., Any]) -> bool:
    """Whether the bare kernel does all that the op would."""
    optional = getattr(kernel, "__kwdefaults__", None) or ()
    return not (
        isinstance(kernel, missing)
        or keywords_of(kernel) & {"shard", "draw"} - set(optional)
        or op.data_type
        or op.support_trans_dtype
        or (op.local_shape and len(op.attributes) == op.mirrors)
        or op.intermediate
    )


def _call_on_arrays(function: Callable[..., Any], *args: Any) -> Any:
    result = function(*map(_borrowed, args))
    return tuple(map(data, result)) if type(result) is tuple else data(result)


def _borrowed(value: Any) -> Any:
    if type(value) is list:
        return [_borrowed(member) for member in value]
    if isinstance(value, (np.ndarray, np.generic)):
        value = wrap_array(np.asarray(value))
        value._alias = BORROWED
    return value


@cache
def _namespaces(package: Package) -> tuple[Ops, Kernels]:
    return Ops(package), Kernels(package)


def _kinds(declarations: str) -> dict[str, str]:
    return {name: kind for kind, name in map(str.split, filter(None, declarations.split(",")))}


def parse_signature(signature: str) -> tuple[str, dict[str, str], dict[str, str]]:
    """The name, and the kinds of the arguments and of the outputs."""
    name, _, rest = signature.partition("(")
    args, outputs = (_kinds(text.strip()) for text in rest.split(") ->"))
    return name, args, outputs


class GeneratedOp(Op):
    """`signature` is `name(kind arg, ...) -> kind output, ...`. Functions are given by name."""

    plans: Cache[CallPlan]
    operator_method = staticmethod(operator_method)  # for its package, which is a floor below

    def __init__(self, module: str, signature: str, **fields: Any) -> None:
        name, args, outputs = parse_signature(signature)
        package = package_of(module)
        for key in ("kernel", "infer_meta", "spmd_rule"):
            if isinstance(fields.get(key), str):
                fields[key] = package.function(fields[key])
        params: dict[str, Any] = dict.fromkeys(("kernel_params", "infer_meta_params"), tuple(args))
        super().__init__(name, module, args, outputs, **params | fields)
        self.bind = package.function
        self.ops, self.kernels = _namespaces(package)
        self.plans = plan_cache(self)
        package.records[name] = self

    def defines_merge(self, merge: _Function) -> _Function:
        self.first_stage = FirstStage(self)
        self.merge, self.has_merge = merge, True
        self.merge_asks = (*signature(merge).parameters,)[len(self.args) + len(self.outputs) :]
        self.in_stages = partial(run_in_stages, self.first_stage)
        return merge

    def warn_of_cuts(self, outputs: list[Any], /, **inputs: Any) -> None:
        """For the inputs to which the op passes no gradient back."""
        for name, value in inputs.items():
            if any(edges_of(value)) and any(o and o.differentiable for o in members(spec(outputs))):
                lack = f"{self.backward} gives it none" if self.backward else "it has no backward"
                warn(
                    f"{self.name}: {name} wants a gradient, but {lack}, so the graph is cut here; "
                    f"detach() it, or in the entry add the gradient or 'no_gradient: {name}'"
                )


class missing:
    """Stands for a function that the registry names and no module has."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            f"{self.name} is missing; write it in a module, and generate again with --bind MODULE"
        )
