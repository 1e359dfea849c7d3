"""The model of `examples/llama.py` as a PyTorch user writes it, with the same names."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, shared: int) -> None:
        super().__init__()
        self.size = width // heads
        self.q_proj, self.o_proj = (nn.Linear(width, width, False) for _ in range(2))
        self.k_proj, self.v_proj = (nn.Linear(width, shared * self.size, False) for _ in range(2))

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        parts = self.q_proj, self.k_proj, self.v_proj
        q, k, v = (part(x).unflatten(2, (-1, self.size)).transpose(1, 2) for part in parts)
        q, k = (each * cos + each.roll(self.size // 2, -1) * sin for each in (q, k))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return self.o_proj(mixed.transpose(1, 2).flatten(2))


class MLP(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.gate_proj, self.up_proj = (nn.Linear(width, inner, False) for _ in range(2))
        self.down_proj = nn.Linear(inner, width, False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class Block(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, epsilon = config["hidden_size"], config["rms_norm_eps"]
        heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.input_layernorm = nn.RMSNorm(width, epsilon)
        self.self_attn = Attention(width, *heads)
        self.post_attention_layernorm = nn.RMSNorm(width, epsilon)
        self.mlp = MLP(width, config["intermediate_size"])

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), cos, sin)
        return x + self.mlp(self.post_attention_layernorm(x))


class Llama(nn.Module):
    """With tied embeddings, for sequences of one length."""

    def __init__(self, config: dict[str, Any], length: int) -> None:
        super().__init__()
        width = config["hidden_size"]
        self.embed_tokens = nn.Embedding(config["vocab_size"], width)
        self.layers = nn.ModuleList(Block(config) for _ in range(config["num_hidden_layers"]))
        self.norm = nn.RMSNorm(width, config["rms_norm_eps"])
        half = width // config["num_attention_heads"] // 2
        rates = config["rope_theta"] ** -(torch.arange(half) / half)
        angles = torch.outer(torch.arange(length), rates)
        self.cos, self.sin = angles.cos().repeat(1, 2), torch.cat([-angles.sin(), angles.sin()], 1)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.embed_tokens(ids)
        for layer in self.layers:
            x = layer(x, self.cos, self.sin)
        return F.linear(self.norm(x), self.embed_tokens.weight).flatten(0, 1)
