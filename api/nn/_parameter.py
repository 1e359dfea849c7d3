"""Parameters, and how they are made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from gradsmith._functions.settings import get_default_dtype
from gradsmith._methods import deep_copy
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.access import share_storage
from gradsmith.runtime.core.arguments import DTypeLike, as_ints, show

from .initializer import Constant, Initializer, XavierUniform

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

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        made = cast(Parameter, deep_copy(self, memo))
        made.name = unique_name(f"{self.name}_deepcopy")
        return made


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
            raise ValueError("ParamAttr has no regularizers; give the optimizer a weight_decay")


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
    fill = attr.initializer or default_initializer or (Constant() if is_bias else XavierUniform())
    maker = fill if isinstance(fill, Initializer) else Constant()
    values = maker.values(as_ints(shape), dtype or get_default_dtype())
    parameter = Parameter(values, attr.trainable, attr.name or name)
    if maker is not fill:
        fill(parameter)
    parameter.need_clip = attr.need_clip
    parameter.optimize_attr["learning_rate"] = attr.learning_rate
    return parameter
