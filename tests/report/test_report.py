"""The report's figures, and its forms."""

import inspect
import json
from html.parser import HTMLParser

import numpy as np
import pytest
from meshes import S0, S1, R, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops
from gradsmith import program as ir
from gradsmith.generated import _package
from gradsmith.report import Hardware
from gradsmith.runtime.plan.call import plan_cache


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


def convolution(groups):
    return lambda x, w: ops.conv2d(x, w, [1, 1], [0, 0], "EXPLICIT", [1, 1], groups, "NCHW")


@pytest.mark.parametrize(
    ("function", "shapes", "flops"),
    [
        (ops.matmul, [(3, 5), (5, 7)], 2 * 3 * 5 * 7),
        (ops.matmul, [(2, 1, 3, 5), (4, 5, 7)], 2 * 8 * 3 * 5 * 7),
        (ops.matmul, [(3, 0), (0, 7)], 0),
        (ops.dot, [(9,), (9,)], 18),
        (lambda x, y: ops.einsum([x, y], "abk,kc->cab"), [(2, 3, 5), (5, 7)], 2 * 6 * 5 * 7),
        (ops.addmm, [(7,), (3, 5), (5, 7)], 2 * 3 * 5 * 7),
        (convolution(1), [(2, 4, 8, 8), (6, 4, 3, 3)], 2 * 2 * 6 * 36 * 4 * 9),
        (convolution(2), [(2, 4, 4, 4), (6, 2, 3, 3)], 2 * 2 * 6 * 4 * 2 * 9),
        (ops.add, [(3, 1), (5,)], 15),
        (ops.sum, [(3, 5)], 15),
        (lambda x: x.reshape([15]), [(3, 5)], 0),
        (lambda table: ops.embedding(gs.to_tensor([1, 2]), table), [(1000, 5)], 10),
    ],
)
def test_flops_follow_from_the_rule(function, shapes, flops):
    with dist.dry_run() as report:
        function(*map(ops.zeros, shapes))
    assert report.flops == flops


def test_the_gradients_of_a_convolution_cost_as_much_as_it_does():
    x, w = leaf(np.ones((2, 16, 8, 8))), leaf(np.ones((32, 16, 3, 3)))
    with dist.dry_run() as report:
        convolution(1)(x, w).backward()
    assert report.flops == pytest.approx(3 * 2 * 2 * 32 * 36 * 16 * 9, rel=0.01)


def test_the_busiest_rank_is_found_across_meshes():
    with dist.dry_run() as report:
        left, right = mesh([0, 1], ["a"]), mesh([1, 2], ["b"])
        x, y = dist.shard_tensor(np.ones(5), left, [S0]), dist.shard_tensor(
            np.ones(20), right, [S0]
        )
        kept = x + x, y + y, dist.reshard(y, right, [R])
    assert len(kept) == 3
    assert [(costs.ranks, costs.total.flops, costs.peak_bytes) for costs in report.ranks] == [
        ([0], 3, 48),
        ([1], 13, 368),
        ([2], 10, 320),
    ]
    assert [costs.total.sent_bytes for costs in report.ranks] == [0, 80, 80]
    assert (report.flops, report.peak_bytes, report.sent) == (13, 368, {("b", "all_gather"): 80})


def test_costs_go_to_the_op_and_to_the_forward_line():
    line = mesh([0, 1], ["mp"])
    x, w = leaf(np.ones((4, 6)), line, [S1]), leaf(np.ones((6, 8)), line, [S0])
    with dist.dry_run() as report:
        product_line = next_line()
        product = x @ w
        tanh_line = next_line()
        out = ops.tanh(product)
        out.backward()
    (costs,) = report.ranks
    assert costs.by_line[product_line].flops == 3 * 2 * 4 * 3 * 8
    assert costs.by_line[tanh_line].sent == costs.by_op["tanh"].sent == {("mp", "all_reduce"): 256}
    assert report.implicit_reshards == [("tanh", tanh_line, "x float64[4, 8] [P] to [R]", 1, 256)]
    assert report.replicated == []


def test_a_program_keeps_the_lines_of_its_ops():
    x, lines = leaf(np.ones((4, 4))), []

    def loss(x):
        lines.append(next_line())
        square = x @ x
        return square.sum()

    with dist.dry_run() as report:
        ir.trace(loss, x, grad=True)(x)
    assert report.ranks[0].by_line[lines[0]].flops >= 3 * 2 * 4**3


