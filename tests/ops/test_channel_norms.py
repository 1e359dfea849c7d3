import numpy as np
import pytest
from op_calls import assert_derivatives, assert_same, by_batch, call, floats, sharded_events

import gradsmith as gs

X, SCALE, BIAS = floats(5, 4, 3, 6), floats(4), floats(4, seed=1)
MEAN, VARIANCE = floats(4, seed=2), floats(4, seed=3) + 3


def batch_norm_args(x, is_test=False, data_format="NCHW", use_global=False, trainable=False):
    return x, MEAN, VARIANCE, SCALE, BIAS, is_test, 0.9, 1e-5, data_format, use_global, trainable


@pytest.mark.parametrize("scale", [None, SCALE])
@pytest.mark.parametrize("bias", [None, BIAS])
def test_scale_and_bias_are_optional_apart(scale, bias):
    assert_derivatives("group_norm", X, scale, bias, 1e-5, 2)
    assert_derivatives("instance_norm", X, scale, bias)


@pytest.mark.parametrize("is_test", [False, True])
@pytest.mark.parametrize("use_global", [False, True])
@pytest.mark.parametrize("trainable", [False, True])
def test_batch_norm_derivatives(is_test, use_global, trainable):
    args = batch_norm_args(X.transpose(0, 2, 3, 1), is_test, "NHWC", use_global, trainable)
    assert_derivatives("batch_norm", *args)


def test_batch_norm_leaves_the_running_statistics_alone():
    x, mean, variance = map(gs.to_tensor, (X, MEAN, VARIANCE))
    gs.ops.batch_norm(x, mean, variance, None, None, *batch_norm_args(X)[5:])
    assert_same(mean.numpy(), MEAN)
    assert_same(variance.numpy(), VARIANCE)


def test_a_large_mean_does_not_swamp_the_variance():
    x = (floats(20000, 4) + 1e4).astype(np.float32)
    saved_variance = call("batch_norm", *batch_norm_args(x))[4]
    assert_same(saved_variance, 1 / x.astype(np.float64).std(0), 1e-4)


@pytest.mark.parametrize("batch", [2, 5])
def test_a_sharded_batch_has_whole_statistics_and_is_not_gathered(batch):
    args = batch_norm_args(floats(batch, 4, 6, 6))
    events = sharded_events("batch_norm", *args, place=by_batch(batch))
    assert [event.kind for event in events] == ["all_reduce"] * 4


@pytest.mark.parametrize(
    ("words", "op", "args"),
    [
        ("divisor", "group_norm", (X, None, None, 1e-5, 3)),
        ("scale must have shape", "instance_norm", (X, floats(3), None)),
        ("data_format", "batch_norm", batch_norm_args(X, data_format="CHWN")),
        ("empty batch", "batch_norm", batch_norm_args(X[:0])),
    ],
)
def test_refusals(words, op, args):
    with pytest.raises(ValueError, match=words):
        call(op, *args)
