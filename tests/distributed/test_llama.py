"""The example Llama trains to the dense losses in every layout, at the textbook's cost."""

from collections import Counter
from functools import cache

import pytest
from gpt import Block
from llamas import Setup
from meshes import S0, S1, R

import gradsmith as gs
import gradsmith.distributed as dist

ALONE = [
    *(Setup("dp3", zero) for zero in range(4)),
    Setup("mp2"),
    Setup("mp4"),
    Setup("mp2", sequence=True),
    Setup("sep3"),
    Setup("sep2", context="all2all"),
    Setup("pp3"),
    Setup("pp2", schedule="1F1B", tied=True),
    Setup(recompute="full"),
    Setup(recompute="selective"),
    Setup("dp2", amp="O1"),
]
COMBINED = [
    Setup("dp2 mp2", 3, True, "full", "O1", tied=True),
    Setup("dp2 sep2 mp2", 2, True, "selective", "O2"),
    Setup("pp2 dp2 mp2", 1, True, schedule="VPP", chunks=2, tied=True),
    Setup("pp2 dp2 sep2 mp2", 3, True, "full", "O2", "1F1B", context="all2all"),
]


@cache
def dense_losses(setup):
    losses = setup.losses()
    assert losses[-1] < 0.97 * losses[0]
    return losses


@pytest.mark.parametrize(
    "setup", ALONE + COMBINED, ids=lambda s: " ".join(map(str, filter(None, s)))
)
def test_losses_are_the_dense_ones(setup):
    setup.check(dense_losses(setup.dense))


H, F, V, LAYERS, S, B = 512, 1024, 512, 4, 256, 4
WIDE = {"hidden_size": H, "num_attention_heads": 8, "num_key_value_heads": 4}
WIDE |= {"intermediate_size": F, "vocab_size": V, "num_hidden_layers": LAYERS}
WEIGHTS = 2 * (LAYERS * (3 * H * H + 3 * H * F) + 2 * V * H)  # bytes, as all that follow
STREAM = 2 * B * S * H


def dry(setup, microbatches=2):
    with dist.dry_run() as report:
        step, ids = setup.build(WIDE, "bfloat16")[1], gs.zeros([B, S], "int64")
        for _ in range(2):
            report.restart()
            step([(ids, ids)] * microbatches)
    return report


def sent(report, unit):
    """By kind, without those that carry only a few numbers for each token."""
    sizes = Counter()
    for event in report.events:
        sizes[event.kind] += event.bytes / unit
    return {kind: size for kind, size in sizes.items() if size > 0.1}


@pytest.mark.parametrize("schedule", [None, "1F1B"])
@pytest.mark.parametrize(
    ("zero", "expected", "bytes_each"),
    [
        (0, {"all_reduce": 2}, (2, 2, 12)),
        (1, {"reduce_scatter": 1, "all_gather": 1}, (2, 2, 3)),
        (2, {"reduce_scatter": 2, "all_gather": 1}, (2, 0.5, 3)),
        (3, {"reduce_scatter": 2, "all_gather": 4 - 4 * V * H / WEIGHTS}, (0.5, 0.5, 3)),
    ],
)
def test_zero_on_four_ranks(zero, expected, bytes_each, schedule):
    """Backward needs no embedding table, so stage 3 does not gather that again."""
    report = dry(Setup("dp4", zero, schedule=schedule))
    assert sent(report, WEIGHTS * 3 / 4) == pytest.approx(expected, rel=0.01)
    held = [report.memory[role] / (WEIGHTS / 2) for role in ("parameters", "optimizer state")]
    assert held == pytest.approx(bytes_each[::2], rel=0.01)
    if schedule is None:
        assert report.memory["gradients"] / (WEIGHTS / 2) < 1.5 * bytes_each[1] + 0.3


def test_tensor_parallelism_reduces_the_stream_four_times_a_layer():
    found = sent(dry(Setup("mp4"), 1), STREAM * 3 / 4)
    assert found == pytest.approx({"all_reduce": 2 * (4 * LAYERS + 2)}, rel=0.01)


@pytest.mark.parametrize("schedule", [None, "1F1B"])
def test_sequence_parallelism_splits_each_of_those_and_gathers_its_inputs_again(schedule):
    found = sent(dry(Setup("mp4", sequence=True, schedule=schedule), 1), STREAM * 3 / 4)
    expected = {"reduce_scatter": 4 * LAYERS + 2, "all_gather": 6 * LAYERS + 3}
    assert found == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("context", "expected"),
    [("p2p", {"all_gather": 2, "reduce_scatter": 1}), ("all2all", {"all_to_all": 2 * 3 / 16})],
)
def test_context_parallelism_sends_keys_and_values_or_swaps_heads(context, expected):
    """Keys and values together are as large as the stream."""
    found = sent(dry(Setup("sep4", context=context), 1), LAYERS * STREAM * 3 / 4)
    assert found.pop("all_reduce") * LAYERS * STREAM == pytest.approx(2 * WEIGHTS, rel=0.01)
    assert found == pytest.approx(
        {k: 4 * v if k == "all_to_all" else v for k, v in expected.items()}
    )


def test_a_pipeline_sends_the_stream_each_way_and_holds_few_microbatches():
    few, many = (dry(Setup("pp2", schedule="1F1B"), count) for count in (4, 16))
    assert sent(many, STREAM) == pytest.approx({"send_recv": 2 * 16}, rel=0.01)
    assert many.peak_bytes == pytest.approx(few.peak_bytes, rel=0.01)


def test_recompute_costs_one_more_forward_and_keeps_one_layer():
    plain, again = (dry(Setup(recompute=kind), 1) for kind in ("none", "full"))
    assert again.flops / plain.flops == pytest.approx(4 / 3, rel=0.04)
    peaks = (max(row[-1] for row in r.ranks[0].timeline) for r in (again, plain))
    assert next(peaks) < 0.5 * next(peaks)


def test_amp_halves_what_is_gathered():
    def gathered(amp):
        with dist.dry_run() as report:
            step, ids = Setup("dp4", 3, amp=amp).build(WIDE)[1], gs.zeros([B, S], "int64")
            report.restart()
            step([(ids, ids)])
        return report.sent["dp", "all_gather"]

    assert gathered("O1") / gathered(None) == pytest.approx(0.5, abs=0.02)


def test_a_gpt_layer_keeps_34_bytes_for_each_element_of_the_stream():
    """Korthikanti et al., "Reducing Activation Recomputation in Large Transformer Models"."""
    mesh = dist.ProcessMesh([[0, 1, 2, 3]], ["dp", "mp"])
    by_layer = {
        r".*(attention\.[qkv]|up)": dist.ColWiseParallel(),
        r".*(out|down)": dist.RowWiseParallel(),
        r"\d\.attention": dist.SequenceParallelDisable(need_transpose=False),
        r".*up": dist.SequenceParallelEnd(need_transpose=False),
        r".*down": dist.SequenceParallelBegin(need_transpose=False),
    }

    def peak(layers):
        with dist.dry_run() as report:
            model = gs.nn.Sequential(*(Block(H, 8, 0.1) for _ in range(layers))).astype("bfloat16")
            dist.parallelize(model, None, mesh, {"mp_config": {"parallelize_plan": by_layer}})
            x = dist.shard_tensor(gs.ones([B, S, H], "bfloat16"), mesh, [S0, S1], False)
            report.restart()
            assert model(x).placements[1] != R
        return report.memory["activations"]

    assert (peak(3) - peak(2)) / (B * S * H / 4) == pytest.approx(34, abs=0.5)
