"""`gs.fft`, `gs.signal`, and the edges of special functions and statistics."""

import numpy as np
import pytest
import scipy.fft
from meshes import assert_close, mesh

import gradsmith as gs
import gradsmith.distributed as dist

T = gs.to_tensor
X = np.random.default_rng(0).normal(size=(3, 4, 21))


@pytest.mark.parametrize("stem", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize(
    ("end", "args"),
    [("", ()), ("", (7, 1, "ortho")), ("2", ()), ("n", ()), ("n", ((5, 6), (2, 0), "forward"))],
)
def test_transforms(stem, end, args):
    x = X if stem in ("rfft", "ihfft") else X + 1j * X[::-1]
    assert_close(getattr(gs.fft, stem + end)(T(x), *args), getattr(scipy.fft, stem + end)(x, *args))


def test_frequencies_and_shifts():
    assert gs.fft.fftfreq(4, 0.5).tolist() == [0, 0.5, -1, -0.5]
    assert gs.fft.rfftfreq(4, dtype="float64").tolist() == [0, 0.25, 0.5]
    assert_close(gs.fft.fftshift(T(X)), np.fft.fftshift(X))
    assert_close(gs.fft.ifftshift(T(X), 0), np.fft.ifftshift(X, 0))


@pytest.mark.parametrize("dtype", ["int64", "float16", "bfloat16", "float32"])
def test_narrow_inputs_give_complex64(dtype):
    x = gs.ones([4], dtype)
    x.stop_gradient = False
    out = gs.fft.fft(x)
    assert out.dtype == "complex64" and out.tolist() == [4, 0, 0, 0]
    if not x.stop_gradient:
        assert gs.grad(out.real().sum(), x)[0].tolist() == [4, 0, 0, 0]


@pytest.mark.parametrize("n_fft", [7, 8])
@pytest.mark.parametrize("pad_mode", ["reflect", "constant"])
def test_istft_undoes_stft_on_a_sharded_batch(n_fft, pad_mode):
    x, window = dist.shard_tensor(X[0], mesh([0, 1]), [dist.Shard(0)]), T(np.hamming(6))
    spectra = x.stft(n_fft, 2, 6, window, pad_mode=pad_mode)
    first = np.pad(X[0], [(0, 0), (n_fft // 2,) * 2], pad_mode)[:, :n_fft]
    weights = np.pad(np.hamming(6), ((n_fft - 6) // 2, 1))
    assert_close(spectra[..., 0], np.fft.rfft(first * weights))
    back = gs.signal.istft(spectra, n_fft, 2, 6, window, length=21)
    assert_close(back, X[0])
    assert back.placements == [dist.Shard(0)]


def test_edges_of_elementwise_functions():
    x = T([-5, 5], "int8")
    assert ((x << 1).tolist(), (x >> 1).tolist()) == ([-10, 10], [-3, 2])
    assert x.bitwise_right_shift(1, False).tolist() == [125, 2]
    assert gs.nextafter(gs.ones([], "float16"), 2).item() == 1 + 2**-10
    assert gs.nextafter(gs.ones([], "bfloat16"), 2).item() == 1 + 2**-7
    assert gs.complex(T(1.0), T(np.inf)).real() == 1
    assert gs.angle(T([-0.0, -1.0], "float64")).tolist() == [0, np.pi]
    assert_close(gs.polar(T(X**2), T(X)), X**2 * np.exp(1j * X))


def test_the_python_forms_of_statistics():
    x = T([3, 1, 1, 3, 2, 2])
    assert [int(part) for part in x.mode()] == [1, 2]
    assert (float(x[:4].nanmedian()), *map(int, x[:4].nanmedian(0, mode="min"))) == (2, 1, 2)
    assert [part.tolist() for part in x.unique_consecutive(False, True)] == [
        [3, 1, 3, 2],
        [1, 2, 1, 2],
    ]
    assert x.histogram(2, 0.5, 2.5).tolist() == [2, 2]
    assert x.histogram_bin_edges(4).tolist() == [1, 1.5, 2, 2.5, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: gs.fft.fft(x, 0), "at least 1"),
        (lambda x: gs.fft.fft(x, norm="none"), "'none' is unknown"),
        (lambda x: gs.fft.fftn(x, [2], [0, 1]), "a size for each"),
        (lambda x: gs.fft.rfft(x * 1j), "complex128 is not supported"),
        (lambda x: gs.signal.frame(x, 22, 1), "signal's length, 21"),
        (lambda x: x.stft(64), "too few to reflect"),
        (lambda x: x.stft(4, 6).istft(4, 6), "under no window"),
        (lambda x: (x / 0).histogram(), "give min and max"),
        (lambda x: x.polygamma(-1), "at least 0"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(T(X))
