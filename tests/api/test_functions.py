"""The top-level functions at their edges."""

import numpy as np
import pytest
from meshes import S0, mesh

import gradsmith as gs
import gradsmith.distributed as dist

A = np.arange(6.0).reshape(2, 3)


@pytest.fixture(params=["dense", "sharded"])
def make(request):
    if request.param == "dense":
        return gs.to_tensor
    return lambda data: dist.shard_tensor(data, mesh([0, 1]), [S0])


def test_spread_of_halves_survives_squares_that_overflow(make):
    x = make(np.array([300, -300, 0, 0, 0, 0], "float16"))
    assert (x.var().dtype, x.var().item()) == (np.float16, 36000)
    assert make(np.array([400, -400], "float16")).std(unbiased=False).item() == 400


@pytest.mark.parametrize(
    ("weights", "count", "replacement"),
    [
        ([0.0, 0.0], 1, True),
        ([0.0, 1.0, 0.0], 2, False),
        ([-1.0, 2.0], 1, False),
        ([np.nan, 1.0], 1, True),
        ([[1.0, 1.0], [0.0, 0.0]], 1, True),
    ],
)
def test_multinomial_refuses_weights_that_it_cannot_draw_from(make, weights, count, replacement):
    with pytest.raises(ValueError, match=r"multinomial.*each row"):
        gs.multinomial(make(weights), count, replacement)


def test_multinomial_draws_only_what_has_weight(make):
    assert sorted(gs.multinomial(make([0.0, 1.0, 2.0]), 2).tolist()) == [1, 2]
    local = dist.per_rank(mesh([0, 1]), lambda rank: np.eye(2)[rank])
    assert [a.item() for a in gs.multinomial(local).local_shards().values()] == [0, 1]


def test_each_position_may_have_its_own_repeats(make):
    x = make(A)
    x.stop_gradient = False
    out = x.repeat_interleave(gs.to_tensor([2, 0, 1]), -1)
    out.sum().backward()
    assert out.tolist() == A.repeat([2, 0, 1], -1).tolist()
    assert x.grad.tolist() == [[2, 0, 1]] * 2
    assert x.repeat_interleave(gs.to_tensor([2])).tolist() == A.repeat(2).tolist()
    with pytest.raises(ValueError, match="must hold 3 integers"):
        x.repeat_interleave(gs.to_tensor([1, 2]), 1)


@pytest.mark.parametrize("kind", [np.array, gs.to_tensor])
def test_sections_may_be_an_array(kind):
    assert [part.shape for part in gs.to_tensor(A).split(kind([1, 2]), 1)] == [(2, 1), (2, 2)]


def test_moveaxis_refuses_a_repeated_dim():
    with pytest.raises(ValueError, match="repeat no dim"):
        gs.to_tensor(A).moveaxis([0, 1], [0, 0])


def test_malformed_indices_are_named():
    with pytest.raises(IndexError, match="differ in length"):
        gs.to_tensor(A)[[[0], [0, 1]]]
    with pytest.raises(ValueError, match="dim 1 has a step of 0"):
        gs.to_tensor(A)[:, ::0]


def test_totals_of_narrow_integers_do_not_wrap(make):
    x = make(np.array([100, 100], "int8"))
    assert (x.cumsum().tolist(), x.cumprod().tolist()) == ([100, 200], [100, 10000])
    assert x.prod().item() == 10000
    assert x.cumsum(dtype="int8").dtype == np.int8


def test_a_float_bound_makes_clipped_integers_floats(make):
    assert make([0, 1, 5]).clip(0.5, 2.5).tolist() == [0.5, 1, 2.5]
    assert make([0, 1, 5]).clip(max=2).dtype == np.int64


def test_indices_of_uneven_local_tensors_are_fitted_rank_by_rank():
    x = dist.per_rank(mesh([0, 1]), lambda rank: A.T[rank:])
    picked = x[x[:, 0] > 1, [1]].local_shards(), x[x[:, 0] >= 0, [1]].local_shards()
    assert [[a.tolist() for a in p.values()] for p in picked] == [[[5], [5]], [[3, 4, 5], [4, 5]]]
    with pytest.raises(IndexError, match=r"shape \[2\] does not match the dims \[3\]"):
        x[np.ones(2, bool)]


def test_python_defaults_differ_from_those_of_the_ops(make):
    assert make([0.0, 1.0]).logit().tolist() == [-np.inf, np.inf]
    assert make([0.0]).logit_(0.5).tolist() == [0]
    assert gs.gather(make(A), gs.to_tensor([1]), None).tolist() == A[1:].tolist()
    assert gs.add_n(make(A)).tolist() == gs.clone(make(A)).tolist() == A.tolist()
