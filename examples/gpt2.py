"""GPT-2, sharded as Megatron-LM shards it: load it, generate text, and fine-tune a few steps.

python examples/gpt2.py                 # two simulated ranks
mpiexec -n 2 python examples/gpt2.py    # two processes

It needs the `models` extra, and downloads 350 MB unless --model is a folder.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click
import numpy as np
from rich.progress import Progress
from safetensors import safe_open

import gradsmith as gs
import gradsmith.distributed as dist

FILES = ["config.json", "model.safetensors", "tokenizer.json"]
# What this model computes, under the names of the settings that would change it.
ARCHITECTURE = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}
TEXT = (
    "A sharded tensor is an array that is cut into pieces, with one piece for each rank. "
    "The program that uses it gives the same values and the same gradients as the dense one."
)
WHOLE, ROWS, COLUMNS = dist.Replicate(), dist.Shard(0), dist.Shard(1)


class GPT2:
    """Only `load` says where the weights lie. The rest is the code of the dense model."""

    def __init__(self, folder: Path, mesh: dist.ProcessMesh | None) -> None:
        self.config = json.loads((folder / "config.json").read_bytes())
        for name, value in ARCHITECTURE.items():
            if self.config.get(name, value) != value:
                raise ValueError(f"{folder} has {name}={self.config[name]!r}, and not {value!r}")
        self.mesh = mesh
        self.weights = self.load(folder / "model.safetensors")

    def placed(self, data: Any, placement: dist.Placement) -> gs.Tensor:
        if self.mesh is None:
            return gs.to_tensor(data, stop_gradient=False)
        return dist.shard_tensor(data, self.mesh, [placement], stop_gradient=False)

    def load(self, file: Path) -> dict[str, gs.Tensor]:
        width = self.config["n_embd"]
        inner = self.config.get("n_inner") or 4 * width
        norm = {"weight": ([width], WHOLE), "bias": ([width], WHOLE)}
        block = {
            "ln_1": norm,
            "attn.c_attn": {"weight": ([width, 3 * width], WHOLE), "bias": ([3 * width], WHOLE)},
            "attn.c_proj": {"weight": ([width, width], ROWS), "bias": ([width], WHOLE)},
            "ln_2": norm,
            "mlp.c_fc": {"weight": ([width, inner], COLUMNS), "bias": ([inner], ROWS)},
            "mlp.c_proj": {"weight": ([inner, width], ROWS), "bias": ([width], WHOLE)},
        }
        layers = {
            "wte": {"weight": ([self.config["vocab_size"], width], ROWS)},
            "wpe": {"weight": ([self.config["n_positions"], width], WHOLE)},
            "ln_f": norm,
        }
        for number in range(self.config["n_layer"]):
            layers |= {f"h.{number}.{name}": layer for name, layer in block.items()}
        weights = {
            f"{name}.{part}": self.placed(np.broadcast_to(np.float32(0), shape), placement)
            for name, layer in layers.items()
            for part, (shape, placement) in layer.items()
        }
        with safe_open(file, "numpy") as opened:
            is_prefixed = "transformer.wte.weight" in opened.keys()  # noqa: SIM118 (not a dict)
        dist.load_state_dict({"transformer": weights} if is_prefixed else weights, file)

        # The file has queries, keys and values side by side. Each is cut by heads on its own.
        for name in [name for name in weights if "c_attn" in name]:
            for letter, third in zip(
                "qkv", np.split(weights.pop(name).numpy(), 3, -1), strict=True
            ):
                weights[name.replace("c_attn", letter)] = self.placed(third, dist.Shard(-1))
        return weights

    def linear(self, x: gs.Tensor, name: str) -> gs.Tensor:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def norm(self, x: gs.Tensor, name: str) -> gs.Tensor:
        scale, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return gs.ops.layer_norm(x, scale, bias, self.config.get("layer_norm_epsilon", 1e-5), 2)

    def attention(self, x: gs.Tensor, name: str) -> gs.Tensor:
        batch, length, width = x.shape
        heads = [batch, length, self.config["n_head"], width // self.config["n_head"]]
        q, k, v = (self.linear(x, f"{name}.{letter}").reshape(heads) for letter in "qkv")
        mixed = gs.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.linear(mixed.reshape([batch, length, width]), f"{name}.c_proj")

    def __call__(self, tokens: np.ndarray, last_only: bool = False) -> gs.Tensor:
        """The logits for a batch of tokens. They are sharded along the vocabulary."""
        vocabulary, positions = self.weights["wte.weight"], np.arange(tokens.shape[1])
        x = gs.ops.embedding(gs.to_tensor(tokens), vocabulary)
        x = x + gs.ops.embedding(gs.to_tensor(positions), self.weights["wpe.weight"])
        for name in (f"h.{number}" for number in range(self.config["n_layer"])):
            x = x + self.attention(self.norm(x, f"{name}.ln_1"), f"{name}.attn")
            hidden = self.linear(self.norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc")
            x = x + self.linear(gs.ops.gelu(hidden, True), f"{name}.mlp.c_proj")
        x = x[:, -1:] if last_only else x
        return gs.ops.matmul(self.norm(x, "ln_f"), vocabulary, False, True)

    def loss(self, tokens: np.ndarray) -> gs.Tensor:
        """The mean cross entropy of each next token."""
        labels = gs.to_tensor(tokens[:, 1:, None])
        return gs.ops.cross_entropy_with_softmax(self(tokens[:, :-1]), labels)[1].mean()

    @gs.no_grad()
    def generate(self, tokens: list[int], count: int) -> list[int]:
        """`tokens` and `count` more, each the likeliest."""
        for _ in range(count):
            logits = self(np.array([tokens[-self.config["n_positions"] :]]), last_only=True)
            tokens = [*tokens, int(logits.numpy().argmax())]
        return tokens


def fine_tune(model: GPT2, tokens: list[int], steps: int, rate: float) -> list[float]:
    """The loss of each step. The steps take turns over windows of the text."""
    optimizer = gs.optimizer.AdamW(rate, parameters=list(model.weights.values()))
    length = min(model.config["n_positions"], 128)
    starts, losses = range(0, len(tokens) - 1, length), []
    with Progress(disable=dist.get_rank() > 0) as progress:
        bar = progress.add_task("fine-tuning", total=steps)
        for step in range(steps):
            start = starts[step % len(starts)]
            loss = model.loss(np.array([tokens[start : start + length + 1]]))
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            losses.append(loss.item())  # on every rank, though only one shows it
            progress.update(bar, advance=1, description=f"fine-tuning, loss {losses[-1]:.3f}")
    return losses


def fetch(model: str) -> Path:
    """The folder with the model's files."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        from huggingface_hub import snapshot_download

        folder = Path(snapshot_download(model, allow_patterns=FILES))
    for name in FILES:
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{folder} lacks {name}")
    return folder


