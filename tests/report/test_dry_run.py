"""What a dry run refuses, and what it leaves alone."""

import numpy as np
import pytest
from meshes import S0, S1, R, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops
from gradsmith import program as ir


@pytest.mark.parametrize("read", [gs.Tensor.item, gs.Tensor.numpy, bool, float, np.asarray])
def test_reading_a_value_raises(read):
    x = leaf([1, 2], mesh([0, 1]), [S0])
    with dist.dry_run():
        total = x.sum()
        with pytest.raises(RuntimeError, match="dry run"):
            read(total)
    with pytest.raises(RuntimeError, match="dry run"):
        read(total)


def test_sizes_and_ranks_cost_nothing():
    with dist.dry_run() as report:
        grid = mesh(np.arange(4096).reshape(64, 64))
        w = dist.shard_tensor(gs.randn([2**22, 2**22]), grid, [S0, S1], stop_gradient=False)
        report.restart()
        (w * w).sum().backward()
    assert report.memory["parameters"] == 4 * 2**32
    assert report.peak_bytes < 6 * 4 * 2**32  # the dense initial value is forgotten
    with pytest.raises(RuntimeError, match="inside its block"):
        report.restart()


@pytest.mark.parametrize("placements", [None, [S0]])
def test_older_tensors_are_left_as_they_were(placements):
    on = placements and mesh([0, 1])
    w, fresh = leaf([[1, 2], [3, 4]], on, placements), leaf([5, 6], on, placements)
    buffer, other = w.detach() * 1, w.detach() * 7
    view = buffer.reshape([4]).reshape([2, 2])
    (w * w).sum().backward()
    pending = (w * w * buffer).sum()
    with pytest.raises(KeyError), dist.dry_run():
        w.grad = None
        pending.backward()
        buffer.add_(w * fresh).sum().backward()
        other.reshape_([4])
        with gs.no_grad():
            w -= w.grad
        raise KeyError
    assert fresh.grad is None and buffer.stop_gradient and other.shape == [2, 2]
    for tensor, factor in ((w, 1), (w.grad, 2), (buffer, 1), (view, 1), (other, 7)):
        np.testing.assert_array_equal(tensor.numpy(), factor * np.array([[1, 2], [3, 4]]))
    pending.backward()
    np.testing.assert_array_equal(w.grad.numpy(), [[4, 12], [24, 40]])


def test_the_random_state_is_left_as_it_was():
    gs.seed(1)
    expected = gs.randn([3]).numpy()
    gs.seed(1)
    with dist.dry_run():
        gs.randn([3])
        gs.seed(2)
    np.testing.assert_array_equal(gs.randn([3]).numpy(), expected)


def test_older_tensors_count_from_the_start():
    late = leaf(np.ones((100, 10)), mesh([0, 1]), [S0])
    with dist.dry_run() as report:
        ops.zeros([10_000], "float64")
        late.sum()
    assert report.memory == {
        "parameters": 4000,
        "gradients": 0,
        "optimizer state": 0,
        "activations": 80_000,
    }


def test_tracing_is_no_work():
    x = leaf(np.ones((4, 4)), mesh([0, 1]), [S0])
    with dist.dry_run() as report:
        ir.trace(lambda x: dist.reshard(x @ x, x.process_mesh, [R]).sum(), x, grad=True)
    assert (report.flops, report.events) == (0, [])


def test_other_modes_work_inside_and_around():
    x = leaf([0, 1], mesh([0, 1]), [S0])
    with gs.profile() as prof, dist.dry_run() as outer, gs.check_nan_inf(), dist.dry_run() as inner:
        ops.log(x).sum().backward()
    assert outer.flops == inner.flops > 0 and prof.spans and x.grad is None


def test_an_empty_run_has_an_empty_report(tmp_path):
    with dist.dry_run() as report:
        pass
    report.export_html(tmp_path / "empty.html")
    assert (report.peak_bytes, report.flops, report.sent) == (0, 0, {})
    assert "0 B" in str(report)


@pytest.mark.parametrize("warm_steps", [0, 1])
def test_a_dry_step_changes_no_later_step(warm_steps):
    def train(interrupted):
        gs.seed(0)
        model = gs.nn.Sequential(gs.nn.Linear(4, 6), gs.nn.Dropout(), gs.nn.Linear(6, 2))
        rate = gs.optimizer.lr.StepDecay(0.1, 1)
        optimizer = gs.optimizer.AdamW(rate, parameters=model.parameters())

        def step():
            optimizer.clear_grad()
            model(gs.randn([3, 4])).sum().backward()
            optimizer.step()
            rate.step()

        for _ in range(warm_steps):
            step()
        if interrupted:
            with dist.dry_run() as report:
                step()
                step()
            assert report.memory["parameters"] == 4 * 44
            assert report.memory["optimizer state"] == pytest.approx(2 * 4 * 44, abs=48)
        step()
        return [parameter.tolist() for parameter in model.parameters()]

    assert train(interrupted=True) == train(interrupted=False)


def test_initialisers_make_parameters():
    with dist.dry_run() as report:
        layer = gs.nn.Linear(1000, 1000)
        layer.bias.trainable = False
        gs.zeros([10**7])
    assert report.memory["parameters"] == 4 * 1001 * 1000


def test_repeated_views_still_share_memory():
    with dist.dry_run() as report, gs.no_grad():
        x = dist.shard_tensor(np.ones((4, 6)), mesh([0, 1]), [S0])
        views = [x.reshape([4, 2, 3]) for _ in range(3)]
        with pytest.raises(RuntimeError, match="could not share"):
            views[-1].reshape([4, 6]).scale_(2.0)
    assert report.peak_bytes == 96


def test_repeated_calls_keep_their_types_apart():
    with dist.dry_run(), gs.no_grad():
        x = gs.zeros([2], "int64")
        found = [ops.pow(x, power).dtype for power in (2, 2.0, 2, 2.0)]
    x = gs.zeros([2], "int64")
    assert found == [ops.pow(x, power).dtype for power in (2, 2.0, 2, 2.0)]


def test_a_constant_that_the_run_has_written_cannot_be_read():
    count = gs.to_tensor(0.0)
    with dist.dry_run():
        assert count.item() == 0
        count.add_(gs.ones([]))
        with pytest.raises(RuntimeError, match="the dry run has written to it"):
            count.item()
