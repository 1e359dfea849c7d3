import random
import re
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from gradsmith import pytorch

audit = partial(pytorch.audit, cases=14)


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


X, LABELS = normal(6, 4), torch.tensor([0, 1, 2, 3, 1, 2])


def kinds(report):
    return {finding.kind for finding in report.findings}


def clear_tail(x):
    x[1:].zero_()


def lookup(ids, table):
    return F.embedding(ids, table, scale_grad_by_freq=True).sum()


# These are faults of PyTorch 2.13, and a later version may have mended them.
known_version = pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="not 2.13")


@known_version
def test_the_example_of_the_docs_prints_what_they_show(capsys):
    page = (Path(__file__).parents[2] / "docs/audit.md").read_text("utf-8")
    code, printed = re.findall(r"^```\w+\n(.*?)^```", page, re.M | re.S)
    exec(code, {})
    assert capsys.readouterr().out == printed


@known_version
@pytest.mark.parametrize(
    ("fn", "examples", "expected"),
    [
        (F.mse_loss, (normal(6), normal(7)[1:]), {"value", "gradient"}),
        (F.cross_entropy, (X, LABELS), {"value"}),
        (clear_tail, (X,), {"value"}),
        (F.conv1d, (normal(2, 4, 6), normal(4, 4, 2)), {"value"}),
        (torch.addcdiv, (normal(6), normal(6) + 1, normal(6) + 2), {"gradient"}),
        (lambda x, i: x.gather(1, i), (X, LABELS.view(6, 1)), {"value"}),
        (lookup, (torch.arange(6), X), {"gradient"}),
    ],
)
@pytest.mark.thorough
def test_known_faults_are_found_from_even_examples(fn, examples, expected):
    report = audit(fn, *examples, ranks=2)
    assert not report.ok and kinds(report) >= expected
    assert all(tensor.numel() <= 8 for tensor in report.findings[0].inputs.values())


def running_sum(name, rows, scale=1):
    @torch.library.custom_op(f"audited::{name}", mutates_args=())
    def op(x: torch.Tensor) -> torch.Tensor:
        return x.cumsum(1) * scale

    op.register_fake(torch.empty_like)
    op.register_autograd(lambda ctx, grad: op(grad.flip(1)).flip(1))
    register_sharding(getattr(torch.ops.audited, name).default)(
        lambda x: [([row], [row]) for row in rows]
    )
    return op


right = running_sum("right", [Replicate(), Shard(0), Partial()])
wrong = running_sum("wrong", [Replicate(), Shard(1)], scale=1e-9)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_wrong_rule_is_told_from_a_right_one(dtype):
    assert audit(right, X.to(dtype)).findings == []
    finding = audit(wrong, X.to(dtype), cases=4).findings[0]
    assert (finding.kind, finding.mesh, finding.placements) == ("value", (2,), ((Shard(1),),))


def on_shards(body):
    def fn(x):
        if isinstance(x, DTensor):
            local = body(x.to_local(), x.device_mesh.get_rank())
            return DTensor.from_local(
                local, x.device_mesh, x.placements, shape=x.shape, stride=x.stride()
            )
        return x + 0

    return fn


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (lambda x, rank: x + (rank == 2), "value"),  # one replica, of three
        (lambda x, rank: x + (rank == 3), "value"),  # only on 2 x 2
        (lambda x, rank: x.double(), "value"),
        (lambda x, rank: 2 * x - x.detach(), "gradient"),
    ],
)
def test_planted_faults_are_found(body, kind):
    assert kind in kinds(audit(on_shards(body), normal(6)))


def test_where_plain_pytorch_gives_nan_nothing_is_promised():
    assert audit(
        on_shards(lambda x, rank: x.nan_to_num()), torch.full([2], torch.nan), grad=False, cases=3
    ).ok


def test_grad_false_compares_only_values():
    assert audit(on_shards(lambda x, rank: 2 * x - x.detach()), normal(6), grad=False, cases=3).ok


@pytest.mark.parametrize(
    ("fn", "examples"),
    [
        (lambda x, w: (x @ w).softmax(0).sum(), (X.half(), normal(4, 6).half())),
        (lambda x: (x - x.mean(0)).sum(0), (X.double() + 100,)),  # cancels to nothing
        (lambda x: x.bfloat16().sum(0).float(), (X,)),
        (lambda x: x.nansum(0), (X.where(X > 0, torch.nan),)),
        (lambda x, m, i: {"a": x.mul_(m), "b": (m.any(0), i.sum(), len(x))}, (X, X > 0, LABELS)),
        (lambda x: x + torch.arange(4), (X,)),
        (nn.Linear(4, 2), (X,)),
    ],
)
def test_no_false_alarm(fn, examples):
    report = audit(fn, *examples, ranks=2, cases=8)
    assert report.ok and report.refused < report.cases, report


