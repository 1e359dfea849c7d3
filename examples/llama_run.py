"""Load a Llama, generate text, fine-tune with ZeRO-3 and recompute, and resume in another layout.

python examples/llama.py                 # three simulated ranks
mpiexec -n 3 python examples/llama.py    # three processes

It needs the `models` extra, and downloads 270 MB unless --model is a folder.
"""

import json
from pathlib import Path

import click
from llama import Llama, plan

import gradsmith as gs
import gradsmith.distributed as dist

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "model*.safetensors", "model.safetensors.index.json"]
TEXT = (
    "A sharded tensor is an array that is cut into pieces, with one piece for each rank. "
    "The program that uses it gives the same values and the same gradients as the dense one."
)


def fetch(model):
    """The folder with the model's files."""
    if (folder := Path(model).expanduser()).is_dir():
        return folder
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(model, allow_patterns=FILES))


def build(folder, ranks, axis, rate=2e-4, recompute="none"):
    """The model and its optimizer: dense, tensor parallel (mp), or under ZeRO-3 (dp)."""
    with gs.LazyGuard():
        model = Llama(json.loads((folder / "config.json").read_bytes()), recompute)
    optimizer = gs.optimizer.AdamW(rate, parameters=model.parameters())
    if ranks:
        mesh = dist.ProcessMesh(list(range(ranks)), [axis])
        dist.parallelize(model, optimizer, mesh, plan(mesh, zero=3))
    model.load(folder)
    return model, optimizer


def train(model, optimizer, tokens, steps):
    """The loss of each step, on three windows of the text."""
    length = min(len(tokens) - 2, 32)
    windows = gs.to_tensor([tokens[start : start + length] for start in range(3)])
    for _ in range(steps):
        loss = model.loss(windows[:, :-1], windows[:, 1:])
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        yield loss.item()  # on every rank, though only one shows it


def state_of(model, optimizer):
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}


def say(text):
    if dist.get_rank() == 0:
        click.echo(text)


@click.command(help=__doc__.partition("\n")[0], context_settings={"show_default": True})
@click.option("--model", default=MODEL, help="A Hugging Face name, or a folder.")
@click.option("--ranks", type=click.IntRange(0), help="0 is dense. [default: all processes, or 3]")
@click.option("--prompt", default="A sharded tensor is")
@click.option("--tokens", type=click.IntRange(0), default=16, help="How many to generate.")
@click.option("--text", default=TEXT, show_default=False, help="What to fine-tune on.")
@click.option("--steps", type=click.IntRange(0), default=3, help="Before the checkpoint.")
@click.option("--checkpoint", type=click.Path(file_okay=False), default="build/llama-checkpoint")
def main(model, ranks, prompt, tokens, text, steps, checkpoint):
    if ranks is None:
        ranks = dist.get_world_size() if dist.get_world_size() > 1 else 3
    try:
        from tokenizers import Tokenizer

        folder = fetch(model)
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        by_heads = build(folder, ranks, "mp")
    except ImportError as error:
        raise click.ClickException(f"{error}; pip install '.[models]' in the clone") from None
    except Exception as error:  # the hub and the tokenizer have no narrower common class
        raise click.ClickException(f"cannot load {model}: {error}") from None
    start, lesson = tokenizer.encode(prompt).ids, tokenizer.encode(text).ids
    if not start or len(lesson) < 4:
        raise click.UsageError("--prompt needs at least one token, and --text four")

    say(f"before: {tokenizer.decode(by_heads[0].generate(start, tokens))!r}")
    if steps:
        by_batch = build(folder, ranks, "dp", recompute="full")
        for loss in train(*by_batch, lesson, steps):
            say(f"loss: {loss:.3f}")
        dist.save_state_dict(state_of(*by_batch), checkpoint)
        del by_batch
        dist.load_state_dict(state_of(*by_heads), checkpoint)
        say(f"resumed in another layout, loss: {next(train(*by_heads, lesson, 1)):.3f}")
        say(f"after: {tokenizer.decode(by_heads[0].generate(start, tokens))!r}")
