"""Paddle's optimizer steps that keep two moments of the gradient: Adam and its kin."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Meta, Rule, computes_in_float32

from ._naive import mapped
from ._steps import by_member, by_output, require_like, require_scalars, shared, splitting, stepped

_ADAM_ROW = "S, S, R, S, S, R, R, S, R -> S, S, S, R, R, S"


def _moments(grad: Array, m: Array, v: Array, beta1: float, beta2: float) -> tuple[Array, Array]:
    return beta1 * m + (1 - beta1) * grad, beta2 * v + (1 - beta2) * (grad * grad)


def adam_infer_meta(param: Meta, grad: Meta, rate: Meta, m: Meta, v: Meta, *rest: Any) -> Any:
    pow1, pow2, master, skip = rest[:4]
    require_like(param, grad=grad, moment1=m, moment2=v, master_param=master)
    require_scalars(learning_rate=rate, beta1_pow=pow1, beta2_pow=pow2, skip_update=skip)
    return param, m, v, pow1, pow2, master


def adam_infer_spmd_dynamic(param: Meta, *rest: Any) -> Rule:
    return splitting(_ADAM_ROW, param)


adamw_infer_meta, adamw_infer_spmd_dynamic = adam_infer_meta, adam_infer_spmd_dynamic


@computes_in_float32
def adamw(param: Array, grad: Array, rate: Array, m: Array, v: Array, *rest: Any) -> Any:
    pow1, pow2, master, skip, beta1, beta2, epsilon, ratio, coeff, decays, *_, precise, fixed = rest
    if skip is not None and skip.item():
        return param, m, v, pow1, pow2, master
    m, v = _moments(grad, m, v, beta1, beta2)
    size, root = rate.item() * ratio, np.sqrt(1 - pow2.reshape(()))
    step = m / (np.sqrt(v) + epsilon * root) * (size * root / (1 - pow1.reshape(())))
    kept = 1 - size * coeff if decays else 1
    param, master = stepped(param, master, precise, lambda value: value * kept - step)
    return param, m, v, *((pow1, pow2) if fixed else (pow1 * beta1, pow2 * beta2)), master


def adamw_reference(param: Array, grad: Array, rate: Array, m: Array, v: Array, *rest: Any) -> Any:
    pow1, pow2, master, skip, b1, b2, epsilon, ratio, coeff, decays, *_, precise, fixed = rest
    if skip:
        return param, m, v, pow1, pow2, master
    p, m, v = master if precise else param, grad + b1 * (m - grad), grad**2 + b2 * (v - grad**2)
    direction = m / (1 - pow1.item()) / ((v / (1 - pow2.item())) ** 0.5 + epsilon)
    new = p - rate.item() * ratio * (direction + coeff * p * decays)
    pows = pow1 * b1 ** (not fixed), pow2 * b2 ** (not fixed)
    return new, m, v, *pows, new if precise else master


@computes_in_float32
def adam(*arguments: Any) -> Any:
    return adamw(*arguments[:12], 1.0, 0.0, False, *arguments[12:])


def adam_reference(*arguments: Any) -> Any:
    return adamw_reference(*arguments[:12], 1, 0, False, *arguments[-2:])


def _adam_calls(param: Sequence[Any], grad: Any, rates: Any, *rest: Any) -> list[tuple[Any, ...]]:
    """The tensors of each member's step, without `skip_update`."""
    names = ("moment1", "moment2", "beta1_pow", "beta2_pow", "master_param")
    state = dict(zip(names, rest, strict=False))
    rates = shared(rates, len(param))
    return by_member(len(param), param=param, grad=grad, learning_rate=rates, **state)


def merged_adam_infer_meta(*arguments: Any) -> Any:
    return by_output([adam_infer_meta(*call, None) for call in _adam_calls(*arguments)])


def merged_adam_rule(param: list[Meta], *rest: Any) -> Rule:
    each = "param grad moment1 moment2 beta1_pow beta2_pow master_param"
    return splitting("S, S, R, S, S, R, R, S -> S, S, S, R, R, S", param, each)


@computes_in_float32
def merged_adam(*arguments: Any) -> Any:
    return by_output([adam(*call, None, *arguments[8:]) for call in _adam_calls(*arguments)])


