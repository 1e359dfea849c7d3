"""A layout as gradsmith, Megatron-LM and torchtitan spell it."""

from __future__ import annotations

import json
import shlex
from itertools import groupby
from typing import Any

from gradsmith.runtime.layout.placements import split

from ._estimate import Estimate
from ._layout import stage_axes
from ._network import config_of


def settings(estimate: Estimate) -> dict[str, str]:
    """The text that runs the layout, by framework. Comments say where one cannot match it."""
    return {
        "gradsmith": _gradsmith(estimate),
        "Megatron-LM": _megatron(estimate),
        "torchtitan": _torchtitan(estimate),
    }


def _chunks(estimate: Estimate) -> list[range]:
    """The layers of each chunk, in the order of a forward pass."""
    count = estimate.layout.pp * estimate.layout.virtual_stages
    spans = (split(estimate.model.layers, count, index) for index in range(count))
    return [range(start, start + length) for start, length in spans]


def _code(value: Any, indent: str = "") -> str:
    if not isinstance(value, dict):
        if isinstance(value, str):
            return f'{"r" * (chr(92) in value)}"{value}"'
        return json.dumps(value) if isinstance(value, int | list) else f"dist.{value!r}"
    if all(isinstance(item, int | str | list) for item in value.values()):
        return "{" + ", ".join(f"{_code(key)}: {_code(item)}" for key, item in value.items()) + "}"
    inner = indent + "    "
    rows = (f"{inner}{_code(key)}: {_code(item, inner)},\n" for key, item in value.items())
    return f"{{\n{''.join(rows)}{indent}}}"


def _gradsmith(estimate: Estimate) -> str:
    layout = estimate.layout
    axes = ({"pp": layout.pp} if layout.pp > 1 else {}) | stage_axes(layout)
    shape, sequences = ", ".join(map(str, axes.values())), layout.dp * layout.micro_batch
    lines = [
        "import numpy as np",
        "import gradsmith as gs",
        "import gradsmith.distributed as dist",
        "",
        f'# For a model named as in examples/llama.py, with recompute="{layout.recompute}".',
        f"mesh = dist.ProcessMesh(np.arange({layout.gpus}).reshape({shape}), {_code([*axes])})",
        f"config = {_code(config_of(layout))}",
        "dist.parallelize(model, optimizer, mesh, config)",
        f'gs.amp.decorate(model, optimizer, "O2", "{layout.dtype}", master_grad=True)',
        f"# Each step: {estimate.microbatches} x ids of shape [{sequences}, {estimate.seq}]",
    ]
    if layout.pp > 1:
        schedule = "VPP" if layout.virtual_stages > 1 else "1F1B"
        lines[-1] += f', through gradsmith.program.pipeline(..., "{schedule}")'
    return "\n".join(lines)


def _megatron(estimate: Estimate) -> str:
    layout, chunks = estimate.layout, _chunks(estimate)
    flags = [
        f"--tensor-model-parallel-size {layout.tp}",
        f"--pipeline-model-parallel-size {layout.pp}",
        f"--context-parallel-size {layout.cp}",
    ]
    if len(chunks[0]) != len(chunks[-1]):
        runs = [(size, len(list(same))) for size, same in groupby(map(len, chunks[:-1]))]
        text = "".join(f"({'t' * size}|)*{count}" for size, count in runs)
        whole = f"E{text}t*{len(chunks[-1])},L"
        flags.append(f"--pipeline-model-parallel-layout {shlex.quote(whole)}")
    elif layout.virtual_stages > 1:
        flags.append(f"--num-layers-per-virtual-pipeline-stage {len(chunks[0])}")
    flags += ["--sequence-parallel"] * (layout.sequence_parallel and layout.tp > 1)
    flags += [f"--micro-batch-size {layout.micro_batch}"]
    flags += [f"--global-batch-size {estimate.global_batch}", f"--seq-length {estimate.seq}"]
    flags += ["--bf16" if layout.dtype == "bfloat16" else "--fp16"]
    flags += ["--attention-backend unfused"] * (not layout.flash)
    if layout.recompute != "none":
        flags.append(f"--recompute-granularity {layout.recompute}")
    if layout.recompute == "full":
        flags += ["--recompute-method uniform", "--recompute-num-layers 1"]
    flags += ["--use-distributed-optimizer"] * (layout.zero > 0)
    if layout.zero > 1:
        strategy = "optim_grads_params" if layout.zero == 3 else "optim_grads"
        flags += ["--use-megatron-fsdp", f"--data-parallel-sharding-strategy {strategy}"]
        flags += ["--no-gradient-accumulation-fusion", "--ckpt-format fsdp_dtensor"]
    if layout.overlap:
        flags += ["--overlap-grad-reduce", *["--overlap-param-gather"] * (layout.zero > 0)]
    note = "\n# Megatron-FSDP may refuse a pipeline; there, take a layout with ZeRO-1."
    return " \\\n".join(flags) + note * (layout.zero > 1 and layout.pp > 1)


