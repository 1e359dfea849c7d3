"""A `Transformer` as layers of real ops, with Hugging Face's names, and its sharding."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gradsmith.distributed as dist
import gradsmith.generated as ops
import gradsmith.nn.functional as F
from gradsmith import nn
from gradsmith.incubate.nn.functional import fused_rotary_position_embedding, swiglu
from gradsmith.runtime import Tensor

from ._layout import Layout
from ._transformer import Transformer

_DROPOUT = 0.1
_INIT = nn.initializer.Constant(0.0)  # the layers only ever run without data


def _linear(inputs: int, outputs: int, has_bias: bool) -> nn.Layer:
    return nn.Linear(inputs, outputs, _INIT, bias_attr=None if has_bias else False)


def _norm(model: Transformer) -> nn.Layer:
    return nn.LayerNorm(model.hidden) if model.arch == "gpt" else nn.RMSNorm(model.hidden, 1e-6)


def _dropout(model: Transformer) -> float:
    return _DROPOUT if model.arch == "gpt" else 0.0


def maybe_recompute(is_on: bool, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    return dist.fleet.utils.recompute(function, *inputs) if is_on else function(*inputs)


class Attend(nn.Layer):
    def __init__(self, is_fused: bool, dropout: float) -> None:
        super().__init__()
        self.is_fused, self.dropout = is_fused, dropout

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if self.is_fused:
            return F.scaled_dot_product_attention(q, k, v, None, self.dropout, is_causal=True)
        if (group := q.shape[2] // k.shape[2]) > 1:
            k, v = (x.repeat_interleave(group, 2) for x in (k, v))
        q, k, v = (ops.transpose(x, (0, 2, 1, 3)) for x in (q, k, v))
        # Megatron's softmax kernel scales and masks as it goes, so those cost no op of their own.
        weights = F.dropout(ops.softmax(ops.matmul(q, k, False, True), -1), self.dropout)
        return ops.transpose(ops.matmul(weights, v), (0, 2, 1, 3))


class Attention(nn.Layer):
    def __init__(self, model: Transformer, layout: Layout) -> None:
        super().__init__()
        assert model.head_dim is not None
        self.size, self.rotates = model.head_dim, model.arch == "llama"
        self.recomputes = layout.recompute == "selective"
        has_bias = model.biases in ("qkv", "attention", "all")
        self.q_proj = _linear(model.hidden, model.heads * self.size, has_bias)
        self.k_proj = _linear(model.hidden, model.kv_heads * self.size, has_bias)
        self.v_proj = _linear(model.hidden, model.kv_heads * self.size, has_bias)
        self.q_norm = nn.RMSNorm(self.size) if model.qk_norm else None
        self.k_norm = nn.RMSNorm(self.size) if model.qk_norm else None
        self.attend = Attend(layout.flash, _dropout(model))
        has_bias = model.biases in ("attention", "all")
        self.o_proj = _linear(model.heads * self.size, model.hidden, has_bias)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.q_proj, self.k_proj, self.v_proj
        q, k, v = (part(x).reshape([0, 0, -1, self.size]) for part in parts)
        if self.q_norm is not None and self.k_norm is not None:
            q, k = self.q_norm(q), self.k_norm(k)
        if self.rotates:
            q, k, _ = fused_rotary_position_embedding(q, k, use_neox_rotary_style=False)
        return self.o_proj(maybe_recompute(self.recomputes, self.attend, q, k, v).flatten(2))


class MLP(nn.Layer):
    def __init__(self, model: Transformer) -> None:
        super().__init__()
        has_bias, is_gated = model.biases in ("mlp", "all"), model.arch == "llama"
        self.gate_proj = _linear(model.hidden, model.ffn, has_bias) if is_gated else None
        self.up_proj = _linear(model.hidden, model.ffn, has_bias)
        self.down_proj = _linear(model.ffn, model.hidden, has_bias)

    def forward(self, x: Tensor) -> Tensor:
        if self.gate_proj is None:
            return self.down_proj(F.gelu(self.up_proj(x), approximate=True))
        return self.down_proj(swiglu(self.gate_proj(x), self.up_proj(x)))


class Block(nn.Layer):
    def __init__(self, model: Transformer, layout: Layout) -> None:
        super().__init__()
        self.dropout = _dropout(model)
        self.input_layernorm = _norm(model)
        self.self_attn = Attention(model, layout)
        self.post_attention_layernorm = _norm(model)
        self.mlp = MLP(model)

    def forward(self, x: Tensor) -> Tensor:
        x = x + F.dropout(self.self_attn(self.input_layernorm(x)), self.dropout)
        return x + F.dropout(self.mlp(self.post_attention_layernorm(x)), self.dropout)


class Head(nn.Layer):
    def __init__(self, model: Transformer, tied: Tensor | None) -> None:
        super().__init__()
        shape = [model.vocab, model.hidden]
        self.weight = self.create_parameter(shape, _INIT) if tied is None else tied

    def forward(self, x: Tensor) -> Tensor:
        return ops.matmul(x, self.weight, False, True)


class Network(nn.Layer):
    """It has no `forward`: its user calls `embed`, the layers and `loss`, and looks in between."""

    def __init__(self, model: Transformer, layout: Layout, seq: int) -> None:
        super().__init__()
        self.dropout = _dropout(model)
        self.embed_tokens = nn.Embedding(model.vocab, model.hidden, weight_attr=_INIT)
        is_learned = model.arch == "gpt"
        self.positions = self.create_parameter([seq, model.hidden], _INIT) if is_learned else None
        self.layers = nn.LayerList(Block(model, layout) for _ in range(model.layers))
        self.norm = _norm(model)
        self.lm_head = Head(model, self.embed_tokens.weight if model.tied else None)

    def embed(self, ids: Tensor) -> Tensor:
        x = self.embed_tokens(ids)
        return x if self.positions is None else F.dropout(x + self.positions, self.dropout)

    def logits(self, x: Tensor) -> Tensor:
        return self.lm_head(self.norm(x)).to("float32")


def config_of(layout: Layout) -> dict[str, dict[str, Any]]:
    """What `parallelize` takes, for a model with these names."""
    sharing = ["dp", "sep"] if layout.cp > 1 else "dp"
    config: dict[str, dict[str, Any]] = {
        "dp_config": {"sharding_level": layout.zero, "sharding_mesh_dim": sharing}
    }
    if layout.tp > 1:
        plans: dict[str, Any] = {
            r"layers\.\d+\.(self_attn\.[qkv]|mlp\.(gate|up))_proj": dist.ColWiseParallel(),
            r"embed_tokens|lm_head|layers\.\d+\.(self_attn\.o|mlp\.down)_proj": (
                dist.RowWiseParallel()
            ),
        }
        if layout.sequence_parallel:
            plans["embed_tokens"] = dist.SequenceParallelBegin(need_transpose=False)
            plans[r"layers\.\d+\.(self_attn|mlp)"] = dist.SequenceParallelDisable(False)
            plans["lm_head"] = dist.SequenceParallelEnd(need_transpose=False)
        config["mp_config"] = {"parallelize_plan": plans}
    if layout.cp > 1:
        plans = {
            "embed_tokens": dist.PrepareContextParallel("p2p"),
            r"layers\.\d+\.self_attn\.attend": dist.ContextParallel("p2p"),
        }
        config["cp_config"] = {"parallelize_plan": plans}
    if layout.pp > 1:
        config["pp_config"] = {"split_spec": "layers", "virtual_stages": layout.virtual_stages}
    return config
