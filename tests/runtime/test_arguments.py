"""Tensors from Python data, and the errors for wrong arguments."""

import numpy as np
import pytest

import gradsmith as gs
from gradsmith import ops

X = gs.to_tensor(np.ones((2, 3), "float32"))


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, "float32"),
        ([[1, 2.5]], "float32"),
        ([1], "int64"),
        (True, "bool"),
        (1j, "complex64"),
        ([], "float32"),
        (np.ones(2), "float64"),
        (np.ones(2, ">i2"), "int16"),
    ],
)
def test_the_dtype_of_new_tensors(data, dtype):
    assert gs.to_tensor(data).dtype == dtype


def test_data_is_copied_in_and_out():
    array = np.ones(2)
    x = gs.to_tensor(array)
    array[0] = x.numpy()[1] = 5
    assert x.tolist() == [1, 1]


def test_a_shape_mixes_with_lists():
    assert X.shape == [2, 3] and X.shape == (2, 3) and not X.shape != [2, 3]  # noqa: SIM202
    assert X.shape[:1] + [4] == [2, 4] and [4] + X.shape == (4, 2, 3)  # noqa: RUF005


def test_numbers_and_arrays_are_operands_on_either_side():
    assert (2.5 * X).dtype == (np.float64(2) * X).dtype == "float32"
    assert (np.ones(3) - X).dtype == "float64"
    assert (gs.to_tensor([3]) / 2).tolist() == [1.5]
    assert X != None and X not in ["text"]  # noqa: E711


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: X @ X, ValueError, r"matmul\(x=float32\[2, 3\], y=float32\[2, 3\]"),
        (lambda: X + X.reshape([3, 2]), ValueError, r"add\(x=float32\[2, 3\], y=float32\[3, 2\]"),
        (lambda: X + "a", TypeError, "add: y must be a Tensor, not 'a'"),
        (lambda: ops.exp(None), TypeError, "exp: x must be a Tensor, not None"),
        (lambda: ops.concat(X), TypeError, "concat: x must be a list of Tensors"),
        (lambda: ops.concat([X, 1]), TypeError, "concat: x must be a list of Tensors"),
        (lambda: ops.sum(X, [0.5]), TypeError, "sum: axis must be an integer or a list"),
        (lambda: ops.sum(X, [2]), (ValueError, IndexError), r"sum\(x=float32\[2, 3\], axis=\[2\]"),
        (lambda: ops.softmax(X, 1.0), TypeError, "softmax: axis must be an integer, not 1.0"),
        (lambda: ops.matmul(X, X, "no"), TypeError, "transpose_x must be True or False"),
        (lambda: ops.cast(X, "float99"), TypeError, "cast: dtype must be a dtype.*'float99'"),
        (lambda: ops.zeros([1], None, "gpu"), ValueError, "zeros: place must be 'cpu'"),
        (lambda: X & X, TypeError, r"bitwise_and\(x=float32"),
        (lambda: ops.embedding(gs.to_tensor([2]), X), IndexError, r"embedding\(x=int64\[1\]"),
        (lambda: gs.to_tensor([1], "int8") + 300, ValueError, "add: 300 does not fit int8"),
        (lambda: gs.to_tensor(["a"]), TypeError, "cannot make a tensor of this list"),
        (lambda: setattr(gs.to_tensor([1]), "grad", gs.ones([1])), TypeError, "cannot have a grad"),
        (lambda: gs.to_tensor([300], "uint8"), ValueError, "cannot make a tensor of uint8"),
        (lambda: gs.to_tensor(np.nan, "int64"), ValueError, "cannot make a tensor of int64"),
        (lambda: gs.to_tensor(1.0, None, "cpu"), TypeError, "stop_gradient must be True or False"),
        (X.item, ValueError, "only a tensor of one element"),
        (X.backward, RuntimeError, "without history"),
    ],
)
def test_errors_name_the_op_and_the_values(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_an_attribute_never_drops_a_gradient_in_silence():
    with pytest.raises(TypeError, match="wants no gradient"):
        ops.scale(X, gs.to_tensor(2.0, stop_gradient=False))


@pytest.mark.filterwarnings("error")
def test_kernels_raise_no_floating_point_warnings_and_leave_numpy_alone():
    before, x = np.geterr(), gs.to_tensor([0.0], stop_gradient=False)
    x.log().backward()
    assert x.grad.item() == np.inf and np.geterr() == before