def _torchtitan(estimate: Estimate) -> str:
    layout, notes = estimate.layout, []
    is_sharded, is_staged = layout.zero > 0 or layout.gpus > layout.dp, layout.pp > 1
    parallelism: dict[str, Any] = {
        "data_parallel_replicate_degree": 1 if is_sharded else layout.dp,
        "data_parallel_shard_degree": layout.dp if is_sharded else 1,
        "fsdp_reshard_after_forward": "always" if layout.zero == 3 else "never",
        "tensor_parallel_degree": layout.tp,
        "context_parallel_degree": layout.cp,
        "pipeline_parallel_degree": layout.pp,
    }
    if is_staged:
        parallelism |= _torchtitan_stages(estimate)
    if is_sharded and layout.zero < 2 and layout.dp > 1:
        notes.append(f"It has no ZeRO-{layout.zero} here. The nearest is FSDP without resharding.")
    if layout.tp > 1 and not layout.sequence_parallel:
        notes.append("Its tensor parallelism always splits the sequence too.")
    if layout.recompute == "selective":
        notes.append("Its selective recompute keeps attention, and repeats other ops.")
    if layout.dtype != "bfloat16" or not layout.flash:
        notes.append("It always uses bfloat16 and fused attention.")
    tables = {
        "training": {
            # Its pipeline cuts the local batch into microbatches. Without one, steps accumulate.
            "local_batch_size": layout.micro_batch * (estimate.microbatches if is_staged else 1),
            "global_batch_size": estimate.global_batch,
            "seq_len": estimate.seq,
        },
        "parallelism": parallelism,
        "activation_checkpoint": {"mode": layout.recompute}
        | ({"selective_ac_option": "op"} if layout.recompute == "selective" else {}),
    }
    lines = [f"# {note}" for note in ("For the TOML file of torchtitan's JobConfig.", *notes)]
    for name, table in tables.items():
        lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    return "\n".join(lines)


def _torchtitan_stages(estimate: Estimate) -> dict[str, Any]:
    layout, chunks = estimate.layout, _chunks(estimate)
    keys: dict[str, Any] = {
        "pipeline_parallel_schedule": "Interleaved1F1B" if layout.virtual_stages > 1 else "1F1B",
        "pipeline_parallel_microbatch_size": layout.micro_batch,
    }
    # It makes as many chunks as that many layers in each need, and then evens them out.
    if -(-estimate.model.layers // len(chunks[0])) == len(chunks):
        return keys | {
            "pipeline_parallel_layers_per_stage": len(chunks[0]),
            "pipeline_parallel_first_stage_less_layers": 0,
            "pipeline_parallel_last_stage_less_layers": 0,
        }
    names = [[f"layers.{layer}" for layer in chunk] for chunk in chunks]
    names[0].insert(0, "tok_embeddings")
    names[-1] += ["norm", "output"]
    return keys | {"module_fqns_per_model_part": names}
