"""What `verify` cannot try: Hermitian inputs, equal values, and the functions of `gs.linalg`."""

import numpy as np
import pytest
import scipy.linalg
from meshes import assert_close, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import linalg

T = gs.to_tensor


def drawn(*shape, dtype="float64", seed=0):
    parts = np.random.default_rng([seed, *shape]).normal(size=(2, *shape))
    return parts[0] + 1j * parts[1] if dtype == "complex128" else parts[0]


def gradient(function, x, create_graph=False):
    """Of a weighted sum of the outputs, and that sum."""
    outputs = function(x)
    terms = [out * T(drawn(*out.shape, dtype=out.dtype, seed=1)) for out in outputs]
    loss = sum(term.real().sum() for term in terms)
    return gs.grad(loss, x, create_graph=create_graph)[0], loss


def assert_slope(function, array):
    step = 1e-6 * drawn(*array.shape, dtype=array.dtype, seed=2)
    (slopes, _), (_, right), (_, left) = (
        gradient(function, T(array + shift, stop_gradient=False)) for shift in (0, step, -step)
    )
    assert np.vdot(slopes.numpy(), 2 * step).real == pytest.approx(float(right - left), 1e-5)


def hermitian(x):
    return x + x.adjoint()


FUNCTIONS = {
    "eigh": lambda x: [part.abs() for part in linalg.eigh(hermitian(x[..., :3]), "U")],
    "eigvalsh": lambda x: [linalg.eigvalsh(hermitian(x[..., :3]))],
    "eig": lambda x: linalg.eig(x[..., :3]),
    "svd": lambda x: [part.abs() for part in linalg.svd(x)],
    "polar factor": lambda x: [gs.matmul(*linalg.svd(x.mT)[::2])],
    "full svd": lambda x: [linalg.svd(x, True)[2].abs(), linalg.svd(x.mT, True)[0].abs()],
    "complete qr": lambda x: linalg.qr(x, "complete"),
    "pinv": lambda x: [linalg.pinv(x), linalg.pinv(hermitian(x[..., :3]), 0.3, True)],
    "lu_solve": lambda x: [linalg.lu_solve(x, *linalg.lu(x[..., :3] * x[..., 1:]), "T")],
    "matrix_exp": lambda x: [linalg.matrix_exp(x[..., :3])],
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_two_derivatives_agree_with_differences_and_on_shards(name, dtype):
    function, array = FUNCTIONS[name], drawn(2, 3, 4, dtype=dtype)
    assert_slope(function, array)
    assert_slope(lambda x: [gradient(function, x, True)[0]], array)
    sharded = dist.shard_tensor(array, mesh([0, 1]), [dist.Shard(0)], stop_gradient=False)
    dense = T(array, stop_gradient=False)
    assert_close(gradient(function, sharded)[0], gradient(function, dense)[0])


@pytest.mark.parametrize(
    ("function", "want"),
    [
        (lambda x: linalg.svd(x)[1], np.eye(3)),
        (lambda x: linalg.eigh(x)[0], np.eye(3)),
        (lambda x: linalg.eigvals(x).real(), np.eye(3)),
        (linalg.pinv, -np.ones((3, 3))),
    ],
)
def test_equal_values_leave_a_gradient_finite(function, want):
    x = T(np.eye(3), stop_gradient=False)
    assert_close(gs.grad(function(x).sum(), x)[0], want)


def test_eigenvectors_in_single_precision():
    x = drawn(2, 4, 4).astype("float32")
    values, vectors = (part.numpy() for part in linalg.eig(T(x)))
    np.testing.assert_allclose(x @ vectors, vectors * values[:, None], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, 1e-5)


def test_eigh_reads_one_triangle_and_gives_a_hermitian_gradient():
    x = T(np.array([[2, np.nan], [1, 2]]), stop_gradient=False)
    values, _ = linalg.eigh(x)
    assert_close(values, [1, 3])
    assert_close(gs.grad(values[1], x)[0], np.full((2, 2), 0.5))


@pytest.mark.parametrize("p", ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf])
def test_matrix_norms_and_condition_numbers(p):
    x = drawn(3, 2, 4)
    assert_close(linalg.norm(T(x), p, [2, 0], True), np.linalg.norm(x, p, (2, 0), True))
    assert_close(linalg.cond(T(x[..., :2]), p), np.linalg.cond(x[..., :2], p))


