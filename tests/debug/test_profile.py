import json

import numpy as np
import pytest
from meshes import S0, R, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist


@pytest.fixture
def profiled():
    line = mesh([0, 1], ["[red]dp"])
    x, w = dist.shard_tensor(np.ones((4, 3)), line, [S0]), leaf(np.ones((3, 2)), line, [R])
    with gs.profile() as prof:
        (x @ w).sum().backward()
        dist.dtensor_to_local(x)
    return prof


def test_there_are_spans_of_every_kind(profiled):
    assert {(span.category, span.name) for span in profiled.spans} >= {
        ("op", "matmul"),
        ("op", "reshard"),
        ("op", "dtensor_to_local"),
        ("grad node", "matmul_grad"),
        ("accumulation", "accumulate into a leaf"),
        ("communication", "all_reduce over [red]dp"),
    }
    assert "all_reduce over [red]dp" in str(profiled)
    assert "more" in profiled.table(limit=1)


def test_own_times_add_up_to_the_outermost_spans(profiled):
    end, outermost = -1, 0
    for span in sorted(profiled.spans, key=lambda span: (span.start, -span.duration)):
        if span.start >= end:
            end, outermost = span.start + span.duration, outermost + span.duration
        assert span.start + span.duration <= end
    assert sum(span.own for span in profiled.spans) == outermost


def test_the_chrome_trace(profiled, tmp_path):
    profiled.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len(events) == len(profiled.spans)
    assert all(event["ph"] == "X" and {"ts", "dur", "pid", "tid"} <= set(event) for event in events)
    by_name = {event["name"]: event["args"] for event in events}
    assert by_name["all_reduce over [red]dp"]["bytes"] == 48
    assert by_name["matmul_grad"]["source"].startswith(__file__)


def test_a_failed_export_names_the_path_and_leaves_nothing(profiled, tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError, match="folder"):
        profiled.export_chrome_trace(tmp_path / "folder")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


def test_an_op_that_raises_still_has_its_span():
    with gs.profile() as prof, pytest.raises(ValueError):
        gs.to_tensor([1.0, 2.0]) @ gs.to_tensor([1.0])
    assert [span.name for span in prof.spans] == ["matmul"]
