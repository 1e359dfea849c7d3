"""Generated torch ops, under PyTorch's own checks and against ours."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import modern_ops
from click.testing import CliRunner
from torch.distributed.tensor import Partial, Replicate, Shard
from torch_packages import ZOO, imported, modern, target_of, zoo

import gradsmith as gs
from gradsmith.cli import main
from gradsmith.codegen.frontend import load_builtins
from gradsmith.codegen.pytorch import load_target
from gradsmith.pytorch import audit
from gradsmith.pytorch._ranks import Ranks
from gradsmith.pytorch._shards import distribute
from gradsmith.verify._pytorch import verify_target
from gradsmith.verify._runner import select

thorough = pytest.mark.thorough
BIND = ["zoo_kernels", "user_functions"]
DOT_ROWS = Path(__file__).parents[1] / "golden/gradient_kernel/registry.yaml"
QKV = [(2, 3, 4, 3), (2, 5, 2, 3), (2, 5, 2, 2)]

# A package, an op, its arguments with a shape for each tensor, and its highest derivative.
CALLS = [
    (modern, "grouped_attention", QKV, 2),
    (modern, "biased_linear", [(2, 3, 5), (5, 4), (4,)], 2),
    (modern, "cached_attention", [(2, 3, 4), (2, 7, 3, 4), (2, 7, 3, 2)], 2),
    (modern, "causal_conv", [(2, 6, 3), (3, 3)], 1),
    (modern, "fused_momentum", [[(5, 3), (7,)]] * 3 + [()], 0),
    (zoo, "scaled_shifted", [(4, 5), None, (5,)], 1),
    (zoo, "scaled_shifted", [(4, 5)], 1),
    (zoo, "scale_each", [[(2, 3), (4,)], ()], 1),
    (zoo, "each_and_total", [[(2, 3), (4,)]], 2),
    (zoo, "row_peak", [(3, 4)], 1),
    (zoo, "ratio", [(2, 3), (3,)], 2),
    (zoo, "mirrored", [(2, 3)], 2),
    (zoo, "cubed", [(3,)], 2),
    (zoo, "wrapped", [(4, 3)], 1),
    (zoo, "positives", [(7,)], 0),
]
each_call = pytest.mark.parametrize(
    ("package", "name", "shapes", "order"), CALLS, ids=[call[1] for call in CALLS]
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def drawn(shapes, requires_grad=False):
    if type(shapes) is tuple:
        return torch.randn(shapes, dtype=torch.float64, requires_grad=requires_grad)
    return shapes and [drawn(member, requires_grad) for member in shapes]


def leaves(value):
    if isinstance(value, (list, tuple)):
        return [leaf for member in value for leaf in leaves(member)]
    return [] if value is None else [value]


def registered(package, name):
    return getattr(getattr(torch.ops, package.__name__), name).default


def errors_of(target, names, is_builtin=False, **options):
    return list(map(str, verify_target(target, is_builtin, names, **options).errors))


@each_call
def test_derivatives(package, name, shapes, order):
    args, op = drawn(shapes, order > 0), getattr(package(), name)
    checks = [torch.autograd.gradcheck, torch.autograd.gradgradcheck]
    for check in checks[:order]:  # they perturb the tensors in place, also inside the lists
        assert check(lambda *_: tuple(leaves(op(*args))), leaves(args), fast_mode=True)
    if not order:
        assert not any(out.requires_grad for out in leaves(op(*drawn(shapes, True))))


@thorough
@each_call
def test_opcheck(package, name, shapes, order):
    torch.library.opcheck(registered(package(), name), drawn(shapes, order > 0))


@thorough
@pytest.mark.parametrize("dynamic", [False, True])
@each_call
def test_compile(package, name, shapes, order, dynamic):
    torch.compiler.reset()
    args, op = drawn(shapes, order > 0), getattr(package(), name)

    def loss(*args):
        return sum(out.sin().sum() for out in leaves(op(*args)))

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager", dynamic=dynamic)
    got, want = compiled(*args), loss(*args)
    torch.testing.assert_close(got, want)
    if order:
        torch.testing.assert_close(*(torch.autograd.grad(x, leaves(args)) for x in (got, want)))


@thorough
def test_one_graph_serves_every_size():
    ops = modern()

    def loss(x, weight, bias):
        return ops.biased_linear(x, weight, bias).sum()

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager", dynamic=True)
    compiled(*drawn([(6, 5), (5, 4), (4,)], True)).backward()
    with torch.compiler.set_stance("fail_on_recompile"):
        compiled(*drawn([(9, 7), (7, 3), (3,)], True)).backward()


@thorough
def test_compiling_writes_numbers_and_attributes():
    ops = zoo()

    def step(x, weight, speed):
        y = ops.scaled_shifted_(ops.ratio(x, 2) + 1, weight)
        ops.descend_(speed, y.detach()[0])
        return ops.every(y, sizes=3).sum() + y.sum()

    results = []
    for function in (step, torch.compile(step, fullgraph=True, backend="aot_eager")):
        torch.manual_seed(0)
        args, speed = drawn([(4, 5), (5,)], True), drawn((5,))
        loss = function(*args, speed)
        results.append((loss, speed, torch.autograd.grad(loss, args)))
    torch.testing.assert_close(*results)
    torch.library.opcheck(registered(zoo(), "descend_"), drawn([(5,), (5,)]))


@pytest.mark.parametrize("ranks", [(), pytest.param((2, 3), marks=thorough)])
@pytest.mark.parametrize(("files", "bind"), [([ZOO], BIND), (modern_ops.FILES, ["modern_kernels"])])
def test_registries_verify(files, bind, ranks):
    target = target_of(files, bind)
    assert errors_of(target, select(target.registry), ranks=ranks) == []


@pytest.mark.parametrize("ranks", [(), pytest.param((3,), marks=thorough)])
@pytest.mark.thorough
def test_each_torch_call_is_its_built_in_op(ranks):
    target, _ = load_target(load_builtins(), "tested", allow_missing=True)
    names = [name for name in select(target.registry) if target.registry.entries[name].torch]
    assert len(names) > 150 and errors_of(target, names, True, ranks=ranks) == []


@pytest.mark.parametrize(
    ("placements", "shapes"),
    [
        (
            [Shard(2), Shard(2)],
            [(2, 3, 12, 2), (2, 3, 6, 2), (2, 3, 6, 2)],
        ),  # 3 of 6 beside 6 of 12
        ([Shard(0), Shard(2)], [(3, 3, 4, 2), (3, 3, 2, 2), (3, 3, 2, 2)]),
        ([Partial(), Shard(0)], [(1, 3, 4, 2), (1, 3, 2, 2), (1, 3, 2, 2)]),
    ],
)
def test_two_mesh_axes(placements, shapes):
    args = drawn(shapes, True)
    want = modern().grouped_attention(*args)

    def job(mesh):
        sharded = [distribute(x, mesh, placements).requires_grad_() for x in args]
        out = modern().grouped_attention(*sharded)
        seed = distribute(want.detach(), mesh, [Replicate()] * 2)
        return out, *torch.autograd.grad(out, sharded, seed)

    with Ranks((2, 2)) as ranks:
        results = [ranks.whole(parts) for parts in zip(*ranks.run(job), strict=True)]
    for copies, dense in zip(results, (want, *torch.autograd.grad(want, args, want)), strict=True):
        torch.testing.assert_close(copies, [dense] * len(copies))


@thorough
def test_the_compiler_stays_out_of_a_kernel_that_uncompiled_code_calls():
    op, graphs = zoo().cubed, []
    eager = torch.compiler.disable(lambda x: op(x), recursive=False)

    def backend(graph, _):
        graphs.append(graph)
        return graph

    assert torch.compile(lambda x: eager(x) + 1, backend=backend)(torch.tensor([2.0])) == 9
    assert len(graphs) == 1


def test_a_bound_kernels_result_never_shares_an_inputs_memory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("viewing.py").write_text("def cubed(x): return x.detach()")
    ops, x = imported(target_of([ZOO], BIND, ["viewing"])), torch.ones(3)
    for _ in range(2):
        ops.cubed(x).zero_()
    assert x.tolist() == [1, 1, 1]


@thorough
def test_compiling_under_dtensor():
    ops, args = modern(), drawn([(4, 6), (6, 4), (4,)], True)
    want = ops.biased_linear(*args).sin().sum()

    def loss(*args):
        return ops.biased_linear(*args).sin().sum()

    def job(mesh):
        pairs = zip(args, [Shard(0), Replicate(), Replicate()], strict=True)
        sharded = [distribute(x, mesh, [p]).requires_grad_() for x, p in pairs]
        got = torch.compile(loss, fullgraph=True, backend="aot_eager")(*sharded)
        return torch.autograd.grad(got, sharded)[1]

    with Ranks((2,), timeout=300) as ranks:
        [grad] = ranks.whole(ranks.run(job))[:1]
    torch.testing.assert_close(grad, torch.autograd.grad(want, args)[1])


def test_an_in_place_form_keeps_its_targets_layout():
    x, weight = drawn([(4, 5), (5,)])
    with Ranks((2,)) as ranks:
        for own, other in itertools.product(
            [Replicate(), Shard(0), Partial()], [Shard(0), Partial()]
        ):

            def job(mesh, own=own, other=other):
                target = distribute(x, mesh, [own])
                assert zoo().scaled_shifted_(target, distribute(weight, mesh, [other])) is target
                return target

            parts = ranks.run(job)
            assert parts[0].placements == (own,)
            torch.testing.assert_close(ranks.whole(parts)[-1], x * weight)


@thorough
def test_two_real_processes(tmp_path):
    command = [sys.executable, Path(__file__).with_name("two_processes.py")]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [subprocess.Popen([*command, str(rank), tmp_path], env=env) for rank in range(2)]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def test_a_model_trains_to_the_same_losses():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 2, 6, 8))
    shapes = [(3, 8), (8, 8), (8,), (8, 4), (4,), (8, 4), (4,)]
    start = [rng.normal(size=shape) / 3 for shape in shapes]

    def train(ops, tensor, leaf, grad, no_grad):
        params, speeds = list(map(leaf, start)), [tensor(0 * array) for array in start]
        for _ in range(20):
            h = ops.causal_conv(tensor(x), params[0]).tanh()
            q, k, v = (
                ops.biased_linear(h, *params[at : at + 2]).reshape((2, 6, -1, 2))
                for at in (1, 3, 5)
            )
            last = ops.cached_attention(q[:, -1, :2], k, v)[1]
            miss = ops.grouped_attention(q, k, v).reshape((2, 6, 8)) + h - tensor(y)
            loss = (miss * miss).mean() + last.mean() / 10
            grads = list(grad(loss, params))
            with no_grad():
                ops.fused_momentum_(params, grads, speeds, tensor(np.array(0.1)))
            yield loss.item()

    ours = train(
        modern_ops.modern(),
        gs.to_tensor,
        lambda a: gs.to_tensor(a, stop_gradient=False),
        gs.grad,
        gs.no_grad,
    )
    theirs = train(
        modern(),
        torch.tensor,
        lambda a: torch.tensor(a, requires_grad=True),
        torch.autograd.grad,
        torch.no_grad,
    )
    ours, theirs = list(ours), list(theirs)
    np.testing.assert_allclose(theirs, ours, rtol=1e-10)
    assert ours[-1] < 0.7 * ours[0]


def test_a_formula_rounds_half_precision_once():
    x = torch.randn(64, 8).bfloat16()
    out = zoo().mirrored(x)[0]
    assert torch.equal(out, zoo().mirrored(x.float())[0].bfloat16())


def test_a_formula_with_a_backward_entry_keeps_that_gradient():
    x = drawn((3,), True)
    assert torch.autograd.grad(zoo().straight_through(x).sum(), x)[0].tolist() == [1, 1, 1]


def test_off_the_cpu_the_formula_runs_or_the_op_says_what_it_needs():
    x = torch.empty(3, device="meta")
    assert sys.modules[f"{zoo().__name__}._ratio"].OP.run(x, x).is_meta
    with pytest.raises(NotImplementedError, match="cubed has only a NumPy kernel"):
        sys.modules[f"{zoo().__name__}._cubed"].OP.run(x)


def test_forward_mode_does_not_drop_a_tangent_in_silence():
    x = drawn((3,))
    with pytest.warns(UserWarning, match="cubed has no forward-mode derivative"):
        torch.func.jvp(zoo().cubed, (x,), (x,))


def test_a_size_that_depends_on_the_data_is_explained_under_dtensor():
    [finding] = audit(zoo().positives, drawn((4,)), cases=1).findings
    assert "positives: the size of its result depends on the data" in str(finding)


def test_infer_meta_guards_torch_calls():
    with pytest.raises(ValueError, match=r"biased_linear\(x=float64\[2, 3\].*the shapes must be"):
        modern().biased_linear(*drawn([(2, 3), (4, 4), (4,)]))


def test_a_bound_kernel_replaces_numpys():
    ops = imported(target_of([DOT_ROWS], ["user_functions"], ["torch_functions"]))
    x = drawn((3, 4), True)
    assert torch.autograd.gradcheck(ops.dot_rows, (x, x))
    assert sys.modules[f"{ops.__name__}._dot_rows"].OP.run(*[x.to("meta")] * 2).shape == (3,)


@pytest.mark.parametrize(
    ("kernel", "edit", "message"),
    [
        ("def cubed(x): return x * x * x.abs()", ("", ""), "cubed differs between PyTorch and"),
        ("def cubed_grad(x, g): return 2 * x * g", ("", ""), "in PyTorch x_grad[0] is"),
        ("def cubed(x): return x[:1]", ("", ""), "returned shape [1] where infer_meta gives [5]"),
        (
            "def cubed(x): return x**3",
            ("offsets: t", "offsets: b"),
            "differs from dense under DTensor",
        ),
    ],
)
def test_verify_finds_a_fault(tmp_path, monkeypatch, kernel, edit, message):
    monkeypatch.chdir(tmp_path)
    module = f"kernels_{tmp_path.name}"
    Path(f"{module}.py").write_text(kernel)
    Path("ops.yaml").write_text(ZOO.read_text().replace(*edit))
    command = f"verify ops.yaml --target torch --bind-torch {module} --bind {' --bind '.join(BIND)}"
    result = CliRunner().invoke(main, [*command.split(), "--op", "twist" if edit[0] else "cubed"])
    assert result.exit_code == 1 and message in result.output


@thorough
def test_verify_without_files_tests_the_built_in_ops():
    result = CliRunner().invoke(main, ["verify", "--target", "torch", "--op", "floor_divide"])
    assert result.exit_code == 0 and "Verified 1 op in" in result.output, result.output
