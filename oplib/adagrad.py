"""Paddle's optimizer steps that divide by the root of summed squares: Adagrad and its kin."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradsmith.runtime import Array, Meta, Rule, computes_in_float32

from ._naive import mapped
from ._steps import require_like, require_scalars, splitting, stepped


def adagrad_infer_meta(param: Meta, grad: Meta, moment: Meta, rate: Meta, *rest: Any) -> Any:
    require_like(param, grad=grad, moment=moment, master_param=rest[0])
    require_scalars(learning_rate=rate)
    return param, moment, rest[0]


def adagrad_rule(param: Meta, *rest: Any) -> Rule:
    return splitting("S, S, S, R, S -> S, S, S", param)


@computes_in_float32
def adagrad(param: Array, grad: Array, moment: Array, rate: Array, *rest: Any) -> Any:
    master, epsilon, precise = rest
    moment = moment + grad * grad
    step = rate.item() * grad / (np.sqrt(moment) + epsilon)
    param, master = stepped(param, master, precise, lambda value: value - step)
    return param, moment, master


def adagrad_reference(param: Array, grad: Array, moment: Array, rate: Array, *rest: Any) -> Any:
    master, epsilon, precise = rest
    new = (master if precise else param) - grad / (np.hypot(moment**0.5, grad) + epsilon) * rate
    return new, moment + grad**2, new if precise else master


def decayed_adagrad_infer_meta(param: Meta, grad: Meta, moment: Meta, rate: Meta, *_: Any) -> Any:
    return adagrad_infer_meta(param, grad, moment, rate, None)[:2]


def decayed_adagrad_rule(param: Meta, *rest: Any) -> Rule:
    return splitting("S, S, S, R -> S, S", param)


def decayed_adagrad(
    param: Array, grad: Array, moment: Array, rate: Array, decay: float, epsilon: float
) -> Any:
    moment = decay * moment + (1 - decay) * grad * grad
    return param - rate.item() * grad / (np.sqrt(moment) + epsilon), moment


def decayed_adagrad_reference(param: Array, grad: Array, moment: Array, *rest: Any) -> Any:
    rate, decay, epsilon = rest
    moment = grad**2 + decay * (moment - grad**2)
    return param - grad / (moment**0.5 + epsilon) * rate.item(), moment


def rmsprop_infer_meta(param: Meta, square: Meta, grad: Meta, moment: Meta, *rest: Any) -> Any:
    rate, mean, master, _epsilon, _decay, _momentum, centered, _precise = rest
    require_like(param, mean_square=square, grad=grad, moment=moment)
    require_like(param, mean_grad=mean, master_param=master)
    require_scalars(learning_rate=rate)
    if centered and mean is None:
        raise ValueError("a centered step needs mean_grad; give zeros at first")
    return param, moment, square, mean, master


def rmsprop_rule(param: Meta, *rest: Any) -> Rule:
    return splitting("S, S, S, S, R, S, S -> S, S, S, S, S", param)


@computes_in_float32
def rmsprop(param: Array, square: Array, grad: Array, moment: Array, *rest: Any) -> Any:
    rate, mean, master, epsilon, decay, momentum, centered, precise = rest
    spread = square = decay * square + (1 - decay) * grad * grad
    if centered:
        mean = decay * mean + (1 - decay) * grad
        spread = square - mean * mean
    moment = momentum * moment + rate.item() * grad / np.sqrt(spread + epsilon)
    param, master = stepped(param, master, precise, lambda value: value - moment)
    return param, moment, square, mean, master


def rmsprop_reference(param: Array, square: Array, grad: Array, moment: Array, *rest: Any) -> Any:
    rate, mean, master, epsilon, decay, momentum, centered, precise = rest
    square = grad**2 + decay * (square - grad**2)
    mean = grad + decay * (mean - grad) if centered else mean
    moment = moment * momentum + rate * grad * (square + epsilon - (centered and mean**2)) ** -0.5
    new = (master if precise else param) - moment
    return new, moment, square, mean, new if precise else master


def adadelta_infer_meta(param: Meta, grad: Meta, grads: Meta, updates: Meta, *rest: Any) -> Any:
    rate, master = rest[:2]
    require_like(param, avg_squared_grad=grads, avg_squared_update=updates)
    require_like(param, grad=grad, master_param=master)
    require_scalars(learning_rate=rate)
    return param, grads, updates, master


def adadelta_rule(param: Meta, *rest: Any) -> Rule:
    return splitting("S, S, S, S, R, S -> S, S, S, S", param)


@computes_in_float32
def adadelta(param: Array, grad: Array, grads: Array, updates: Array, *rest: Any) -> Any:
    rate, master, rho, epsilon, precise = rest
    grads = rho * grads + (1 - rho) * grad * grad
    update = np.sqrt(updates + epsilon) / np.sqrt(grads + epsilon) * grad
    param, master = stepped(param, master, precise, lambda value: value - rate.item() * update)
    return param, grads, rho * updates + (1 - rho) * update * update, master


def adadelta_reference(param: Array, grad: Array, grads: Array, updates: Array, *rest: Any) -> Any:
    rate, master, rho, epsilon, precise = rest
    grads = grad**2 + rho * (grads - grad**2)
    delta = grad * ((updates + epsilon) / (grads + epsilon)) ** 0.5
    new = (master if precise else param) - delta * rate
    return new, grads, delta**2 + rho * (updates - delta**2), new if precise else master


def ftrl_infer_meta(param: Meta, squares: Meta, linear: Meta, grad: Meta, *rest: Any) -> Any:
    require_like(param, squared_accumulator=squares, linear_accumulator=linear, grad=grad)
    require_scalars(learning_rate=rest[0])
    return param, squares, linear


def ftrl_rule(param: Meta, *rest: Any) -> Rule:
    return splitting("S, S, S, S, R -> S, S, S", param)


def ftrl(param: Array, squares: Array, linear: Array, grad: Array, *rest: Any) -> Any:
    rate, l1, l2, power = rest
    total = squares + grad * grad
    linear = linear + grad - (total**-power - squares**-power) / rate.item() * param
    shrunk = (l1 * np.sign(linear) - linear) / (total**-power / rate.item() + 2 * l2)
    return np.where(np.abs(linear) <= l1, 0, shrunk), total, linear


def ftrl_reference(param: Array, n: Array, z: Array, grad: Array, *rest: Any) -> Any:
    rate, l1, l2, power = rest
    before, after = 1 / (rate * n**power), 1 / (rate * (n + grad**2) ** power)
    z = z + grad + (before - after) * param
    excess = mapped(lambda value: value - min(max(value, -l1), l1), z)
    return -excess / (after + 2 * l2), n + grad**2, z
