"""Tensors in the hands of NumPy and of other libraries."""

import numpy as np
import pytest
from meshes import S0, leaf, mesh

import gradsmith as gs

pytestmark = pytest.mark.filterwarnings("error")
A = np.array([[3.0, 0, 2], [1, 5, 4]])
REDUCTIONS = "sum prod mean std var max min amax amin all any argmax cumsum median ptp"
OTHERS = "nonzero argwhere real imag isreal iscomplex transpose round sort exp"


@pytest.mark.parametrize("where", [(), (mesh([0, 1]), [S0])], ids=["dense", "sharded"])
def test_numpys_functions_give_what_they_give_for_an_array(where):
    x = leaf(A, *where).detach()
    for name in f"{REDUCTIONS} {OTHERS}".split():
        function = getattr(np, name)
        np.testing.assert_array_equal(function(x), function(A), name, strict=True)
    for name in REDUCTIONS.split():
        function = getattr(np, name)
        np.testing.assert_array_equal(function(a=x, axis=1), function(A, 1), name, strict=True)
    assert type(np.sum(x)) is type(np.exp(x.sum())) is np.float64


def test_numpy_cannot_write_into_a_copy_of_a_tensor():
    out = gs.zeros([3], "float64")
    for write in (lambda: np.sum(out + A, 0, out=out), lambda: np.copyto(out, 1)):
        with pytest.raises(TypeError):
            write()


@pytest.mark.parametrize(
    "call",
    [
        np.exp,
        np.sum,
        np.add.reduce,
        np.linalg.norm,
        np.linalg.svd,
        lambda w: np.multiply(A, w),
        lambda w: np.maximum(gs.to_tensor(A), w),
        lambda w: np.concatenate([A, w]),
        lambda w: np.dot(A.T, b=w),
    ],
)
def test_numpy_cuts_no_gradient_in_silence(call):
    w = leaf(A)
    with pytest.warns(UserWarning, match="wants a gradient"):
        call(w)
    call(w.detach())
    with gs.no_grad():
        call(w)


def test_what_cuts_no_gradient_is_left_in_peace():
    w, total = leaf(A), A.copy()
    total += w
    (total + A * w + np.float64(2) * w + np.transpose(w).T + np.flip(w)).sum().backward()
    assert w.grad.tolist() == (A + 5).tolist()
    assert np.isfinite(w).all() and np.allclose(w, A) and np.argmax(w) == 4
    assert np.zeros_like(w).shape == np.asarray(w).shape == np.shape(w)
    assert np.add(np.ma.masked_equal(A, 0), w.detach()).count() == 5


def test_an_index_of_one_element_loses_no_dim_in_silence():
    one = gs.to_tensor([1])
    with pytest.warns(UserWarning, match="loses a dim") as caught:
        assert "ab"[one] == "b"
        A[one]
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert A[one[0]].shape == (3,) and A[gs.to_tensor([1, 0])].shape == (2, 3)
    assert gs.zeros([one, 2]).shape == [1, 2] and gs.to_tensor(A)[one].shape == [1, 3]


def test_dlpack_shares_memory_both_ways():
    array = np.zeros(3)
    x = gs.from_dlpack(array)
    x[0] = 1
    np.from_dlpack(x)[1] = 2
    np.from_dlpack(x[::2])[1] = 3
    assert array.tolist() == x.tolist() == [1, 2, 3]
    with pytest.raises(BufferError, match="numpy"):
        np.from_dlpack(leaf(A, mesh([0, 1]), [S0]))


def test_dlpack_exports_no_negative_stride():
    backwards = gs.to_tensor(A)[:, ::-1]
    array = np.from_dlpack(backwards)
    assert array.tolist() == A[:, ::-1].tolist() and min(array.strides) > 0
    with pytest.raises(BufferError, match="backwards"):
        np.from_dlpack(backwards, copy=False)
