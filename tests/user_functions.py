"""The functions that the tests' registries bind."""

import numpy as np

from gradsmith.runtime import Meta


def like_first(x, *rest):
    return x


def twice_like_first(x, *rest):
    return x, x


def like_each(xs, *rest):
    return xs


def with_shape(x, shape):
    return Meta(shape, x.dtype)


def with_dtype(x, dtype):
    return Meta(x.shape, dtype)


def one_for_each_row(x, y):
    if x.ndim != 2 or x.shape != y.shape:
        raise ValueError("need two matrices of one shape")
    return Meta(x.shape[:1], x.dtype)


def keeps_rows(x, shape):
    if x.shape[0] != shape[0]:
        return None
    return {"dims": f"n{'_' * (x.ndim - 1)} -> n{'_' * (len(shape) - 1)}", "linear": ["x"]}


def shifted(x, bias):
    return x * x if bias is None else x * x + bias


def exp_and_half(x):
    return np.exp(x), np.exp(x / 2)


def product(x, y):
    return x * y


def identity(x):
    return x


def reversed_rows(x):
    return x[::-1]


def refolded(x, shape):
    return x.reshape(shape)


def refolded_like(x, out_grad):
    return out_grad.reshape(x.shape)


def power(exponent, x):
    return x**exponent


def converted(x, dtype):
    return x.astype(dtype)


def row_products(x, y):
    return (x * y).sum(-1)


def row_products_grad(x, y, out_grad):
    return out_grad[:, None] * y, out_grad[:, None] * x


def cubed(x):
    return x * x * x


def cubed_grad(x, out_grad):
    return 3 * x * x * out_grad


def cubed_double_grad(x, grad_out, grad_x_grad):
    return 6 * x * grad_out * grad_x_grad, 3 * x * x * grad_x_grad


def cubed_triple_grad(x, g, h, x_seed, g_seed):
    return (
        6 * h * (g * x_seed + x * g_seed),
        6 * x * h * x_seed,
        6 * x * g * x_seed + 3 * x * x * g_seed,
    )


def cubed_by_ops(x, out_grad):
    return 3 * x * x * out_grad


def cubed_impl(x):
    return x * x * x


def each_times(xs, factor):
    return [x * factor for x in xs]


def centered(x):
    return x - x.mean(-1, keepdims=True)


def thrice_like_first(x, _):
    return x, x, x


def advanced(now, before):
    return now + before, now, before


def step_in_place(param, delta):
    param -= delta
    return param
