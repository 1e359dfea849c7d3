"""Paddle's fused blocks are formulas over plain ops. These are their helpers and references."""

from __future__ import annotations

from math import erf, pi, sqrt
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Block, Meta, dtypes, random

from . import helper
from ._checks import require_choice, require_float
from ._naive import mapped, table
from .layer_norm import layer_norm_reference
from .softmax import softmax_reference


@helper
def one_of(value: str, name: str, choices: list[str]) -> str:
    require_choice(value, name, *choices)
    return value


@helper
def computed_dtype(dtype: Any, name: str) -> Any:
    """The dtype of a block whose input may be quantised."""
    if dtypes.category(dtype) == dtypes.FLOAT:
        return dtype
    known = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
    return known[one_of(name, "for integers, compute_dtype", list(known))]


def quantize_infer_meta(x: Meta, max_bound: float, min_bound: float) -> Meta:
    require_float(x)
    if not -128 <= min_bound <= max_bound <= 127:
        raise ValueError(f"the bounds [{min_bound}, {max_bound}] must lie within those of int8")
    return Meta(x.shape, np.dtype(np.int8))


def quantize(x: Array, scale: float, round_type: int, max_bound: float, min_bound: float) -> Array:
    steps = x * (max_bound * scale)
    nearest = np.rint(steps)
    if round_type:
        nearest = np.where(abs(steps - nearest) == 0.5, steps + np.copysign(0.5, steps), nearest)
    return np.asarray(np.clip(nearest, min_bound, max_bound)).astype(np.int8)


def quantize_reference(x: Array, scale: float, round_type: int, most: float, least: float) -> Array:
    def step(value: float) -> float:
        value = min(max(value * most * scale, least), most)
        return int(value + (0.5 if value > 0 else -0.5)) if round_type else round(value)

    return mapped(step, x)


def _quantized(x: Array, scale: float, *rest: Any) -> Array:
    return quantize_reference(x, scale, *rest) if scale > 0 else x


def _total(*terms: Any) -> Any:
    return sum(term for term in terms if term is not None)


def fused_softmax_mask_reference(x: Array, mask: Array) -> Array:
    return softmax_reference(x + mask, -1)


def fused_softmax_mask_upper_triangle_reference(x: Array) -> Array:
    weights = np.exp(x - x.max(initial=0)) * np.tri(*x.shape[-2:])
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def fused_rms_norm_reference(x: Array, bias: Any, residual: Any, *rest: Any) -> Any:
    weight, shift, epsilon, begin, *quantization = rest
    summed = x if residual is None else _total(x, residual, bias)
    rows = summed.reshape(*x.shape[:begin], -1)
    out = _total(rows / ((rows**2).mean(-1, keepdims=True) + epsilon) ** 0.5 * weight, shift)
    return _quantized(out.reshape(x.shape), *quantization), None if residual is None else summed


def fused_bias_residual_layernorm_reference(x: Array, bias: Any, residual: Any, *rest: Any) -> Any:
    weight, shift, epsilon, alpha, begin, *quantization = rest
    summed = x if residual is None else _total(x, residual * alpha, bias)
    out, mean, variance = layer_norm_reference(summed, weight, shift, epsilon, begin)
    out = _quantized(summed if weight is None and shift is None else out, *quantization)
    return (
        out,
        None if residual is None else summed,
        mean.ravel(),
        (variance + epsilon).ravel() ** -0.5,
    )


def _dropped(x: Array, p: float, is_test: bool, mode: str, seed: int) -> Any:
    keeps = random.unit(random.mix(seed, 0), Block(x.shape, (0,) * x.ndim, x.shape)) >= p
    if mode == "upscale_in_train":
        return x if is_test else np.where(keeps, x / (1 - p), 0)
    return x * (1 - p if is_test else keeps)


def fused_dropout_add_reference(x: Array, y: Array, given: Any, *rest: Any) -> Any:
    p, is_test, mode, seed, is_fixed = rest
    if given is None and not (is_fixed or is_test):
        return NotImplemented
    seed = seed if given is None else given.item()
    return _dropped(x, p, is_test, mode, seed) + y, np.array([seed, 0])


def fused_bias_dropout_residual_layer_norm_reference(x: Array, residual: Array, *rest: Any) -> Any:
    bias, scale, shift, p, is_test, is_fixed, seed, mode, epsilon = rest
    if not (is_fixed or is_test):
        return NotImplemented
    summed = residual + _dropped(_total(x, bias), p, is_test, mode, seed)
    return layer_norm_reference(summed, scale, shift, epsilon, -1)[0]


def fused_linear_param_grad_add_reference(x: Array, dout: Array, *rest: Any) -> Any:
    dweight, dbias, _, has_bias = rest
    rows, grads = x.reshape(-1, x.shape[-1]), dout.reshape(-1, dout.shape[-1])
    return _total(dweight, *map(np.outer, rows, grads)), _total(dbias, *grads) if has_bias else None


def fused_gemm_epilogue_reference(x: Array, y: Array, bias: Array, *rest: Any) -> Any:
    trans_x, trans_y, activation = rest
    out = (x.mT if trans_x else x) @ (y.T if trans_y else y) + bias
    if activation == "gelu":
        return out / 2 * (1 + np.tanh(sqrt(2 / pi) * (out + 0.044715 * out**3))), out
    return (np.maximum(out, 0), out) if activation == "relu" else (out, None)


def fused_bias_act_reference(x: Array, bias: Any, scales: Any, *rest: Any) -> Array:
    shift, smooth, method, _, *quantization = rest
    given = _total(x if scales is None else x * scales, bias)
    gate, other = np.split(given, 2, -1) if method.endswith("glu") else (given, 1)
    if method.startswith("ge"):
        opening = (1 + mapped(erf, gate / sqrt(2))) / 2
    else:
        opening = gate > 0 if method == "relu" else 1 / (1 + np.exp(-gate))
    out = _total(gate * opening * other, shift) * (1 if smooth is None else smooth)
    return _quantized(out, *quantization)


def c_embedding_reference(weight: Array, x: Array, start: int, vocab_size: int) -> Array:
    rows = dict(enumerate(weight, start))
    shape = (*x.shape, weight.shape[1])
    return table(shape, lambda i: rows[x[i[:-1]]][i[-1]] if x[i[:-1]] in rows else 0)
