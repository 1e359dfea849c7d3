"""Compare the float32 logits of examples/llama.py with those of `transformers`.

The library's own float64 run shows how much rounding alone explains.
"""

import click
import numpy as np
import torch
from llama_run import MODEL, TEXT, build, fetch, say
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

import gradsmith as gs

TOLERANCE = 1e-3


@torch.no_grad()
def theirs(folder, ids, dtype):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)(torch.tensor(ids)).logits


@click.command(help=__doc__.partition("\n")[0])
@click.option("--model", default=MODEL, help="A Hugging Face name, or a folder.")
@gs.no_grad()
def main(model):
    folder = fetch(model)
    ids = [Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids]
    reference = theirs(folder, ids, torch.float32).numpy()
    runs = {
        "transformers in float64": lambda: theirs(folder, ids, torch.float64),
        "dense": lambda: build(folder, 0, "mp")[0](gs.to_tensor(ids)),
        "3 ranks": lambda: build(folder, 3, "mp")[0](gs.to_tensor(ids)),
    }
    errors = {name: np.abs(run().numpy() - reference).max() for name, run in runs.items()}
    for name, error in errors.items():
        say(f"{name:<24} differs by {error:.1e} at most")
    if not max(errors["dense"], errors["3 ranks"]) < TOLERANCE:
        raise click.ClickException(f"an error is above {TOLERANCE:g}")


if __name__ == "__main__":
    main()
