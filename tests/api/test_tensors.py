"""The top-level names, and the ways in which tensors behave as arrays."""

import copy
import importlib
import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from meshes import S0, S1, assert_close, leaf, mesh

import gradsmith as gs
from gradsmith.runtime.base.dtypes import as_dtype

A = np.random.default_rng(0).normal(size=(4, 5))
CASES = [
    (lambda x: x.T, A.T),
    (lambda x: x.reshape(2, -1, 2).mT, A.reshape(2, 5, 2).mT),
    (lambda x: x[None].moveaxis(0, -1), A[..., None]),
    (lambda x: x.flatten(), A.ravel()),
    (lambda x: x.split(2)[1], A[2:]),
    (lambda x: x.split([2, -1], 1)[1], A[:, 2:]),
    (lambda x: gs.stack(list(x)), A),
    (lambda x: x.tril(), np.tril(A)),
    (lambda x: x.clip(max=0.1), A.clip(max=0.1)),
    (lambda x: x.clip(x[0]), A.clip(A[0])),
    (lambda x: x.masked_fill(x > 0, 2), np.where(A > 0, 2, A)),
    (lambda x: gs.where(x > 0)[1], np.where(A > 0)[1]),
    (lambda x: x.prod(1), A.prod(1)),
    (lambda x: x.logsumexp(), np.log(np.exp(A).sum())),
    (lambda x: x.std(), A.std(ddof=1)),
    (lambda x: x.var(0, False, True), A.var(0, keepdims=True)),
    (lambda x: x.norm(), np.linalg.norm(A)),
    (lambda x: x.norm(3, 1), np.linalg.norm(A, 3, 1)),
    (lambda x: gs.linalg.norm(x, np.inf, [0, 1]), np.linalg.norm(A, np.inf)),
    (lambda x: x.argmax(), A.argmax()),
    (lambda x: x.argmin(1), A.argmin(1)),
    (lambda x: x.cumsum(), A.cumsum()),
    (lambda x: x.sort(0), np.sort(A, 0)),
    (lambda x: x.topk(2)[1], np.argsort(-A)[:, :2]),
    (lambda x: x.repeat_interleave(2), A.repeat(2)),
    (lambda x: gs.einsum("ij,kj->ik", x, x), A @ A.T),
    (lambda x: gs.outer(x[0], x[1]), np.outer(A[0], A[1])),
]


@pytest.mark.parametrize("placements", [None, [S1]])
def test_functions_agree_with_numpy(placements):
    for function, expected in CASES:
        assert_close(function(leaf(A, placements and mesh([0, 1]), placements)), expected)


def test_every_name_exists_and_is_known_to_type_checkers():
    static = vars(importlib.import_module("gradsmith._static"))
    functions = [name for name in gs.__all__ if not isinstance(getattr(gs, name), np.dtype)]
    assert set(functions) <= set(static)
    assert gs.matmul is gs.ops.matmul and gs.bfloat16.name == "bfloat16"


def test_functions_and_their_methods_take_a_name_and_ignore_it():
    no_ops = "Tensor ParamAttr create_parameter grad seed load save profile check_nan_inf to_tensor"
    no_ops += " CPUPlace LazyGuard finfo iinfo as_tensor tolist to_dlpack broadcast_shape"
    no_ops += " broadcast_shapes disable_static dtype in_dynamic_mode"
    for module in (gs, gs.fft, gs.linalg, gs.signal, gs.nn.functional):
        for name in set(module.__all__) - set(no_ops.split()):
            function = getattr(module, name)
            if callable(function) and not re.match(r"(get|set|is|no|enable|from)_", name):
                is_method = name in dir(gs.ones([1]))
                for form in (function, getattr(gs.Tensor, name) if is_method else function):
                    if not isinstance(form, property):
                        label = inspect.signature(form).parameters["name"]
                        assert (label.kind, label.default) == (label.KEYWORD_ONLY, None)
    assert gs.arange(3, name="a").add(1, name="b").topk(1, name="c")[0].item() == 3


