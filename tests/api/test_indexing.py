"""Indexing reads, writes and differentiates as NumPy's does, dense and sharded."""

import numpy as np
import pytest
from meshes import S0, S1, P, R, assert_close, leaf, mesh, spread

import gradsmith as gs
import gradsmith.distributed as dist


def draw_index(rng, shape):
    entries, dim = [], 0
    while rng.random() < 0.8:
        kind = rng.integers(9)
        if kind == 0:
            entries.append(None if rng.random() < 0.8 else bool(rng.integers(2)))
        elif kind == 1 and not any(entry is ... for entry in entries):
            entries.append(...)
            dim += rng.integers(2)
        elif dim < len(shape):
            size, width = shape[dim], 1
            if kind in (2, 3):
                bounds = [None, None, *range(-size - 1, size + 2)]
                steps = [None, None, 1, 2, -1, -2]
                entries.append(slice(*(o[rng.integers(len(o))] for o in (bounds, bounds, steps))))
            elif kind == 4:
                entries.append(slice(None))
            elif kind == 5:
                entries.append(int(rng.integers(-size - 1, size + 1)))
            elif kind == 6:
                width = rng.integers(1, 3)
                entries.append(rng.random(shape[dim : dim + width]) < 0.5)
            else:
                sizes = [(), (2,), (2,), (3, 1), (1, 2)][rng.integers(5)]
                entries.append(np.asarray(rng.integers(-size, max(size, 1), sizes)))
            dim += width
    return tuple(entries)


def cases(seed, count):
    """(values, a function that makes them a tensor, an index for NumPy, the same for us)."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        array = rng.normal(size=rng.integers(1, 5, rng.integers(5)))
        options = [R, P, *map(dist.Shard, range(array.ndim))]
        placements = [options[i] for i in rng.integers(len(options), size=2)]

        def make(array=array, placements=placements):
            x = spread(array, mesh([[0, 1], [2, 3]]), placements) if seed % 2 else leaf(array)
            x.stop_gradient = False
            return x

        index = draw_index(rng, array.shape)
        as_tensors = rng.random() < 0.5
        ours = [gs.to_tensor(e) if as_tensors and isinstance(e, np.ndarray) else e for e in index]
        yield rng, array, make, index, tuple(ours)


@pytest.mark.parametrize("seed", [0, 1])
def test_reads(seed):
    for rng, array, make, index, ours in cases(seed, 300):
        x = make()
        try:
            expected = array[index]
        except IndexError:
            with pytest.raises(IndexError):
                x[ours]
            continue
        out = x[ours]
        assert_close(out, expected)
        weights, grad = rng.normal(size=expected.shape), np.zeros(array.shape)
        np.add.at(grad.reshape(-1), np.arange(array.size).reshape(array.shape)[index], weights)
        out.backward(gs.to_tensor(weights))
        assert_close(x.grad, grad)


@pytest.mark.parametrize("seed", [2, 3])
def test_writes(seed):
    for rng, array, make, index, ours in cases(seed, 200):
        try:
            shape = array[index].shape
        except IndexError:
            continue
        shape = [n if rng.random() < 0.7 else 1 for n in shape[rng.integers(len(shape) + 1) :]]
        values = rng.normal(size=shape)
        # Writing each value's number shows where it lands.
        origin = np.arange(array.size).reshape(array.shape)
        origin[index] = array.size + np.arange(values.size).reshape(shape)
        expected = np.concatenate([array.ravel(), values.ravel()])[origin]
        plain = make().detach()
        plain[ours] = values
        assert_close(plain, expected)

        x, value = make(), leaf(values)
        out = x * 1
        out[ours] = value
        assert_close(out, expected)
        weights = rng.normal(size=array.shape)
        out.backward(gs.to_tensor(weights))
        grads = np.bincount(origin.ravel(), weights.ravel(), array.size + values.size)
        assert_close(x.grad, grads[: array.size].reshape(array.shape))
        assert_close(value.grad, grads[array.size :].reshape(shape))


@pytest.mark.parametrize("placements", [None, [S0], [S1], [R]])
@pytest.mark.parametrize("index", [1, np.s_[1:, ::2], [0, 2], np.s_[:, [True, False, True]]])
def test_augmented_assignment(placements, index):
    array = np.arange(12.0).reshape(4, 3)
    x = leaf(array, placements and mesh([0, 1]), placements).detach()
    x[index] += 2
    array[index] += 2
    assert_close(x, array)
    assert x.placements == placements


def test_a_sharded_mask_reads_and_writes():
    x = dist.shard_tensor(np.arange(5.0), mesh([0, 1]), [S0])
    assert x[x > 1].tolist() == [2, 3, 4]
    x[x > 2] = -1
    assert x.tolist() == [0, 1, 2, -1, -1]


def test_basic_reads_are_views_and_others_are_copies():
    x = gs.zeros([3, 4])
    x[1, None, ::2].add_(1)
    x[[0]].add_(5)
    x[2][1] = 7
    assert x.tolist() == [[0, 0, 0, 0], [1, 0, 1, 0], [0, 7, 0, 0]]


def test_overlapping_write():
    x = gs.arange(5)
    x[1:] = x[:-1]
    assert x.tolist() == [0, 0, 1, 2, 3]


@pytest.mark.parametrize("index", [1.5, "a", [0.5], (0, 0, 0), (..., ...), 3, [3], [True]])
def test_bad_indices(index):
    with pytest.raises(IndexError):
        gs.zeros([3, 4])[index]
    with pytest.raises(IndexError):
        gs.zeros([3, 4])[index] = 1


def test_a_leaf_that_wants_a_gradient_is_written_only_without_grad():
    x = leaf([1, 2])
    with pytest.raises(RuntimeError, match="no_grad"):
        x[0] = 5
    with gs.no_grad():
        x[0] = 5
    assert x.tolist() == [5, 2] and not x.stop_gradient