def _each_reference(lists: Sequence[Any], *shared: Any) -> Any:
    members = ([given and given[i % len(given)] for given in lists] for i in range(len(lists[0])))
    found = [adamw_reference(*member, *shared) for member in members]
    return *([f[i] for f in found] for i in range(5)), lists[7] and [f[5] for f in found]


def merged_adam_reference(*arguments: Any) -> Any:
    return _each_reference(arguments[:8], None, *arguments[8:11], 1, 0, False, *arguments[11:])


def fused_adam_infer_meta(params: list[Meta], grads: list[Meta], rate: Meta, *rest: Any) -> Any:
    calls = _adam_calls(params, grads, [rate], *rest)
    return by_output([adam_infer_meta(*call, rest[5]) for call in calls])


def fused_adam_rule(params: list[Meta], *rest: Any) -> Rule:
    each = "params grads moments1 moments2 beta1_pows beta2_pows master_params"
    return splitting(_ADAM_ROW, params, each)


@computes_in_float32
def fused_adam(params: list[Array], grads: list[Array], rate: Array, *rest: Any) -> Any:
    skip, beta1, beta2, epsilon, _chunk_size, *flags = rest[5:]
    calls = _adam_calls(params, grads, [rate], *rest)
    return by_output([adamw(*call, skip, beta1, beta2, epsilon, 1.0, *flags) for call in calls])


def fused_adam_reference(params: Any, grads: Any, rate: Array, *rest: Any) -> Any:
    return _each_reference([params, grads, [rate], *rest[:5]], *rest[5:9], 1, *rest[10:])


def lamb_reference(param: Array, grad: Array, rate: Array, m: Array, v: Array, *rest: Any) -> Any:
    pow1, pow2, master, skip, decay, b1, b2, epsilon, always_adapt, precise = rest
    if skip:
        return param, m, v, pow1, pow2, master
    p, m, v = master if precise else param, grad + b1 * (m - grad), grad**2 + b2 * (v - grad**2)
    step = m / (1 - pow1.item()) / ((v / (1 - pow2.item())) ** 0.5 + epsilon) + decay * p
    norms = np.linalg.norm(p), np.linalg.norm(step)
    trust = norms[0] / norms[1] if (decay > 0 or always_adapt) and all(norms) else 1
    new = p - rate.item() * trust * step
    return new, m, v, pow1 * b1, pow2 * b2, new if precise else master


def adamax_infer_meta(param: Meta, grad: Meta, rate: Meta, m: Meta, peak: Meta, *rest: Any) -> Any:
    pow1, master = rest[:2]
    require_like(param, grad=grad, moment=m, inf_norm=peak, master_param=master)
    require_scalars(learning_rate=rate, beta1_pow=pow1)
    return param, m, peak, master


def adamax_rule(param: Meta, *rest: Any) -> Rule:
    return splitting("S, S, R, S, S, R, S -> S, S, S, S", param)


@computes_in_float32
def adamax(param: Array, grad: Array, rate: Array, m: Array, peak: Array, *rest: Any) -> Any:
    pow1, master, beta1, beta2, epsilon, precise = rest
    m, peak = beta1 * m + (1 - beta1) * grad, np.maximum(np.abs(grad), beta2 * peak + epsilon)
    step = m / peak * rate.item() / (1 - pow1.item())
    param, master = stepped(param, master, precise, lambda value: value - step)
    return param, m, peak, master


def adamax_reference(param: Array, grad: Array, rate: Array, m: Array, *rest: Any) -> Any:
    peak, pow1, master, b1, b2, epsilon, precise = rest
    m, peak = grad + b1 * (m - grad), mapped(max, grad, -grad, epsilon + peak * b2)
    new = (master if precise else param) - rate.item() / (1 - pow1.item()) * m / peak
    return new, m, peak, new if precise else master


def nadam_infer_meta(param: Meta, grad: Meta, rate: Meta, *rest: Any) -> Any:
    """Paddle keeps the three counters for each element. One number each serves as well."""
    *counters, m, v, master = rest[:6]
    require_like(param, grad=grad, moment1=m, moment2=v, master_param=master)
    require_scalars(learning_rate=rate)
    if {c.shape for c in counters} not in ({param.shape}, {()}, {(1,)}):
        shapes = [list(counter.shape) for counter in counters]
        raise ValueError(f"the counters {shapes} must all be single numbers, or all like param")
    return param, *counters, m, v, master


