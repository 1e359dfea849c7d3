"""The GPT-2 example, on a tiny model with random weights."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from launching import launch
from safetensors.numpy import save_file

import gradsmith.distributed as dist

SCRIPT = Path(__file__).parents[2] / "examples/gpt2.py"
WORDS = "abcdefghijk"
OPTIONS = ["--prompt", "a b", "--text", "a b c d e f g", "--tokens", "9", "--rate", "0.05"]


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(SCRIPT))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tokenizers, folder = pytest.importorskip("tokenizers"), tmp_path_factory.mktemp("gpt2")
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "k"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"n_embd": 8, "n_head": 2, "n_layer": 1, "n_positions": 8, "vocab_size": len(WORDS)}
    (folder / "config.json").write_text(json.dumps(config))
    layers = {"ln_f": [8], "h.0.ln_1": [8], "h.0.ln_2": [8], "wte": [11, 8], "wpe": [8, 8]}
    layers |= {"h.0.attn.c_attn": [8, 24], "h.0.attn.c_proj": [8, 8]}
    layers |= {"h.0.mlp.c_fc": [8, 32], "h.0.mlp.c_proj": [32, 8]}
    draw = np.random.default_rng(0).standard_normal
    weights = {f"{name}.weight": draw(shape, "float32") / 2 for name, shape in layers.items()}
    weights |= {f"{name}.bias": draw(shape[-1], "float32") / 2 for name, shape in layers.items()}
    save_file(weights, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize("ranks", [2, 3])
def test_sharded_gradients_are_the_dense_ones(example, folder, ranks):
    dense, sharded = (example["GPT2"](folder, m) for m in (None, dist.ProcessMesh(range(ranks))))
    for model in dense, sharded:
        model.loss(np.arange(10).reshape(2, 5) + 1).backward()
    assert sharded.weights["wte.weight"].placements == [dist.Shard(0)]
    for name, weight in dense.weights.items():
        np.testing.assert_allclose(sharded.weights[name].grad, weight.grad, rtol=1e-4, atol=1e-6)


def test_two_processes_learn_and_write_what_simulation_does(example, folder):
    options = ["--model", str(folder), *OPTIONS]
    result = CliRunner().invoke(example["main"], options, catch_exceptions=False)
    lines = [s for s in result.output.splitlines() if s.startswith(("before", "losses", "after"))]
    losses = list(map(float, lines[1].split()[1:]))
    assert losses[-1] < 0.8 * losses[0]
    status, output = launch(2, SCRIPT, *options)
    assert status == 0 and all(output.count(line) == 1 for line in lines), output


def test_a_folder_without_a_model_is_named(example, tmp_path):
    result = CliRunner().invoke(example["main"], ["--model", str(tmp_path)])
    assert result.exit_code == 1 and "lacks config.json" in result.output
