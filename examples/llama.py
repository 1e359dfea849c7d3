"""Llama as a plain dense model, with the names that Hugging Face gives its weights.

`plan` is all that `dist.parallelize` needs to shard it. `llama_run.py` generates and fine-tunes.
"""

import json
from pathlib import Path

import numpy as np
from safetensors import safe_open

import gradsmith as gs
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith import nn
from gradsmith.incubate.nn.functional import fused_rotary_position_embedding, swiglu

# What this model computes, under the names of the settings that would change it.
ARCHITECTURE = {"model_type": "llama", "hidden_act": "silu", "mlp_bias": False}
ARCHITECTURE |= {"attention_bias": False, "rope_type": "default"}
INIT = nn.initializer.Normal(std=0.02)


def linear(inputs, outputs):
    return nn.Linear(inputs, outputs, INIT, bias_attr=False)


def maybe_recompute(is_on, function, *inputs):
    return dist.fleet.utils.recompute(function, *inputs) if is_on else function(*inputs)


class Attend(nn.Layer):
    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


class Attention(nn.Layer):
    def __init__(self, config, recomputes):
        super().__init__()
        width, heads = config["hidden_size"], config["num_attention_heads"]
        self.size, self.recomputes = config.get("head_dim") or width // heads, recomputes
        self.base, shared = (
            config.get("rope_theta", 1e4),
            config.get("num_key_value_heads") or heads,
        )
        self.q_proj = linear(width, heads * self.size)
        self.k_proj = linear(width, shared * self.size)
        self.v_proj = linear(width, shared * self.size)
        self.attend = Attend()
        self.o_proj = linear(heads * self.size, width)

    def forward(self, x):
        parts = self.q_proj, self.k_proj, self.v_proj
        q, k, v = (part(x).reshape([0, 0, -1, self.size]) for part in parts)
        q, k, _ = fused_rotary_position_embedding(
            q, k, use_neox_rotary_style=False, rotary_emb_base=self.base
        )
        return self.o_proj(maybe_recompute(self.recomputes, self.attend, q, k, v).flatten(2))


class MLP(nn.Layer):
    def __init__(self, width, inner):
        super().__init__()
        self.gate_proj, self.up_proj = linear(width, inner), linear(width, inner)
        self.down_proj = linear(inner, width)

    def forward(self, x):
        return self.down_proj(swiglu(self.gate_proj(x), self.up_proj(x)))


class Block(nn.Layer):
    def __init__(self, config, recomputes_attention):
        super().__init__()
        width, epsilon = config["hidden_size"], config.get("rms_norm_eps", 1e-6)
        self.input_layernorm = nn.RMSNorm(width, epsilon)
        self.self_attn = Attention(config, recomputes_attention)
        self.post_attention_layernorm = nn.RMSNorm(width, epsilon)
        self.mlp = MLP(width, config["intermediate_size"])

    def forward(self, x):
        x = x + self.self_attn(self.input_layernorm(x))
        return x + self.mlp(self.post_attention_layernorm(x))


class Head(nn.Layer):
    def __init__(self, shape, tied):
        super().__init__()
        self.weight = self.create_parameter(shape, INIT) if tied is None else tied

    def forward(self, x):
        return gs.matmul(x, self.weight, transpose_y=True)


class Llama(nn.Layer):
    """Maps ids [batch, sequence] to logits. `recompute` is "none", "selective" or "full"."""

    def __init__(self, config, recompute="none"):
        super().__init__()
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        config = config | rope | {"rope_type": rope.get("rope_type", rope.get("type", "default"))}
        for name, value in ARCHITECTURE.items():
            if config.get(name, value) != value:
                raise ValueError(f"this model has {name}={value!r}, and not {config[name]!r}")
        shape, self.recompute = [config["vocab_size"], config["hidden_size"]], recompute
        self.embed_tokens = nn.Embedding(*shape, weight_attr=INIT)
        layers = range(config["num_hidden_layers"])
        self.layers = nn.LayerList(Block(config, recompute == "selective") for _ in layers)
        self.norm = nn.RMSNorm(shape[1], config.get("rms_norm_eps", 1e-6))
        tied = self.embed_tokens.weight if config.get("tie_word_embeddings") else None
        self.lm_head = Head(shape, tied)

    def forward(self, ids):
        x = self.embed_tokens(ids)
        for layer in self.layers:
            x = maybe_recompute(self.recompute == "full", layer, x)
        return self.lm_head(self.norm(x))

    def loss(self, ids, targets):
        return F.cross_entropy(self(ids).to("float32"), targets)

    @gs.no_grad()
    def generate(self, tokens, count):
        """`tokens` and `count` more, each the likeliest."""
        for _ in range(count):
            tokens = [*tokens, int(self(gs.to_tensor([tokens]))[0, -1].argmax())]
        return tokens

    def load(self, folder):
        """Read the weights one at a time, from one safetensors file or from several."""
        index = Path(folder, "model.safetensors.index.json")
        files = json.loads(index.read_bytes())["weight_map"] if index.exists() else {}
        gs.bfloat16  # noqa: B018 (this teaches NumPy the dtype)
        for name, weight in self.named_parameters():
            key = name if name.startswith("lm_head") else f"model.{name}"
            with safe_open(Path(folder, files.get(key, "model.safetensors")), "numpy") as file:
                array = np.asarray(file.get_tensor(key), weight.dtype)
            weight.set_value(array.T if "_proj" in name else array)


def plan(mesh, zero=0, sequence_parallel=False, virtual_stages=1, context="p2p"):
    """The config of `parallelize`, for those of the axes dp, mp, sep and pp that the mesh has."""
    by_layer = {
        r"layers\.\d+\.(self_attn\.[qkv]|mlp\.(gate|up))_proj": [dist.ColWiseParallel()],
        r"embed_tokens|lm_head|layers\.\d+\.(self_attn\.o|mlp\.down)_proj": [
            dist.RowWiseParallel()
        ],
    }
    if sequence_parallel:
        by_layer["embed_tokens"] = [dist.SequenceParallelBegin(need_transpose=False)]
        by_layer[r"layers\.\d+\.(self_attn|mlp)"] = [dist.SequenceParallelDisable(False)]
        by_layer["lm_head"] = [dist.SequenceParallelEnd(need_transpose=False)]
    by_position = {
        "embed_tokens": dist.PrepareContextParallel(context),
        r"layers\.\d+\.self_attn\.attend": dist.ContextParallel(context),
    }
    sharing = [axis for axis in ("dp", "sep") if axis in mesh.dim_names]
    parts = {
        "dp": ("dp_config", {"sharding_level": zero, "sharding_mesh_dim": sharing}),
        "mp": ("mp_config", {"parallelize_plan": by_layer}),
        "sep": ("cp_config", {"parallelize_plan": by_position}),
        "pp": ("pp_config", {"split_spec": "layers", "virtual_stages": virtual_stages}),
    }
    return dict(parts[axis] for axis in mesh.dim_names)


if __name__ == "__main__":
    from llama_run import main

    main()
