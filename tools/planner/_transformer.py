"""The dimensions of a dense decoder."""

from __future__ import annotations

import os
from dataclasses import dataclass

from gradsmith.report._fields import check_choice, check_counts, check_flags

from ._config import read_config

BIASES = ("none", "qkv", "attention", "mlp", "all")


@dataclass(frozen=True)
class Transformer:
    """`"llama"` has RMS norms, rotary positions and a gated MLP of three matrices. `"gpt"` has
    layer norms, learned positions, an MLP of two matrices, dropout, biases and tied embeddings.

    A field that is None takes the usual value for `arch`.
    """

    layers: int
    hidden: int
    heads: int
    kv_heads: int
    ffn: int
    vocab: int
    arch: str = "llama"
    tied: bool | None = None
    head_dim: int | None = None
    biases: str | None = None  # the projections that have one
    qk_norm: bool = False  # whether each head's queries and keys are normalized
    window: int | None = None  # of sliding attention, which is priced as if it saw every key

    def __post_init__(self) -> None:
        check_counts(self, "layers", "hidden", "heads", "kv_heads", "ffn", "vocab")
        check_choice(self, "arch", ("llama", "gpt"))
        if self.heads % self.kv_heads:
            raise ValueError(
                f"Transformer: kv_heads={self.kv_heads} must divide heads={self.heads}"
            )
        if self.head_dim is None and self.hidden % self.heads:
            raise ValueError(
                f"Transformer: heads={self.heads} must divide hidden={self.hidden}, "
                "or else give head_dim"
            )
        is_gpt = self.arch == "gpt"
        usual = {"tied": is_gpt, "biases": "all" if is_gpt else "none"}
        for name, value in (usual | {"head_dim": self.hidden // self.heads}).items():
            if vars(self)[name] is None:
                vars(self)[name] = value
        check_counts(self, "head_dim", *(() if self.window is None else ("window",)))
        check_flags(self, "tied", "qk_norm")
        check_choice(self, "biases", BIASES)
        if not is_gpt and vars(self)["head_dim"] % 2:
            raise ValueError(
                f"Transformer: rotary positions need an even head_dim, not {self.head_dim}"
            )

    @classmethod
    def from_config(cls, path: str | os.PathLike[str]) -> Transformer:
        """Read Hugging Face's `config.json`, or the one in a folder."""
        try:
            return cls(**read_config(path))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
