"""The Python functions over resizing, counting and sampling ops."""

import numpy as np
import pytest
from op_calls import MESH
from scipy import stats

import gradsmith as gs
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith import nn


def test_resizing_a_ramp():
    x = gs.arange(4.0).reshape([1, 1, 4])
    assert F.interpolate(x, scale_factor=1.5).flatten().tolist() == [0, 0, 1, 2, 2, 3]
    assert F.interpolate(x, [2], mode="linear").flatten().tolist() == [0.5, 2.5]
    assert F.upsample(x, gs.to_tensor([1]), mode="area").item() == 1.5
    ramp = nn.UpsamplingBilinear2D([1, 7])(x.unsqueeze(2))
    assert ramp.flatten().tolist() == [0, 0.5, 1, 1.5, 2, 2.5, 3]
    assert nn.Upsample(scale_factor=[2], data_format="NWC")(x).shape == [1, 2, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either size"),
        ({"size": [2, 0]}, "above 0"),
        ({"scale_factor": [1, 2, 3]}, "or 2"),
        ({"size": 2, "mode": "cubic"}, "unknown"),
        ({"size": 2, "align_corners": True}, "no meaning"),
    ],
)
def test_bad_resizing_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        F.interpolate(gs.ones([1, 1, 3, 3]), **options)


def test_pooling_gives_positions():
    x = gs.to_tensor([[[[1.0, 5, 2], [7, 7, 3]]]])
    out, mask = F.max_pool2d(x, 2, padding="same", return_mask=True)
    assert out.flatten().tolist() == [7, 3] and mask.flatten().tolist() == [3, 5]
    assert F.adaptive_max_pool2d(x, [1, None], True)[1].flatten().tolist() == [3, 4, 5]


def test_unique_gives_what_is_asked_for():
    x = dist.shard_tensor([3, 1, 3, 2], MESH, [dist.Shard(0)])
    assert x.unique().tolist() == [1, 2, 3]
    assert [t.tolist() for t in gs.unique(x, return_counts=True)] == [[1, 2, 3], [1, 1, 2]]
    assert F.sequence_mask(x).tolist() == [[1, 1, 1], [1, 0, 0], [1, 1, 1], [1, 1, 0]]


@pytest.mark.parametrize(("a", "b"), [(-1, 2), (90, 91), (-np.inf, -80), (3, np.inf)])
def test_a_truncated_gaussian_has_its_distribution_even_in_the_tails(a, b):
    draws = gs.ops.truncated_gaussian_random([2000], 1, 2, 7, a, b, "float64").numpy()
    assert stats.kstest(draws, stats.truncnorm((a - 1) / 2, (b - 1) / 2, 1, 2).cdf).pvalue > 0.001


def test_draws_in_place_keep_the_layout_and_equal_fresh_ones():
    x = dist.shard_tensor(np.zeros((4, 4)), MESH, [dist.Shard(1)])
    gs.ops.uniform_inplace_(x, 0, 1, 5, 3, 4, 9)
    want = gs.uniform([4, 4], "float64", 0, 1, 5).numpy()
    want[range(3), range(3)] = 9
    assert np.array_equal(x.numpy(), want) and x.placements == [dist.Shard(1)]
    want = gs.ops.gaussian([4, 4], 1, 2, 5, "float64").numpy()
    assert np.array_equal(gs.ops.gaussian_inplace_(x, 1, 2, 5).numpy(), want)