def nadam_rule(param: Meta, grad: Meta, rate: Meta, counter: Meta, *rest: Any) -> Rule:
    counters = ("S, " if counter.shape == param.shape else "R, ") * 3
    return splitting(f"S, S, R, {counters}S, S, S -> S, {counters}S, S, S", param)


radam_infer_meta = nadam_infer_meta


def _factor(counter: Array, like: Array) -> Array:
    """Counters may be more precise than the parameter, which they must not widen."""
    return np.asarray(counter if counter.shape == like.shape else counter.reshape(()), like.dtype)


@computes_in_float32
def nadam(param: Array, grad: Array, rate: Array, *rest: Any) -> Any:
    power, pow2, product, m, v, master, beta1, beta2, epsilon, decay, precise = rest
    power, pow2 = power * 0.96, pow2 * beta2
    mu, next_mu = (beta1 * (1 - 0.5 * p**decay) for p in (power, power * 0.96))
    product = product * mu
    m, v = _moments(grad, m, v, beta1, beta2)
    ahead = m * _factor(next_mu / (1 - product * next_mu), m)
    ahead += grad * _factor((1 - mu) / (1 - product), m)
    step = rate.item() * ahead / (np.sqrt(v / _factor(1 - pow2, m)) + epsilon)
    param, master = stepped(param, master, precise, lambda value: value - step)
    return param, power, pow2, product, m, v, master


def nadam_reference(param: Array, grad: Array, rate: Array, *rest: Any) -> Any:
    power, pow2, product, m, v, master, b1, b2, epsilon, decay, precise = rest
    t = np.log(power) / np.log(0.96) + 1
    mu, after = b1 - b1 / 2 * 0.96 ** (t * decay), b1 - b1 / 2 * 0.96 ** ((t + 1) * decay)
    m, v = grad + b1 * (m - grad), grad**2 + b2 * (v - grad**2)
    m_hat = after * m / (1 - product * mu * after) + (1 - mu) * grad / (1 - product * mu)
    step = rate.item() * m_hat / ((v / (1 - pow2 * b2)) ** 0.5 + epsilon)
    new = (master if precise else param) - step
    return new, 0.96**t, pow2 * b2, product * mu, m, v, new if precise else master


@computes_in_float32
def radam(param: Array, grad: Array, rate: Array, *rest: Any) -> Any:
    pow1, pow2, rho, m, v, master, beta1, beta2, epsilon, precise = rest
    pow1, pow2 = pow1 * beta1, pow2 * beta2
    rho = (rho * (beta2 - pow2) + pow2) / (1 - pow2)  # t * beta2**t / (1 - beta2**t), without t
    m, v = _moments(grad, m, v, beta1, beta2)
    limit = 2 / (1 - beta2) - 1
    length = limit - 2 * rho
    gain = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
    adaptive = _factor(np.sqrt(gain * (1 - pow2)), m) / (np.sqrt(v) + epsilon)
    step = m * _factor(rate.item() / (1 - pow1), m) * np.where(_factor(length > 5, m), adaptive, 1)
    param, master = stepped(param, master, precise, lambda value: value - step)
    return param, pow1, pow2, rho, m, v, master


def radam_reference(param: Array, grad: Array, rate: Array, *rest: Any) -> Any:
    pow1, pow2, rho, m, v, master, b1, b2, epsilon, precise = rest
    t = rho * (1 - pow2) / pow2 + 1
    rho, top = t * pow2 * b2 / (1 - pow2 * b2), (1 + b2) / (1 - b2)
    m, v = grad + b1 * (m - grad), grad**2 + b2 * (v - grad**2)

    def rectified(n: float, square: float, bias: float) -> float:
        variance = (n - 4) / (top - 4) * (n - 2) / (top - 2) * top / n
        return (variance * bias) ** 0.5 / (square**0.5 + epsilon) if n > 5 else 1

    gain = mapped(rectified, np.asarray(top - 2 * rho), v, np.asarray(1 - pow2 * b2))
    new = (master if precise else param) - rate.item() * gain * m / (1 - pow1 * b1)
    return new, pow1 * b1, pow2 * b2, rho, m, v, new if precise else master