def say(text: str) -> None:
    if dist.get_rank() == 0:
        click.echo(text)


@click.command(help=__doc__.partition("\n")[0], context_settings={"show_default": True})
@click.option("--model", default="distilbert/distilgpt2", help="A Hugging Face name, or a folder.")
@click.option("--ranks", type=click.IntRange(0), help="0 is dense. [default: all processes, or 2]")
@click.option("--prompt", default="A sharded tensor is")
@click.option("--tokens", type=click.IntRange(0), default=16, help="How many to generate.")
@click.option("--text", default=TEXT, show_default=False, help="What to fine-tune on.")
@click.option("--steps", type=click.IntRange(0), default=5)
@click.option("--rate", type=click.FloatRange(0), default=2e-4, help="The learning rate.")
def main(
    model: str, ranks: int | None, prompt: str, tokens: int, text: str, steps: int, rate: float
) -> None:
    if ranks is None:
        ranks = dist.get_world_size() if dist.get_world_size() > 1 else 2
    try:
        from tokenizers import Tokenizer

        mesh = dist.ProcessMesh(list(range(ranks)), ["mp"]) if ranks else None
        folder = fetch(model)
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        gpt2 = GPT2(folder, mesh)
    except ImportError as error:
        raise click.ClickException(f"{error}; pip install '.[models]' in the clone") from None
    except Exception as error:  # the hub and the tokenizer have no narrower common class
        raise click.ClickException(f"cannot load {model}: {error}") from None
    start, lesson = tokenizer.encode(prompt).ids, tokenizer.encode(text).ids
    if not start or len(lesson) < 2:
        raise click.UsageError("--prompt needs at least one token, and --text two")

    say(f"the vocabulary: {gpt2.weights['wte.weight']!r}" if mesh else "dense")
    say(f"before: {tokenizer.decode(gpt2.generate(start, tokens))!r}")
    if steps:
        losses = fine_tune(gpt2, lesson, steps, rate)
        say("losses: " + " ".join(f"{loss:.3f}" for loss in losses))
        say(f"after: {tokenizer.decode(gpt2.generate(start, tokens))!r}")


if __name__ == "__main__":
    main()
