"""What `verify` cannot see of these ops: sharing, bounds, and their Python functions."""

import itertools

import numpy as np
import pytest
from core_op_checks import M2, M22, S0, S1, P, R, array, assert_same, call, tensor

import gradsmith as gs
import gradsmith.distributed as dist

GRID = np.arange(24.0).reshape(4, 6)
VIEWS = [
    lambda x: x.as_strided([3, 2], [5, 1], 16),
    lambda x: x.T.as_strided([4], [2]),
    lambda x: x[1:].as_strided([2, 2], [1, 1]),
    lambda x: x.unfold(1, 3, 2),
    lambda x: x.view("int32"),
    lambda x: x.view([-1, 3]),
]


def test_a_strided_view_is_refused_exactly_if_it_would_leave_its_input():
    x = gs.arange(20)[5:12]  # the storage goes on at both ends
    for a, b, start in itertools.product(range(-3, 4), range(-2, 3), range(-1, 8)):
        places = start + a * np.arange(3)[:, None] + b * np.arange(2)
        if places.min() >= 0 and places.max() < 7:
            assert_same(x.as_strided([3, 2], [a, b], 8 * start), places + 5)
        else:
            with pytest.raises(ValueError, match="there are only 7"):
                x.as_strided([3, 2], [a, b], 8 * start)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_an_offset_counts_bytes_also_in_the_gradient(dtype):
    x = gs.to_tensor(np.arange(6), dtype, stop_gradient=False)
    out = x.as_strided([2, 2], [1, 1], 2 * x.element_size())
    out.sum().backward()
    assert out.tolist() == [[2, 3], [3, 4]] and x.grad.tolist() == [0, 0, 1, 2, 1, 0]


@pytest.mark.parametrize("placed", [(M2, S0), (M2, S1), (M2, P), (M22, S1, S0)])
@pytest.mark.parametrize("view", VIEWS)
def test_a_sharded_view_has_the_dense_values(view, placed):
    assert_same(view(tensor(GRID, *placed)), view(tensor(GRID)).numpy())


@pytest.mark.parametrize("placement", [R, S0, S1])
@pytest.mark.parametrize("view", VIEWS)
def test_a_write_through_a_sharded_view_is_the_dense_one_or_raises(view, placement):
    def after_write(x):
        try:
            view(x).fill_(7)
        except (RuntimeError, ValueError):
            assert_same(x, GRID)
            return None
        return x.tolist()

    sharded = after_write(dist.shard_tensor(GRID, M2, [placement]))
    assert sharded in (None, after_write(gs.to_tensor(GRID)))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_views_share_memory(dtype):
    x = gs.zeros([6], dtype)
    x.as_strided([2], [5]).fill_(1)
    x.unfold(0, size=2, step=3)[1, 0] = 2
    x.view(2, 3)[0, 1] = 3
    x.view_as(gs.ones([3, 2]))[1, 0] = 4
    x.view("uint8")[: x.element_size()] = 0
    assert x.tolist() == [0, 3, 4, 2, 0, 1]


@pytest.mark.parametrize(
    "view", [lambda x: x.as_strided([2, 2], [1, 1]), lambda x: x.unfold(0, 2, 1)]
)
def test_an_overlapping_view_follows_its_base_and_takes_no_write(view):
    x = gs.zeros([3])
    seen = view(x)
    x[1] = 5
    for write in (lambda: seen.add_(seen), lambda: seen.__setitem__(0, 1), seen.fill_diagonal_):
        with pytest.raises(ValueError, match="read-only"):
            write()
    assert seen.tolist() == [[0, 5], [5, 0]]


def test_unfold_with_dilations_still_takes_patches():
    x, sizes = gs.randn([1, 2, 3, 3]), ([2, 2], [1, 1], [0, 0, 0, 0], [1, 1])
    assert_same(x.unfold(*sizes), gs.ops.unfold(x, *sizes).numpy())


def test_the_triangles_are_counted_for_any_offset():
    for rows, columns, offset in itertools.product(range(4), range(4), (-(10**12), *range(-4, 5))):
        for name in ("tril_indices", "triu_indices"):
            want = getattr(np, name)(rows, max(offset, -9), columns)
            assert_same(getattr(gs, name)(rows, columns, offset), np.array(want))


def test_python_functions():
    assert gs.logspace(0, gs.to_tensor([2]), 3, -2).tolist() == [1, -2, 4]
    assert gs.zeros([5, 2]).fill_diagonal_(1, wrap=True).sum(1).tolist() == [1, 1, 0, 1, 1]
    assert gs.zeros([2, 3]).fill_diagonal_tensor_(gs.arange(1, 3), 1).tolist()[1] == [0, 0, 2]
    counter = gs.zeros([1], "int64")
    assert gs.increment(counter, 2.5) is counter and counter.tolist() == [2]
    assert gs.ops.increment(counter) is not counter


def test_views_cannot_be_switched_off():
    gs.base.set_flags({"FLAGS_use_stride_kernel": True})
    for flags in ({"FLAGS_use_stride_kernel": False}, {"FLAGS_check_nan_inf": 1}):
        with pytest.raises(ValueError, match="no switch"):
            gs.set_flags(flags)


def test_coalesced_tensors_are_views_of_one_buffer():
    (_, second), fused = gs.ops.coalesce_tensor([gs.ones([2, 2]), gs.ones([3])], "float32", True)
    second.fill_(2)
    assert fused.shape == [2048] and fused[1023:1028].tolist() == [0, 2, 2, 2, 0]


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("as_strided", (GRID, [2], [1], 3), "offset counts bytes"),
        ("as_strided", (GRID, [5], [2**62]), "there are only 24"),
        ("as_strided", (GRID, [2, 2], [1]), "one stride for each dim"),
        ("tensor_unfold", (GRID, 0, 5, 1), "does not fit a dim of 4"),
        ("tensor_unfold", (GRID, 0, 2, 0), "step must be at least 1"),
        ("view_dtype", (array([1, 2, 3], "int16"), "int32"), "multiple of 4 bytes"),
        ("crop", (GRID, [2, 3], [3, 0]), r"\[2, 3\] at \[3, 0\] does not fit"),
        ("fill_diagonal", (np.zeros((2, 2, 3)),), "one size"),
        ("fill_diagonal", (np.zeros((2, 2), "int8"), 300), "does not fit int8"),
        ("fill_diagonal_tensor", (GRID, np.zeros(6)), r"y must have shape \[4\]"),
        ("multiplex", ([GRID[:1]], array([[-1]], "int64")), "holds -1"),
    ],
)
def test_error(name, args, message):
    with pytest.raises((ValueError, IndexError), match=message):
        call(name, *args)