@pytest.mark.parametrize("p", [0, 1, 2.5, -1, np.inf])
def test_a_vector_norm_over_several_axes(p):
    x = drawn(3, 2, 4)
    assert_close(linalg.vector_norm(T(x), p, [2, 0]), np.linalg.vector_norm(x, axis=(2, 0), ord=p))


def test_solvers():
    a, b = drawn(3, 3, dtype="complex128"), drawn(3, 2, dtype="complex128")
    for trans, system in {"N": a, "T": a.T, "C": a.T.conj()}.items():
        assert_close(linalg.lu_solve(T(b), *T(a).lu(), trans), np.linalg.solve(system, b))
    positive = a @ a.T.conj()
    assert_close(T(positive).cholesky().cholesky_inverse(), np.linalg.inv(positive))
    for got, want in zip(
        linalg.lstsq(T(b), T(a), driver="gelsd"), np.linalg.lstsq(b, a), strict=True
    ):
        assert_close(got, want)
    assert [part.size for part in linalg.lstsq(T(b), T(a))] == [6, 0, 1, 0]
    (packed, tau), _ = scipy.linalg.qr(b, mode="raw")
    assert_close(linalg.householder_product(T(packed), T(tau)), np.linalg.qr(b)[0])


def test_the_tolerances_of_a_rank():
    x = T(np.diag([10, 1, 1e-20]))
    options = [{}, {"tol": 0}, {"tol": 2.0}, {"atol": 1e-30}, {"rtol": 0.5}]
    assert [int(linalg.matrix_rank(x, **each)) for each in options] == [2, 3, 1, 3, 1]
    assert linalg.matrix_rank(x, T([0.5, 5, 50])).tolist() == [2, 1, 0]


def test_covariances():
    x, counts, trust = drawn(5, 3), np.array([1, 0, 3, 2, 1]), drawn(5) ** 2
    want = np.cov(x, rowvar=False, fweights=counts, aweights=trust)
    assert_close(T(x).cov(False, True, T(counts), T(trust)), want)
    assert_close(linalg.corrcoef(T(x)), np.corrcoef(x))


def test_a_matrix_of_low_rank_is_found_exactly():
    x = drawn(9, 2) @ drawn(2, 7)
    u, s, v = linalg.pca_lowrank(T(x), 2)
    assert_close(u * s @ v.T, x - x.mean(0))


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0)])
def test_empty_matrices_and_batches(shape):
    x = gs.zeros(shape)
    for function in (linalg.svd, linalg.qr, linalg.eig, linalg.eigh, linalg.lu):
        assert [part.size for part in function(x)[:2]] == [0, 0]
    assert linalg.matrix_rank(x).tolist() == [0] * shape[0]
    assert linalg.pinv(x).shape == linalg.matrix_exp(x).shape == shape


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: linalg.svd(x / 0), "inf or NaN"),
        (lambda x: linalg.eigh(x), "square"),
        (lambda x: linalg.qr(x, "full"), "'full' is unknown"),
        (lambda x: linalg.qr(x, "complete")[1].sum().backward(), "use 'reduced'"),
        (lambda x: linalg.lu_unpack(x, T([0, 1])), "count rows from 1"),
        (lambda x: linalg.matrix_rank(x, 1.0, atol=1.0), "either tol"),
        (lambda x: linalg.lstsq(x, x[:, 0]), "must hold columns"),
        (lambda x: linalg.cov(x, fweights=T([1.5, 1])), "whole numbers"),
        (lambda x: linalg.svd_lowrank(x, 3), "at least q=3"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, IndexError), match=message):
        call(T(drawn(3, 2), stop_gradient=False))
