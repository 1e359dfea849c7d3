"""The Llama example on real processes, with a tiny model that is stored as published ones are."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from launching import launch
from llama import Llama
from llama_run import main
from llamas import CONFIG
from safetensors.numpy import save_file

import gradsmith as gs

TESTS = Path(__file__).parents[1]
EXAMPLES = TESTS.parent / "examples"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tokenizers, folder = pytest.importorskip("tokenizers"), tmp_path_factory.mktemp("llama")
    vocabulary = {word: number for number, word in enumerate("abcdefghijklmnopqrstuv")}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "v"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(CONFIG))
    draw, files = np.random.default_rng(0).standard_normal, {"one": {}, "two": {}}
    for name, weight in Llama(CONFIG).named_parameters():
        key = name if "lm_head" in name else f"model.{name}"
        shape = weight.shape[::-1] if "_proj" in name else weight.shape
        files["one" if "mlp" in name else "two"][key] = (draw(shape) / 2).astype(gs.bfloat16)
    for name, weights in files.items():
        save_file(weights, folder / name)
    index = {"weight_map": {key: name for name, weights in files.items() for key in weights}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def test_three_processes_write_and_learn_what_dense_and_simulation_do(folder, tmp_path):
    options = ["--model", str(folder), "--prompt", "a b", "--text", "a b c d e f g h"]
    options += ["--tokens", "6", "--steps", "2", "--checkpoint", str(tmp_path)]
    dense, simulated = (
        CliRunner().invoke(main, [*options, "--ranks", ranks], catch_exceptions=False).output
        for ranks in "03"
    )
    losses = [float(line.split()[-1]) for line in dense.splitlines() if "loss" in line]
    assert len(losses) == 3 and losses == sorted(set(losses), reverse=True) and dense == simulated
    status, output = launch(3, EXAMPLES / "llama.py", *options)
    assert status == 0 and dense in output, output


@pytest.mark.thorough
def test_combined_layouts_train_as_dense_on_four_processes():
    status, output = launch(4, TESTS / "llamas.py", PYTHONPATH=str(EXAMPLES))
    assert status == 0 and output.count("all agree") == 4, output


def test_another_architecture_is_refused_by_name():
    with pytest.raises(ValueError, match="rope_type='default', and not 'llama3'"):
        Llama(CONFIG | {"rope_scaling": {"rope_type": "llama3"}})
