"""Parameters, and how they are made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast

from gradsmith._functions.settings import get_default_dtype
from gradsmith._methods import deep_copy
from gradsmith.regularizer import checked_regularizer
from gradsmith.runtime import Tensor
from gradsmith.runtime.comm import seeds
from gradsmith.runtime.core.access import DATA_FIELD, data_of, share_storage
from gradsmith.runtime.core.arguments import DTypeLike, as_ints, show
from gradsmith.runtime.core.state import changed_state, current_state

from .initializer import Constant, Initializer, XavierUniform, _overrides

_names: Counter[str] = Counter()


def unique_name(prefix: str) -> str:
    _names[prefix] += 1
    return f"{prefix}_{_names[prefix] - 1}"


class Parameter(Tensor):
    """A tensor that a Layer owns and an optimizer updates. It shares the memory of `data`."""

    __slots__ = ()

    def __init__(self, data: Any, trainable: bool = True, name: str | None = None) -> None:
        share_storage(self, data.detach() if isinstance(data, Tensor) else Tensor(data))
        self.name = name or unique_name("param")
        self.trainable, self.need_clip = trainable, True
        self.optimize_attr = {"learning_rate": 1.0}

    def initialize(self) -> None:
        """Make the values now, if `LazyGuard` has put that off."""
        data_of(self)

    def _is_initialized(self) -> bool:
        """Paddle's scripts ask this before they call `initialize`."""
        return "_make" not in vars(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        made = cast(Parameter, deep_copy(self, memo))
        made.name = unique_name(f"{self.name}_deepcopy")
        return made


class _Unmade(Parameter):
    """It has no data yet, so the first look at that comes to `__getattr__`."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if "_make" not in vars(self) or name != DATA_FIELD:
            raise AttributeError(f"'Parameter' object has no attribute {name!r}")
        make, (seed, count) = vars(self).pop("_make")
        with changed_state(mode=None, dry=False), seeds.stream(seed):
            seeds.generator().count = count
            setattr(self, name, data_of(make()))
        self.__class__ = Parameter  # type: ignore[assignment]
        return data_of(self)


_is_lazy = ContextVar("is_lazy", default=False)


class LazyGuard:
    """Parameters made in this block get their values at their first use, as when they are sharded.

    So no rank ever holds the whole model. The values are those that they would have had.
    """

    def __enter__(self) -> None:
        self._token = _is_lazy.set(True)

    def __exit__(self, *_: object) -> None:
        _is_lazy.reset(self._token)


def _put_off(make: Callable[[], Parameter]) -> Parameter:
    random_state = seeds.get_rng_state()
    with changed_state(mode=None, dry=True):  # this draws as many keys as the real call
        parameter = make()
    vars(parameter)["_make"], parameter.__class__ = (make, random_state), _Unmade
    delattr(parameter, DATA_FIELD)
    return parameter


@dataclass
class ParamAttr:
    """How to make a parameter. `learning_rate` is a factor on the optimizer's."""

    name: str | None = None
    initializer: Callable[[Tensor], object] | None = None
    learning_rate: float = 1.0
    regularizer: Any = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True

    def __post_init__(self) -> None:
        if self.regularizer is not None:
            checked_regularizer(self.regularizer)


def _as_attr(attr: Any) -> ParamAttr:
    if attr is None or attr is True:
        return ParamAttr()
    if isinstance(attr, str):
        return ParamAttr(attr)
    if isinstance(attr, Initializer):
        return ParamAttr(initializer=attr)
    if not isinstance(attr, ParamAttr):
        raise TypeError(f"attr must be a ParamAttr, an initializer or a name, not {show(attr)}")
    return attr


def create_parameter(
    shape: Sequence[int],
    dtype: DTypeLike = None,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Callable[[Tensor], object] | None = None,
) -> Parameter:
    """A new parameter. Without an initializer, a bias is zero and a weight Xavier-uniform."""
    attr = _as_attr(attr)
    fill = attr.initializer or _overrides[bool(is_bias)] or default_initializer
    fill = fill or (Constant() if is_bias else XavierUniform())
    maker = fill if isinstance(fill, Initializer) else Constant()
    shape, dtype = as_ints(shape), dtype or get_default_dtype()
    name = attr.name or name or unique_name("param")

    def make() -> Parameter:
        return Parameter(maker.values(shape, dtype), attr.trainable, name)

    parameter = _put_off(make) if _is_lazy.get() and not current_state().dry else make()
    if maker is not fill:
        fill(parameter)
    parameter.need_clip = attr.need_clip
    if attr.regularizer is not None:
        parameter.regularizer = attr.regularizer
    parameter.optimize_attr["learning_rate"] = attr.learning_rate
    return parameter