def test_a_function_that_takes_a_tensor_first_is_its_method():
    for name in set(gs.__all__) - {"reshape", "set_value", "shape", "stft", "to_dlpack", "tolist"}:
        function = getattr(gs, name)
        first = next(iter(getattr(function, "__annotations__", {}).values()), None)
        if inspect.isfunction(function) and first in ("Tensor", gs.Tensor):
            assert getattr(gs.Tensor, name) is function


def test_a_first_op_loads_little():
    code = "import gradsmith as g, sys; g.to_tensor(1.0) * 2; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "gradsmith.generated._multiply" in loaded
    assert not re.search(r"gradsmith\.(nn|_functions|_indexing|_methods)|scipy|yaml", loaded)


def test_creation():
    assert gs.arange(3).dtype == gs.int64 and gs.arange(0, 1, 0.5).tolist() == [0, 0.5]
    assert gs.full([1], 2).dtype == gs.float32 and gs.full([1], True).dtype == gs.bool
    assert sorted(gs.randperm(5).tolist()) == [0, 1, 2, 3, 4]
    gs.set_default_dtype("float64")
    try:
        made = gs.rand([1]), gs.to_tensor(1.0), gs.nn.Linear(1, 1).weight
    finally:
        gs.set_default_dtype("float32")
    assert [t.dtype for t in made] == [gs.float64] * 3


@pytest.mark.parametrize("replacement", [False, True])
def test_multinomial_follows_the_weights(replacement):
    gs.seed(0)
    draws = gs.multinomial(gs.to_tensor([[1.0, 0.0, 3.0]] * 2000), 1, replacement).numpy()
    np.testing.assert_allclose(np.bincount(draws[:, 0]) / 2000, [0.25, 0, 0.75], atol=0.03)


def test_the_documented_promotion_table_holds():
    page = (Path(__file__).parents[2] / "docs/tensors.md").read_text()
    table = page[page.index("| + |") :].split("\n\n")[0].splitlines()
    header, _, *rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in table]
    numbers = {"`1`": 1, "`1.0`": 1.0, "`1j`": 1j}
    assert len(rows) >= 10
    for name, *results in rows:
        for other, result in zip(header[1:], results, strict=True):
            operand = numbers.get(other) or gs.ones([1], other)
            assert (gs.ones([1], name) + operand).dtype == as_dtype(result), (name, other)


@pytest.mark.parametrize("placements", [None, [S0]])
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_keep_everything_but_the_memory(placements, clone):
    x = gs.nn.Parameter(leaf(A, placements and mesh([0, 1]), placements))
    x.need_clip = False
    made = clone(x)
    x.set_value(A * 2)
    assert_close(made, A)
    assert type(made) is gs.nn.Parameter and made.trainable and not made.need_clip
    assert (made.process_mesh, made.placements) == (x.process_mesh, placements)
    made.sum().backward()
    assert x.grad is None and made.grad is not None


def test_retained_and_cleared_gradients():
    x = leaf([1, 2])
    y = x * 3
    y.retain_grads()
    y.retain_grads()
    (y * y).sum().backward()
    assert y.grad.tolist() == [6, 12] and not y.is_leaf
    x.clear_grad()
    assert x.grad.tolist() == [0, 0]
    x.clear_gradient(False)
    assert x.grad is None


def test_set_value_is_noticed_by_a_graph_that_saved_the_old_one():
    x = leaf([1, 2])
    y = (x * x).sum()
    with pytest.raises(ValueError, match="shape"):
        x.set_value([1.0])
    x.set_value([3, 4])
    with pytest.raises(RuntimeError):
        y.backward()


def test_a_failed_save_keeps_the_old_file(tmp_path):
    path = tmp_path / "model.pdparams"
    gs.save({"x": leaf(A), "epoch": 3}, path)
    with pytest.raises(TypeError):
        gs.save(iter(leaf(A)), path)
    assert_close(gs.load(path)["x"], A)
    assert list(tmp_path.iterdir()) == [path]
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(ValueError, match="cut short"):
        gs.load(path)