@pytest.mark.parametrize(
    ("fn", "examples"),
    [(nn.GRU(2, 2), [normal(2, 2, 2)]), (F.scaled_dot_product_attention, [normal(2, 2, 4, 6)] * 3)],
)
def test_kernels_that_trust_their_shapes_get_no_misfits(fn, examples):
    assert audit(fn, *examples, cases=1).ok


def test_only_what_is_random_goes_uncompared():
    report = audit(lambda x: (F.dropout(x, 0.001) * 2, x * 2), X, cases=4)
    assert report.ok and report.notes[0].endswith("call to call: out[0]")
    assert audit(lambda x: x * (random.random() < 0.9), X, cases=4).ok
    assert not audit(lambda x: (torch.rand_like(x), wrong(x)), X, cases=4).ok


def refuses(x):
    if isinstance(x, DTensor) and x.device_mesh.get_rank() == 1:
        raise ValueError("not here")
    return x.sum()


@dataclass
class Batch:
    loss: torch.Tensor


def test_a_result_inside_a_dataclass_is_compared():
    report = audit(lambda x, y: (x, Batch(F.mse_loss(x, y))), normal(3), -normal(3), grad=False)
    assert not report.ok and "out[1].loss is" in str(report.findings[0])
    assert "return out[1].loss" in report.findings[0].script


def test_check_warns_of_what_it_cannot_reach():
    with pytest.warns(UserWarning, match=r"(?s)not compared.*out\[1\] \(Normal\).*inside Batch"):
        pytorch.check(lambda x, _: (x, torch.distributions.Normal(0.0, 1.0)), X, Batch(X), cases=1)


def test_a_refusal_is_a_finding_that_leaves_ok_true():
    with pytest.warns(UserWarning, match="refused every case"):
        report = pytorch.check(refuses, X, cases=5)
    (finding,) = report.findings
    assert report.ok and finding.kind == "raises" and "rank 1: ValueError" in finding.message


def test_a_rank_that_hangs_is_a_finding():
    release = threading.Event()

    def hangs(x):
        if isinstance(x, DTensor) and x.device_mesh.get_rank() == 1:
            release.wait()
        return x

    report = audit(hangs, X, timeout=1)
    release.set()
    assert report.cases == 1 and "hangs" in report.findings[0].message


def test_check_raises_with_the_script():
    with pytest.raises(AssertionError, match=r"(?s)value on 2 ranks.*init_process_group"):
        pytorch.check(wrong, X, cases=4)


def test_the_callers_state_is_kept(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    module, x = nn.BatchNorm1d(4), X.clone()
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        group, state = dist.group.WORLD, torch.get_rng_state()
        with torch.no_grad():
            audit(module, x, cases=1)
            audit(torch.relu_, x, cases=2)
        assert dist.group.WORLD is group and torch.equal(state, torch.get_rng_state())
    finally:
        dist.destroy_process_group()
    assert torch.equal(x, X) and module.num_batches_tracked == 0 and module.weight.grad is None


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, X), {}, "function or a module first"),
        ((torch.relu, X.numpy()), {}, "torch tensor among the examples, and got: ndarray"),
        ((torch.relu, X.to_sparse()), {}, "pass a plain one"),
        ((lambda x: None, X), {}, "nothing to compare"),
        ((torch.relu, X), {"ranks": (1,)}, "2 to 64 ranks"),
        ((torch.relu, X), {"cases": 0}, "positive integer"),
    ],
)
def test_bad_arguments_are_explained(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pytorch.audit(*arguments, **options)


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
        self.register_buffer("scale", torch.tensor(1e9))

    def forward(self, x):
        return {"out": torch.ops.audited.wrong(self.layers(x) + x) * self.scale}


# One import of PyTorch serves all the scripts, each of which gets a process of its own.
RUN_SCRIPTS = """
import os, runpy, sys, torch._dynamo, torch.distributed.tensor
sys.modules["gradsmith"] = None
for path in sys.argv[1:]:
    if not os.fork():
        try:
            runpy.run_path(path, run_name="__main__")
        except Exception as error:
            print("ENDS", str(error).count("AssertionError"), "not here" in str(error), flush=True)
            print(error, file=sys.stderr, flush=True)
        os._exit(0)
    os.wait()
"""


@pytest.mark.thorough
def test_scripts_show_their_faults_on_real_processes(tmp_path):
    sourceless = {"steep": on_shards(lambda x, rank: 2 * x - x.detach())}
    exec("def fn(x, by=2): return steep(x) * by", sourceless)
    subjects = [wrong, Scaled(), sourceless["fn"], refuses]
    paths = [tmp_path / f"script{number}.py" for number in range(len(subjects))]
    for fn, path in zip(subjects, paths, strict=True):
        path.write_text(audit(fn, X, cases=4).findings[0].script, "utf-8")
    run = subprocess.run(
        [sys.executable, "-c", RUN_SCRIPTS, *paths], capture_output=True, text=True, timeout=300
    )
    ends = [line for line in run.stdout.splitlines() if line.startswith("ENDS")]
    assert ends == ["ENDS 1 False"] * 3 + ["ENDS 0 True"], run.stderr
