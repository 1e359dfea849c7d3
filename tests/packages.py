"""Generate a package from a registry in a test, and check ops against differences and dense."""

import importlib
import itertools
import sys

import numpy as np
from meshes import P, R, assert_close, mesh, spread

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith.codegen.frontend import load_registry
from gradsmith.codegen.output import write_package

_numbers = itertools.count()


def registry_of(path, bind=(), allow_missing=False):
    registry, diagnostics = load_registry([path], bind, allow_missing)
    assert registry is not None, diagnostics
    return registry


def generate(text, folder, bind=("user_functions",), allow_missing=False):
    """The imported package of a registry's text."""
    name = f"package_{next(_numbers)}"
    path = folder / f"{name}.yaml"
    path.write_text(text, "utf-8")
    write_package(registry_of(path, bind, allow_missing), folder / name, format=False)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(str(folder))


def arrays(*shapes):
    rng = np.random.default_rng(0)
    return [np.asarray(rng.uniform(0.5, 1.5, shape)) for shape in shapes]


def _derivative(function, tensors, order):
    """A scalar made from the derivatives of that order."""
    value = function(*tensors).sin().sum()
    for _ in range(order):
        grads = gs.grad(value, tensors, create_graph=True, allow_unused=True)
        value = sum(grad.sin().sum() for grad in grads if grad is not None)
    return value


def _gradients(function, tensors, order):
    for tensor in tensors:
        tensor.stop_gradient = False
    value = _derivative(function, tensors, order - 1)
    return value, gs.grad(value, tensors, allow_unused=True)


def check_gradients(function, inputs, order):
    """Derivatives up to `order` against central differences, along a random direction."""
    rng, step = np.random.default_rng(1), 1e-6
    directions = [rng.normal(size=array.shape) for array in inputs]
    for level in range(1, order + 1):
        _, grads = _gradients(function, list(map(gs.to_tensor, inputs)), level)
        pairs = zip(grads, directions, strict=True)
        slope = sum((grad.numpy() * along).sum() for grad, along in pairs if grad is not None)
        ends = []
        for sign in (1, -1):
            moved = (a + sign * step * d for a, d in zip(inputs, directions, strict=True))
            tensors = [gs.to_tensor(array, stop_gradient=False) for array in moved]
            ends.append(_derivative(function, tensors, level - 1).item())
        np.testing.assert_allclose(slope, (ends[0] - ends[1]) / (2 * step), rtol=1e-5, atol=1e-6)


def check_sharded(function, inputs, order):
    """Every placement of every input on three ranks, a dense input included, against dense."""
    line = mesh([0, 1, 2])
    value, grads = _gradients(function, list(map(gs.to_tensor, inputs)), order)
    options = ([None, R, P, *map(dist.Shard, range(array.ndim))] for array in inputs)
    for placements in itertools.product(*options):
        pairs = zip(inputs, placements, strict=True)
        tensors = [spread(a, line, [p]) if p else gs.to_tensor(a) for a, p in pairs]
        got, got_grads = _gradients(function, tensors, order)
        assert_close(got, value)
        for got_grad, grad, placement in zip(got_grads, grads, placements, strict=True):
            assert (got_grad is None) == (grad is None)
            if grad is not None:
                assert_close(got_grad, grad)
                assert got_grad.placements == (placement and [R if placement == P else placement])
