"""Functions that are made of ops: values against NumPy, and sharded against dense."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from meshes import S0, S1, mesh
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.distance import cdist, pdist

import gradsmith as gs
import gradsmith.distributed as dist

A = np.random.default_rng(0).normal(size=(5, 4))
HOLES = np.where(A > 0.9, np.nan, 0)
T = gs.to_tensor
INDEX = np.array([[0, 4, 4], [1, 0, 4]])


def changed(a, key, value):
    a = a.copy()
    a[key] = value
    return a


def added(a):
    out = a.copy()
    np.add.at(out, (INDEX, np.arange(3)), a[:2, :3])
    return out


def same(call):
    """For a call that NumPy spells alike."""
    return lambda x: call(gs, x), lambda a: call(np, a)


CASES = {
    "hstack": same(lambda m, x: [m.hstack([x, x]), m.hstack([x[0], x[1, 1]])]),
    "vstack": same(lambda m, x: m.vstack([x, x[0]])),
    "dstack": same(lambda m, x: [m.dstack([x, x]), m.dstack([x[0], x[1]])]),
    "column_stack": same(lambda m, x: m.column_stack([x, x[:, 0]])),
    "splits": same(lambda m, x: [*m.hsplit(x, 2), *m.vsplit(x, [1, -1]), *m.dsplit(x[None], 4)]),
    "atleast": same(lambda m, x: [*m.atleast_3d(x, x[0], x[0, 0]), m.atleast_2d(x[0])]),
    "rot90": same(lambda m, x: [m.rot90(x, k, (1, 0)) for k in range(-1, 4)]),
    "diff": same(lambda m, x: m.diff(x, 2, 0, x[:1] * 2)),
    "angles": same(lambda m, x: [m.deg2rad(x), m.rad2deg(x)]),
    "inner": same(lambda m, x: [m.inner(x, x), m.inner(x, x[0, 0])]),
    "tensordot": same(lambda m, x: [m.tensordot(x, x, a) for a in (0, 2, [[0], [0]])]),
    "vander": same(lambda m, x: [m.vander(x[0]), m.vander(x[:, 0], 3, True)]),
    "diagflat": same(lambda m, x: m.diagflat(x[:2], 1)),
    "trapezoid": same(lambda m, x: [m.trapezoid(x, x[:, 0], axis=0), m.trapezoid(x, dx=2)]),
    "nansum": same(lambda m, x: [m.nansum(x + HOLES, 0), m.nanmean(x + HOLES, 1)]),
    "nan_to_num": same(lambda m, x: m.nan_to_num(x + HOLES, nan=2)),
    "median": same(lambda m, x: [m.median(x), m.median(x, 0), m.median(x + HOLES, 1)]),
    "quantile": same(lambda m, x: [m.quantile(x, [0.2, 1], 0), m.quantile(x + HOLES, 0.3, 1)]),
    "nanquantile": same(lambda m, x: m.nanquantile(x + HOLES, 0.3, 0)),
    "tensor_split": (lambda x: gs.tensor_split(x, 3), lambda a: np.array_split(a, 3)),
    "narrow": (lambda x: x.narrow(0, -3, 2), lambda a: a[2:4]),
    "unflatten": (lambda x: x.unflatten(-1, [-1, 2]), lambda a: a.reshape(5, 2, 2)),
    "permute": (lambda x: x.permute(1, 0).ravel(), lambda a: a.T.ravel()),
    "repeat": (lambda x: x.repeat(2, 1), lambda a: np.tile(a, (2, 1))),
    "msort": (gs.msort, lambda a: np.sort(a, 0)),
    "sub": (lambda x: x.sub(x[0], alpha=3), lambda a: a - 3 * a[0]),
    "block_diag": (lambda x: gs.block_diag([x, x[0]]), lambda a: scipy.linalg.block_diag(a, a[0])),
    "cumulative": (gs.cumulative_trapezoid, cumulative_trapezoid),
    "cdist": (lambda x: gs.cdist(x, x * 2, 3), lambda a: cdist(a, a * 2, "minkowski", p=3)),
    "cdist by product": (lambda x: gs.cdist(x.tile([6, 1]), -x)[:5], lambda a: cdist(a, -a)),
    "pdist": (gs.pdist, pdist),
    "take": (
        lambda x: [x.take(T([[-23, 21]]), mode) for mode in ("wrap", "clip")],
        lambda a: [a.take([[-23, 21]], mode=mode) for mode in ("wrap", "clip")],
    ),
    "take_along_axis": (
        lambda x: x.take_along_axis(T(INDEX), 0, False),
        lambda a: np.take_along_axis(a[:, :3], INDEX, 0),
    ),
    "scatter_add": (lambda x: x.scatter_add(0, T(INDEX), x), added),
    "scatter_nd": (
        lambda x: gs.scatter_nd(T([[1]] * 5), x, [2, 4]),
        lambda a: np.stack([a[0] * 0, a.sum(0)]),
    ),
    "index_fill": (
        lambda x: (x * 1).index_fill_(T([0, -1, 0]), 0, 7),
        lambda a: changed(a, [0, -1], 7),
    ),
    "masked_scatter": (
        lambda x: (x * 1).masked_scatter_(x[0] > 0, x * 2),
        lambda a: changed(a, np.broadcast_to(a[0] > 0, a.shape), 2 * a.ravel()[:15]),
    ),
    "select_scatter": (
        lambda x: x.select_scatter(x[:, 0], 1, -1),
        lambda a: changed(a, np.s_[:, -1], a[:, 0]),
    ),
    "slice_scatter": (
        lambda x: x.slice_scatter(x[:2], [0], [1], [5], [2]),
        lambda a: changed(a, np.s_[1::2], a[:2]),
    ),
    "diagonal_scatter": (
        lambda x: x.diagonal_scatter(x[0]),
        lambda a: changed(a, np.diag_indices(4), a[0]),
    ),
    "combinations": (
        lambda x: gs.combinations(x[:, 0], 3),
        lambda a: np.array([*itertools.combinations(a[:, 0], 3)]),
    ),
    "cartesian_prod": (
        lambda x: gs.cartesian_prod([x[0], x[:, 0]]),
        lambda a: np.array([*itertools.product(a[0], a[:, 0])]),
    ),
}


def listed(result):
    return result if isinstance(result, list) else [result]


def weighed(outs):
    parts = (gs.nan_to_num(out) * np.cos(np.arange(out.size)).reshape(out.shape) for out in outs)
    return sum(part.sum() for part in parts)


@pytest.mark.parametrize("placement", [None, S0, S1])
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, placement):
    ours, theirs = CASES[name]
    x = T(A) if placement is None else dist.shard_tensor(A, mesh([0, 1, 2]), [placement])
    x.stop_gradient = False
    outs = listed(ours(x))
    for out, right in zip(outs, listed(theirs(A)), strict=True):
        np.testing.assert_allclose(out.numpy(), right, atol=1e-12, strict=True)
    weighed(outs).backward()
    step = np.random.default_rng(1).normal(size=A.shape) * 1e-6
    up, down = (weighed(map(T, listed(theirs(A + s)))).item() for s in (step, -step))
    assert (x.grad.numpy() * step).sum() == pytest.approx((up - down) / 2, rel=1e-5)


@pytest.mark.parametrize("is_sharded", [False, True])
def test_questions_about_special_values(is_sharded):
    a = np.array([-np.inf, -2, -0.0, 0, np.nan, 3, np.inf], "float32")
    x = dist.shard_tensor(a, mesh([0, 1]), [S0]) if is_sharded else T(a)
    for name in ("signbit", "isposinf", "isneginf", "isreal", "nan_to_num", "argwhere"):
        np.testing.assert_array_equal(getattr(x, name)().numpy(), getattr(np, name)(a), strict=True)
    assert gs.isin(x, x[3:6]).tolist() == np.isin(a, a[3:6]).tolist()
    assert x.bucketize(T([-2.0, 1.0])).tolist() == [0, 0, 1, 1, 2, 2, 2]


def test_the_lower_median_has_an_index_and_keeps_integers():
    values, indices = gs.median(T([[4, 1, 3, 2]]), 1, mode="min")
    assert (values.tolist(), values.dtype, indices.tolist()) == ([2], "int64", [3])
    assert gs.median(T([1.0, np.nan, 0.0]), 0, mode="min")[1].item() == 1


@pytest.mark.parametrize(
    ("draw", "middle"),
    [
        (gs.rand_like, 0.5),
        (gs.randn_like, 0),
        (lambda x: gs.randint_like(x, 3, 6), 4),
        (lambda x: x.bernoulli_(0.6), 1),
        (lambda x: x.cauchy_(5, 0.5), 5),
        (lambda x: x.geometric_(0.25), 3),
        (lambda x: x.log_normal_(0, 0.5), 1),
    ],
)
def test_draws_keep_the_layout_and_do_not_depend_on_it(draw, middle):
    zeros = np.zeros(2000, "float32")
    tensors = T(zeros), dist.shard_tensor(zeros, mesh([0, 1]), [S0])
    dense, sharded = ((gs.seed(0), draw(x))[1] for x in tensors)
    assert (sharded.tolist(), sharded.placements, sharded.dtype) == (
        dense.tolist(),
        [S0],
        "float32",
    )
    assert np.median(dense.numpy()) == pytest.approx(middle, abs=0.07)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: x.narrow(0, 4, 2), "do not lie within"),
        (lambda x: x.tensor_split(0), "must be positive"),
        (lambda x: x.quantile(1.5), "from 0 to 1"),
        (lambda x: x.trapezoid(x, 1.0), "not both"),
        (lambda x: x.take(T([20])), "20"),
        (lambda x: x.masked_scatter(x == x, x[0]), "out of"),
        (lambda x: x.take_along_axis(T(INDEX).tile([1, 2]), 0, False), "must fit"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises((ValueError, IndexError), match=words):
        call(T(A))


def test_shorthands():
    x = gs.tensor([[1.0, 2.0]], gs.double, requires_grad=True)
    assert (x.long().dtype, x.float().dtype, x.int().type_as(x).dtype) == (
        "int64",
        "float32",
        "float64",
    )
    assert (x.new_ones(2, 1).tolist(), x.new_zeros([1]).dtype) == ([[1], [1]], x.dtype)
    assert x.is_floating_point() and not (x.is_integer() or x.is_complex())
    assert gs.tensor.triu is gs.triu and gs.broadcast_shape([2, 1], [3]) == [2, 3]
    assert not x.stop_gradient and x.detach_().stop_gradient and x.t_().shape == [2, 1]
    array = np.zeros(2)
    gs.from_dlpack(gs.to_dlpack(gs.from_numpy(array)))[0] = 1
    assert array[0] == 1
