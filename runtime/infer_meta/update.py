"""What optimizer steps require of a parameter, its gradient and its state."""

from __future__ import annotations

from .. import dtypes
from ..meta import Meta
from ._checks import require_shape
from .elementwise import require_integer

__all__ = ["adam_update_infer_meta", "momentum_update_infer_meta", "sgd_update_infer_meta"]


def _require_floats(param: Meta, rate: Meta, **alike: Meta | None) -> None:
    for name, meta in {"param": param, "rate": rate, **alike}.items():
        if meta is not None and dtypes.category(meta.dtype) != dtypes.FLOAT:
            raise TypeError(f"{name} must be a real float, not {meta.dtype}; cast it first")
        require_shape(meta, name, () if name == "rate" else param.shape)


def sgd_update_infer_meta(param: Meta, grad: Meta, rate: Meta) -> Meta:
    _require_floats(param, rate, grad=grad)
    return param


def momentum_update_infer_meta(
    param: Meta, grad: Meta, rate: Meta, velocity: Meta
) -> tuple[Meta, Meta]:
    _require_floats(param, rate, grad=grad, velocity=velocity)
    return param, velocity


def adam_update_infer_meta(
    param: Meta,
    grad: Meta,
    rate: Meta,
    steps: Meta,
    moment1: Meta,
    moment2: Meta,
    moment2_max: Meta | None,
) -> tuple[Meta, Meta, Meta, Meta | None]:
    moments = {"moment1": moment1, "moment2": moment2, "moment2_max": moment2_max}
    _require_floats(param, rate, grad=grad, **moments)
    require_integer(steps, "steps")
    require_shape(steps, "steps", ())
    return param, moment1, moment2, moment2_max