@pytest.mark.parametrize("traced", [False, True])
def test_an_op_without_a_rule_is_flagged(traced, monkeypatch):
    record = _package.op("diag")
    monkeypatch.setattr(record, "spmd_rule", None)
    monkeypatch.setattr(record, "plans", plan_cache(record))
    line = mesh([0, 1])
    x, whole = (dist.shard_tensor(np.ones(6), line, [placement]) for placement in (S0, R))
    with dist.dry_run() as report:
        (ir.trace(ops.diag, x) if traced else ops.diag)(x)
        ops.diag(whole)
    assert [(f.op, f.what, f.calls, f.bytes) for f in report.replicated] == [
        ("diag", "no rule", 1, 24)
    ]
    assert "lack of a rule" in report.table(limit=0)


def test_the_estimate_adds_compute_bandwidth_and_latency():
    line = mesh([0, 1, 2, 3], ["mp"])
    x, w = leaf(np.ones((4, 8)), line, [S1]), leaf(np.ones((8, 8)), line, [S0])
    with dist.dry_run(Hardware(64, {"mp": 96}, 0.5)) as report:
        dist.reshard(x @ w, line, [R])
    assert report.estimate() == (9, 128 / 64, 384 / 96 + 6 * 0.5, 0)
    assert "a model, not a measurement" in " ".join(str(report).split())
    with pytest.raises(ValueError, match="add the key 'mp'"):
        report.estimate(Hardware(1, {"dp": 1}))


@pytest.mark.parametrize("schedule", ["FThenB", "1F1B"])
def test_the_estimate_has_a_pipelines_bubble(schedule):
    stages, count = [mesh([rank]) for rank in range(4)], 8
    with dist.dry_run(Hardware(1e12, float("inf"))) as report:
        weights = [dist.shard_tensor(ops.zeros([4096, 4096]), on, [R], False) for on in stages]

        def loss(h):
            for weight in weights:
                h = dist.reshard(h, weight.process_mesh, [R]) @ weight
            return h.sum()

        x = dist.shard_tensor(ops.zeros([4096, 4096]), stages[0], [R], False)
        ir.pipeline(ir.trace(loss, x, grad=True), schedule)([(x,)] * count)
    time = report.estimate()
    assert time.waiting / time.compute == pytest.approx((len(stages) - 1) / count, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((0, 1), ValueError),
        ((1, {"dp": float("nan")}), ValueError),
        ((1, 1, -1), ValueError),
        (("1e12", 1), TypeError),
        (({"dp": 1}, 1), TypeError),
    ],
)
def test_bad_hardware_is_refused(arguments, error):
    with pytest.raises(error, match="Hardware"):
        Hardware(*arguments)


NAME = '</td><script>x("[/red]&")</script>'


@pytest.fixture
def report():
    line = mesh([0, 1], [NAME])
    code = compile("(x @ x).sum().backward()", "<img src=x>.py", "exec")
    with dist.dry_run(Hardware(1e9, 1e9)) as report:
        exec(code, {"x": leaf(np.ones((4, 4)), line, [S0])})
    return report


def test_json(report, tmp_path):
    report.export_json(tmp_path / "report.json")
    data = json.loads((tmp_path / "report.json").read_text())
    assert (data["format"], data["peak_bytes"], data["flops"]) == (
        1,
        report.peak_bytes,
        report.flops,
    )
    assert data["events"] == [event._asdict() for event in report.events]
    (rank,) = data["ranks"]
    assert {(row["axis"], row["kind"]): row["bytes"] for row in rank["sent"]} == report.sent
    assert (
        max(sum(point.values()) - point["call"] for point in rank["timeline"]) == report.peak_bytes
    )


def test_names_stay_text_in_the_table_and_the_page(report, tmp_path):
    assert NAME in str(report)
    report.export_html(tmp_path / "report.html", title="<i>mine")
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text("utf-8"))
    assert {NAME, "<img src=x>.py:1", "<i>mine"} <= set(texts)
    assert not {tag for tag, _ in tags} & {"script", "img", "i", "link"}
    assert not any({"src", "href"} & set(attributes) for _, attributes in tags)
    assert sum(tag == "path" and "class" in attributes for tag, attributes in tags) == 4


def test_a_report_can_be_read_inside_its_block():
    with dist.dry_run() as report:
        x = gs.randn([10])
        x + x
        assert report.flops == 10
        x + x
    assert report.flops == 20
