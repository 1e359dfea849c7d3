"""Rules for ops that work element by element: any dim may be sharded."""

from __future__ import annotations

from typing import Any

from .. import dtypes
from ..infer_meta.activation import channel_dim
from ..meta import Meta
from ..sharding.rule import Rule

__all__ = [
    "affine_infer_spmd",
    "assign_infer_spmd",
    "cast_infer_spmd",
    "dropout_infer_spmd",
    "elementwise_binary_infer_spmd",
    "elementwise_unary_infer_spmd",
    "full_like_infer_spmd",
    "pow_infer_spmd",
    "prelu_infer_spmd",
    "scale_infer_spmd",
    "swiglu_infer_spmd",
    "triu_infer_spmd",
    "where_infer_spmd",
]


def elementwise_unary_infer_spmd(x: Meta, *attributes: Any) -> Rule:
    return Rule.parse("... -> ...")


def elementwise_binary_infer_spmd(x: Meta, y: Meta, *attributes: Any) -> Rule:
    return Rule.parse("..., ... -> ...")


def where_infer_spmd(condition: Meta, x: Meta, y: Meta) -> Rule:
    return Rule.parse("..., ..., ... -> ...")


def affine_infer_spmd(x: Meta, scale: Any, bias: Any, bias_after_scale: bool) -> Rule:
    """A pending sum passes unless a bias is added, or integers are truncated."""
    is_linear = not bias and (dtypes.is_inexact(x.dtype) or scale.real % 1 == 0)
    return Rule.parse("... -> ...", linear=[0] if is_linear else [])


def swiglu_infer_spmd(x: Meta, y: Meta | None) -> Rule:
    return Rule.parse("..._, -> ..._" if y is None else "..., ... -> ...")


def prelu_infer_spmd(x: Meta, alpha: Meta, data_format: str, mode: str) -> Rule:
    dims = tuple(range(x.ndim))
    sloped = () if mode == "all" else dims[1:]
    if mode == "channel":
        sloped = (channel_dim(x.ndim, data_format),)
    if alpha.shape == tuple(x.shape[dim] for dim in sloped):
        return Rule([dims, sloped], [dims])
    return Rule([dims, (None,) * alpha.ndim], [dims], whole=sloped)


def dropout_infer_spmd(x: Meta, seed_tensor: Meta | None, *attributes: Any) -> Rule:
    seed = () if seed_tensor is None else (None,) * seed_tensor.ndim
    return Rule(["...", seed], ["...", "..."])


assign_infer_spmd = cast_infer_spmd = full_like_infer_spmd = elementwise_unary_infer_spmd
pow_infer_spmd = scale_infer_spmd = triu_infer_spmd = elementwise_unary_infer_spmd
