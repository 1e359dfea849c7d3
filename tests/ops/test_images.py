import numpy as np
import pytest
from op_calls import (
    INF,
    NAN,
    assert_derivatives,
    assert_same,
    by_batch,
    call,
    floats,
    gradients,
    ints,
    reals,
    sharded_events,
)

import gradsmith.distributed as dist
from gradsmith.oplib import conv

IMAGES = floats(2, 4, 6, 5)
ROW = reals([[[[1, 5, 2, 4, 3]]]])


@pytest.mark.parametrize(
    ("kernel", "strides", "paddings", "algorithm", "dilations", "groups"),
    [
        ((3, 2), [1, 1], [1, 2], "EXPLICIT", [1, 1], 1),
        ((2, 2), [3, 2], [0, 1, 2, 0], "EXPLICIT", [2, 1], 2),
        ((3, 4), [2, 1], [9, 9], "SAME", [1, 1], 4),
        ((6, 4), [1, 1], [9, 9], "VALID", [1, 1], 1),
    ],
)
@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
def test_conv2d_derivatives(kernel, strides, paddings, algorithm, dilations, groups, data_format):
    x = IMAGES if data_format == "NCHW" else IMAGES.transpose(0, 2, 3, 1)
    attributes = strides, paddings, algorithm, dilations, groups, data_format
    assert_derivatives("conv2d", x, floats(4, 4 // groups, *kernel), *attributes)


def test_a_batch_in_chunks_gives_the_same(monkeypatch):
    args = "conv2d", IMAGES, floats(3, 4, 2, 2)
    whole = [call(*args), *gradients(*args)]
    monkeypatch.setattr(conv, "_PATCH_BUDGET", 1)
    for got, want in zip([call(*args), *gradients(*args)], whole, strict=True):
        assert_same(got, want)


@pytest.mark.parametrize(
    ("strides", "paddings", "extra", "size", "dilations", "want"),
    [
        ([1, 2], [0], [], [], [1], [1, 10, 2, 20]),
        ([1, 2], [0, 0, 1, 0], [0, 1], [], [1], [10, 2, 20, 0]),
        ([1, 2], [0, 1], [], [1, 3], [1], [10, 2, 20]),
        ([1, 1], [0], [0, 1], [], [1, 2], [1, 2, 10, 20, 0]),
    ],
)
def test_conv2d_transpose(strides, paddings, extra, size, dilations, want):
    x, filter = reals([[[[1, 2]]]]), reals([[[[1, 10]]]])
    args = x, filter, strides, paddings, extra, size, "EXPLICIT", 1, dilations
    assert_same(call("conv2d_transpose", *args), [[[want]]])
    assert_derivatives("conv2d_transpose", *args)


def pooling(x, kind, size, stride=1, pad=0, ceil=False, exclusive=True, mode="EXPLICIT"):
    """The arguments that pool along the width."""
    flags = mode == "global", mode == "adaptive", mode if mode.isupper() else "EXPLICIT"
    return x, [1, size], [1, stride], [0, pad], ceil, exclusive, "NCHW", kind, *flags


@pytest.mark.parametrize(
    ("args", "want"),
    [
        (pooling(-ROW, "max", 2, 2, pad=1), [-1, -2, -3]),
        (pooling(ROW, "max", 2, 2, ceil=True), [5, 4, 3]),
        (pooling(ROW, "max", 2, 2, pad=1, ceil=True), [1, 5, 4]),
        (pooling(ROW, "max", 1, 3), [1, 4]),
        (pooling(ROW, "max", 3, mode="adaptive"), [5, 5, 4]),
        (pooling(ROW, "avg", 2, 2, pad=1), [1, 3.5, 3.5]),
        (pooling(ROW, "avg", 2, 2, pad=1, exclusive=False), [0.5, 3.5, 3.5]),
        (pooling(ROW, "avg", 2, 2, ceil=True, exclusive=False), [3, 3, 3]),
        (pooling(ROW, "avg", 1, 3), [1, 4]),
        (pooling(ROW, "avg", 3, 2, mode="SAME"), [3, 11 / 3, 3.5]),
        (pooling(ROW, "avg", 3, 2, pad=1, mode="VALID"), [8 / 3, 3]),
        (pooling(ROW, "avg", 3, mode="adaptive"), [3, 11 / 3, 3.5]),
        (pooling(ROW, "avg", 2, mode="global"), [3]),
    ],
)
def test_pool2d(args, want):
    assert_same(call("pool2d", *args), [[[want]]])
    assert_derivatives("pool2d", *args)


@pytest.mark.parametrize(
    ("window", "want"),
    [
        ([[0, 1], [1, 1]], [[0, 1], [0, 0]]),
        ([[9, 1], [NAN, 1]], [[0, 0], [1, 0]]),
        ([[-INF, -INF], [-INF, -INF]], [[1, 0], [0, 0]]),
    ],
)
def test_the_first_maximum_takes_the_gradient(window, want):
    args = pooling(reals([[window]]), "max", 1, mode="global")
    assert_same(gradients("pool2d", *args)[0], [[want]])


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad3d_derivatives(mode):
    assert_derivatives("pad3d", floats(1, 2, 3, 4, 2), [3, 1, 0, 2, 1, 0], mode, 0.0, "NDHWC")


@pytest.mark.parametrize(
    ("op", "args", "want"),
    [
        ("conv2d", (IMAGES[:0], floats(3, 4, 2, 2)), np.zeros((0, 3, 5, 4))),
        ("unfold", (ROW, [1, 2], [1, 3], [0, 1, 0, 0], [1, 2]), [[[0, 2], [5, 3]]]),
        ("fold", (np.ones((1, 2, 2)), [1, 3], [1, 2], [1], [0], [1]), [[[[1, 2, 1]]]]),
        ("pad", (ints([1, 2, 3]), [-1, 2], 7), [2, 3, 7, 7]),
        ("pad", (reals([]), [1, 1], 7), [7, 7]),
        ("pad", (reals(3), [], 7), 3),
        ("roll", (reals(3), [1], [0]), 3),
        ("roll", (ints([1, 2, 3]), [1, 1], [0, -1]), [2, 3, 1]),
        ("repeat_interleave", (reals(3), 2, 0), [3, 3]),
        ("repeat_interleave", (reals([3]), 0, 0), []),
    ],
)
def test_values(op, args, want):
    assert_same(call(op, *args), want)


@pytest.mark.parametrize(
    ("words", "op", "args"),
    [
        ("4 channels", "conv2d", (IMAGES, floats(3, 3, 1, 1))),
        ("does not fit", "conv2d", (IMAGES, floats(3, 4, 7, 1))),
        ("strides", "conv2d", (IMAGES, floats(3, 4, 1, 1), [0, 1])),
        ("strides", "conv2d", (IMAGES, floats(3, 4, 1, 1), [1, 1, 1])),
        ("from 0 up", "conv2d", (IMAGES, floats(3, 4, 1, 1), [1], [-1])),
        ("filter must have 4 dims", "conv2d", (IMAGES, floats(3, 4, 1))),
        ("padding_algorithm", "conv2d", (IMAGES, floats(3, 4, 1, 1), [1], [0], "FULL")),
        ("out of reach", "conv2d_transpose", (IMAGES, floats(4, 1, 1, 1), [1], [0], [], [9, 9])),
        ("pooling_type", "pool2d", pooling(ROW, "min", 2)),
        ("less than the kernel", "pool2d", pooling(ROW, "max", 2, pad=2)),
        ("reflect", "pad3d", (ROW[None], [5, 0, 0, 0, 0, 0], "reflect")),
        ("two sizes", "pad", (ROW, [1, 1], 0)),
        ("multiple", "pixel_shuffle", (IMAGES, 3)),
        ("one shift", "roll", (ROW, [1], [0, 1])),
    ],
)
def test_refusals(words, op, args):
    with pytest.raises(ValueError, match=words):
        call(op, *args)


def test_a_data_parallel_convolution_sends_only_the_gradient_of_the_filter():
    events = sharded_events("conv2d", floats(5, 2, 4, 4), floats(3, 2, 2, 2), place=by_batch(5))
    assert [event.kind for event in events] == ["all_reduce"]


@pytest.mark.parametrize(("groups", "splits"), [(6, True), (3, True), (2, False)])
def test_channels_split_only_between_groups(groups, splits):
    args = floats(2, 6, 3, 3), floats(12, 6 // groups, 2, 2), [1], [0], "VALID", [1], groups
    events = sharded_events("conv2d", *args, place=lambda a: dist.Shard(int(len(a) == 2)))
    assert (events == []) == splits
