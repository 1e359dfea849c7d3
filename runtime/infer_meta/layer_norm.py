"""Shapes of the normalisations over a tensor's last dims."""

from __future__ import annotations

from math import prod

from .. import dtypes
from ..axes import normalize_axis
from ..meta import Dims, Meta
from .elementwise import require_float

__all__ = ["layer_norm_infer_meta", "rms_norm_infer_meta"]


def _check(x: Meta, row: Dims, **parameters: Meta | None) -> None:
    require_float(x)
    if not x.ndim:
        raise ValueError("x is 0-D, and needs a dim to normalise")
    for name, parameter in parameters.items():
        if parameter is None:
            continue
        require_float(parameter)
        if parameter.shape not in (row, (prod(row),)):
            raise ValueError(
                f"{name} is {list(parameter.shape)}, but the normalised dims of x are {list(row)}; "
                f"give it the shape [{prod(row)}]"
            )


def layer_norm_infer_meta(
    x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float, begin_norm_axis: int
) -> tuple[Meta, Meta, Meta]:
    begin = normalize_axis(begin_norm_axis, x.ndim, "begin_norm_axis")
    _check(x, x.shape[begin:], scale=scale, bias=bias)
    statistic = Meta(x.shape[:begin], dtypes.promote(x.dtype, dtypes.float32))
    return x, statistic, statistic


def rms_norm_infer_meta(x: Meta, scale: Meta | None, epsilon: float) -> Meta:
    _check(x, x.shape[-1:], scale=scale)
    return x
