"""Paddle's optimizer steps that follow the gradient itself, a sum of gradients, or its sign."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Meta, Rule, computes_in_float32

from . import helper
from ._checks import require_choice
from ._naive import mapped
from ._steps import by_member, by_output, require_like, require_scalars, shared, splitting, stepped


def sgd_infer_meta(param: Meta, rate: Meta, grad: Meta, master: Meta | None, *_: Any) -> Any:
    require_like(param, grad=grad, master_param=master)
    require_scalars(learning_rate=rate)
    return param, master


def sgd_infer_spmd(param: Meta, *rest: Any) -> Rule:
    return splitting("S, R, S, S -> S, S", param)


@computes_in_float32
def sgd(param: Array, rate: Array, grad: Array, master: Array | None, precise: bool) -> Any:
    return stepped(param, master, precise, lambda value: value - rate.item() * grad)


def sgd_reference(param: Array, rate: Array, grad: Array, master: Any, precise: bool) -> Any:
    new = mapped(lambda p, g: p - g * rate.item(), master if precise else param, grad)
    return new, new if precise else master


def momentum_infer_meta(
    param: Meta, grad: Meta, velocity: Meta, rate: Meta, master: Meta | None, *attributes: Any
) -> Any:
    _mu, _nesterov, method, *_ = attributes
    require_choice(method or "", "regularization_method", "", "l2_decay")
    require_like(param, grad=grad, velocity=velocity, master_param=master)
    require_scalars(learning_rate=rate)
    return param, velocity, master


def momentum_rule(param: Meta, *rest: Any) -> Rule:
    return splitting("S, S, S, R, S -> S, S, S", param)


@computes_in_float32
def momentum(
    param: Array, grad: Array, velocity: Array, rate: Array, master: Array | None, *attributes: Any
) -> Any:
    mu, nesterov, method, coeff, precise, rescale = attributes
    grad = grad * rescale
    if method == "l2_decay":
        grad = grad + coeff * (master if precise and master is not None else param)
    velocity = velocity * mu + grad
    step = rate.item() * (grad + velocity * mu if nesterov else velocity)
    param, master = stepped(param, master, precise, lambda value: value - step)
    return param, velocity, master


def momentum_reference(param: Array, grad: Array, v: Array, rate: Array, *rest: Any) -> Any:
    master, mu, nesterov, method, coeff, precise, rescale = rest
    p = master if precise else param
    g = rescale * grad + (coeff * p if method else 0)
    new = p - rate.item() * ((1 + mu) * g + mu * mu * v if nesterov else g + mu * v)
    return new, g + mu * v, new if precise else master


def _momentum_calls(
    param: Sequence[Any], grad: Any, velocity: Any, rates: Any, master: Any, *attributes: Any
) -> list[tuple[Any, ...]]:
    mu, nesterov, methods, coeffs, precise, rescale = attributes
    tensors = {"param": param, "grad": grad, "velocity": velocity}
    members = by_member(
        len(param),
        **tensors,
        learning_rate=shared(rates, len(param)),
        master_param=master,
        regularization_method=methods,
        regularization_coeff=coeffs,
    )
    return [(*m, mu, nesterov, how, coeff or 0.0, precise, rescale) for *m, how, coeff in members]


def merged_momentum_infer_meta(*arguments: Any) -> Any:
    return by_output([momentum_infer_meta(*call) for call in _momentum_calls(*arguments)])


def merged_momentum_rule(param: list[Meta], grad: Any, velocity: Any, *rest: Any) -> Rule:
    return splitting("S, S, S, R, S -> S, S, S", param, "param grad velocity master_param")


@computes_in_float32
def merged_momentum(*arguments: Any) -> Any:
    return by_output([momentum(*call) for call in _momentum_calls(*arguments)])


def merged_momentum_reference(params: Any, grads: Any, vs: Any, rates: Any, *rest: Any) -> Any:
    masters, mu, nesterov, methods, coeffs, *flags = rest
    found = []
    for i, tensors in enumerate(zip(params, grads, vs, strict=True)):
        decay = (methods[i], coeffs[i]) if methods else ("", 0)
        own = rates[i % len(rates)], masters and masters[i], mu, nesterov, *decay, *flags
        found.append(momentum_reference(*tensors, *own))
    return [f[0] for f in found], [f[1] for f in found], masters and [f[2] for f in found]


def asgd_infer_meta(
    param: Meta, grad: Meta, rate: Meta, d: Meta, y: Meta, n: Meta, master: Meta | None, *_: Any
) -> Any:
    require_like(param, grad=grad, d=d, y=y, master_param=master)
    require_scalars(learning_rate=rate, n=n)
    return param, d, y, master


def asgd_rule(param: Meta, *rest: Any) -> Rule:
    return splitting("S, S, R, S, S, R, S -> S, S, S, S", param)


@computes_in_float32
def asgd(param: Array, grad: Array, rate: Array, d: Array, y: Array, n: Array, *rest: Any) -> Any:
    master, precise = rest
    d = d - y + grad
    step = d * rate.item() / n.item()
    param, master = stepped(param, master, precise, lambda value: value - step)
    return param, d, grad, master


def asgd_reference(param: Array, grad: Array, rate: Array, d: Array, *rest: Any) -> Any:
    y, n, master, precise = rest
    new = (master if precise else param) - rate.item() / n.item() * (grad + d - y)
    return new, grad + d - y, grad, new if precise else master


def rprop_infer_meta(param: Meta, grad: Meta, prev: Meta, rate: Meta, *rest: Any) -> Any:
    master, bounds, etas, _precise = rest
    require_like(param, grad=grad, prev=prev, learning_rate=rate, master_param=master)
    for name, pair in {"learning_rate_range": bounds, "etas": etas}.items():
        if pair.size != 2:
            raise ValueError(f"{name} must hold two numbers, but its shape is {list(pair.shape)}")
    return param, prev, rate, master


def rprop_rule(param: Meta, *rest: Any) -> Rule:
    return splitting("S, S, S, S, S, R, R -> S, S, S, S", param)


@computes_in_float32
def rprop(param: Array, grad: Array, prev: Array, rate: Array, *rest: Any) -> Any:
    master, bounds, etas, precise = rest
    agreement, (shrink, grow) = np.sign(grad) * np.sign(prev), etas.reshape(2).tolist()
    rate = np.where(agreement < 0, rate * shrink, np.where(agreement > 0, rate * grow, rate))
    rate, grad = rate.clip(*bounds.reshape(2).tolist()), np.where(agreement < 0, 0, grad)
    param, master = stepped(param, master, precise, lambda value: value - np.sign(grad) * rate)
    return param, grad, rate, master


def rprop_reference(param: Array, grad: Array, prev: Array, rate: Array, *rest: Any) -> Any:
    master, bounds, etas, precise = rest

    def adapted(size: float, product: float) -> float:
        size *= etas.item(int(product > 0)) if product else 1
        return min(max(size, bounds.item(0)), bounds.item(1))

    rate, kept = mapped(adapted, rate, grad * prev), grad * (grad * prev >= 0)
    new = (master if precise else param) - rate * (kept > 0) + rate * (kept < 0)
    return new, kept, rate, new if precise else master


@helper
def above_zero(name: str, value: float) -> float:
    if not value > 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return value


def clip_by_norm_reference(x: Array, max_norm: float) -> Array:
    norm = sum(value**2 for value in x.flat) ** 0.5
    return x if norm <= max_norm else x * max_norm / norm
