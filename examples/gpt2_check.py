"""Compare the logits and gradients of examples/gpt2.py with those of `transformers`.

python examples/gpt2_check.py                 # dense, and on 2 and 3 simulated ranks
mpiexec -n 2 python examples/gpt2_check.py    # on two processes

The reference runs in float64. Its own float32 run shows how much rounding alone explains.
"""

from __future__ import annotations

from pathlib import Path

import click
import numpy as np
import torch
from gpt2 import GPT2, TEXT, fetch, say
from tokenizers import Tokenizer
from transformers import GPT2LMHeadModel

import gradsmith.distributed as dist

TOLERANCE = 1e-4  # of a tensor's largest element
Results = dict[str, np.ndarray]


def theirs(folder: Path, tokens: np.ndarray, dtype: torch.dtype) -> Results:
    model = GPT2LMHeadModel.from_pretrained(folder).to(dtype).eval()
    logits = model(torch.tensor(tokens[:, :-1])).logits
    labels = torch.tensor(tokens[:, 1:])
    torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten()).backward()
    grads = {name: weight.grad.numpy() for name, weight in model.transformer.named_parameters()}
    return {"logits": logits.detach().numpy(), **grads}


def ours(folder: Path, tokens: np.ndarray, ranks: int) -> Results:
    model = GPT2(folder, dist.ProcessMesh(list(range(ranks))) if ranks else None)
    model.loss(tokens).backward()
    grads = {name: weight.grad.numpy() for name, weight in model.weights.items()}
    for name in [name for name in grads if ".q." in name]:
        thirds = [grads.pop(name.replace(".q.", f".{letter}.")) for letter in "qkv"]
        grads[name.replace(".q.", ".c_attn.")] = np.concatenate(thirds, -1)
    return {"logits": model(tokens[:, :-1]).numpy(), **grads}


def agrees(label: str, results: Results, reference: Results) -> bool:
    errors = {
        name: np.abs(results[name] - exact).max() / np.abs(exact).max()
        for name, exact in reference.items()
    }
    logits, grads = errors.pop("logits"), np.max(list(errors.values()))
    say(f"{label:<24} logits {logits:.1e}   worst of {len(errors)} gradients {grads:.1e}")
    return bool(logits < TOLERANCE and grads < TOLERANCE)


@click.command(help=__doc__.partition("\n")[0])
@click.option("--model", default="distilbert/distilgpt2", help="A Hugging Face name, or a folder.")
def main(model: str) -> None:
    folder, processes = fetch(model), dist.get_world_size()
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids
    tokens = np.array(ids[: len(ids) // 2 * 2]).reshape(2, -1)
    reference = theirs(folder, tokens, torch.float64)
    agrees("transformers in float32", theirs(folder, tokens, torch.float32), reference)
    runs = {"dense": 0, "2 simulated ranks": 2, "3 simulated ranks": 3}
    if processes > 1:
        runs = {f"{processes} processes": processes}
    verdicts = [agrees(name, ours(folder, tokens, n), reference) for name, n in runs.items()]
    if not all(verdicts):
        raise click.ClickException(f"an error is above {TOLERANCE:g}")


if __name__ == "__main__":
    main()
