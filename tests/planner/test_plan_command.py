import json
import re
import shlex
import tomllib
from dataclasses import fields

import numpy as np
import pytest
from click.testing import CliRunner
from llama import Llama
from llamas import CONFIG

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import planner
from gradsmith import program as ir
from gradsmith.cli import main
from gradsmith.planner import Cluster, Layout, Transformer

TINY = CONFIG | {"model_type": "llama"}


def llama_like(kind, layers, hidden, heads, kv_heads, ffn, vocab, **others):
    sizes = {"num_hidden_layers": layers, "hidden_size": hidden, "num_attention_heads": heads}
    sizes |= {"num_key_value_heads": kv_heads, "intermediate_size": ffn, "vocab_size": vocab}
    return {"model_type": kind, **sizes, **others}


def saved(folder, config, encoding="utf-8"):
    text = config if isinstance(config, str) else json.dumps(config)
    (folder / "config.json").write_text(text, encoding)
    return folder


@pytest.mark.parametrize(
    ("config", "parameters"),
    [
        (llama_like("mistral", 40, 5120, 32, 8, 14336, 131072, head_dim=128), 12_247_782_400),
        (llama_like("qwen2", 24, 896, 14, 2, 4864, 151936, tie_word_embeddings=True), 494_032_768),
        (llama_like("qwen3", 36, 4096, 32, 8, 12288, 151936, head_dim=128), 8_190_735_360),
        (llama_like("qwen", 32, 4096, 32, None, 22016, 151936, kv_channels=128), 7_721_324_544),
        (
            {"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12, "vocab_size": 50257},
            124_439_808,
        ),
    ],
    ids=["Mistral-Nemo", "Qwen2-0.5B", "Qwen3-8B", "Qwen-7B", "GPT-2"],
)
def test_each_family_has_its_published_number_of_parameters(config, parameters, tmp_path):
    model = Transformer.from_config(saved(tmp_path, config, "utf-16"))
    assert (
        planner.estimate(model, Cluster("H100", 2), Layout(pp=2), 1024, 1).parameters == parameters
    )


def run(folder, *options):
    usual = "--gpu", "H100", "--gpus", "1", "--seq", "8", "--batch", "1"
    return CliRunner().invoke(main, ["plan", str(folder), *usual, *map(str, options)])


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (TINY | {"model_type": "mixtral", "num_local_experts": 8}, "'mixtral' is a mixture of"),
        (TINY | {"num_experts": 4}, "'llama' is a mixture of"),
        (TINY | {"num_experts_per_tok": 2}, "'llama' is a mixture of"),
        (TINY | {"model_type": "gemma2"}, "cannot describe the model_type 'gemma2'"),
        (CONFIG, "lacks 'model_type'"),
        (TINY | {"vocab_size": None}, "lacks 'vocab_size'"),
        (TINY | {"hidden_size": "16"}, "'hidden_size' must be a whole number"),
        (TINY | {"tie_word_embeddings": "false"}, "must be true or false"),
        ('{"a": 1, "a": 2}', "'a' twice"),
        ('{"a": 1,}', "not JSON.*line 1"),
        ("[]", "one JSON object"),
    ],
)
def test_a_config_is_refused_by_name(config, words, tmp_path):
    result = run(saved(tmp_path, config))
    assert result.exit_code == 2 and re.search(words, result.output)


def test_text_json_and_page(tmp_path):
    (folder := tmp_path / "<b>").mkdir()
    result = run(saved(folder, TINY), "--html", tmp_path / "plan.html", "--gpu", "B200")
    for words in ("MFU", "optimizer state", "launching", "No measurement", "In Megatron-LM"):
        assert words in result.output
    page = (tmp_path / "plan.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page and page.count("<circle") == 3 + 3
    first = json.loads(run(folder, "--format", "json").output)["layouts"][0]
    layout = Layout(**{field.name: first[field.name] for field in fields(Layout)})
    again = planner.estimate(Transformer.from_config(folder), Cluster("H100", 1), layout, 8, 1)
    assert (first["seconds"], first["peak_bytes"]) == (again.seconds, again.peak_bytes)


def test_a_gpu_of_ones_own_that_is_too_small(tmp_path):
    gpu = {"flops": 1e14, "memory_gib": 0.5, "memory_bandwidth": 1e12, "link_bandwidth": 1e10}
    (tmp_path / "mine.json").write_text(json.dumps(gpu | {"inter_node_gbps": 10}))
    result = run(saved(tmp_path, TINY), "--gpu", tmp_path / "mine.json")
    assert result.exit_code == 1 and "Nothing fits on 1 x mine" in result.output


def settings(layout, layers=5):
    model = Transformer(layers, 16, 4, 2, 24, 22)
    return planner.settings(planner.estimate(model, Cluster("H100", layout.gpus), layout, 8, 4))


def test_the_printed_call_trains_to_the_dense_gradients():
    layout = Layout(2, 2, 2, 2, virtual_stages=2, zero=3, sequence_parallel=True)
    ids = gs.to_tensor(np.random.default_rng(0).integers(22, size=(2, 8)))
    gs.seed(0)
    model = Llama(CONFIG | {"num_hidden_layers": 5})
    model.loss(ids, ids).backward()
    expected = model.lm_head.weight.grad.numpy()
    optimizer = gs.optimizer.AdamW(parameters=model.parameters())
    optimizer.clear_grad(set_to_zero=False)
    exec(settings(layout)["gradsmith"], {"model": model, "optimizer": optimizer})
    dist.set_mesh(None)
    ir.pipeline(ir.trace(model.loss, ids, ids, grad=True), "VPP")([(ids, ids)] * 2)
    np.testing.assert_allclose(model.lm_head.weight.grad.numpy(), 2 * expected, atol=0.02)
    optimizer.step()


def test_uneven_stages_are_spelled_out_for_the_others():
    found = settings(Layout(2, 2, 2, 2, virtual_stages=2, zero=3, sequence_parallel=True))
    words = shlex.split(found["Megatron-LM"].replace("\\\n", ""), comments=True)
    assert words[words.index("--pipeline-model-parallel-layout") + 1] == "E(tt|)*1(t|)*2t*1,L"
    parallelism = tomllib.loads(found["torchtitan"])["parallelism"]
    assert parallelism["module_fqns_per_model_part"] == [
        ["tok_embeddings", "layers.0", "layers.1"],
        ["layers.2"],
        ["layers.3"],
        ["layers.4", "norm", "output"],
    ]
