"""Read the fields of a `Transformer` from Hugging Face's `config.json`."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

_MOST_BYTES = 2**20
_REQUIRED: Any = object()


class _Config(dict[str, Any]):
    def count(self, key: str, default: Any = _REQUIRED) -> Any:
        value = self.get(key)
        if value is None:
            if default is _REQUIRED:
                raise ValueError(f"it lacks {key!r}")
            return default
        is_whole = type(value) is int or (type(value) is float and value.is_integer())
        if not is_whole or value < 1:
            raise ValueError(f"{key!r} must be a whole number above 0, not {json.dumps(value)}")
        return int(value)

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.get(key)
        if value is not None and type(value) is not bool:
            raise ValueError(f"{key!r} must be true or false, not {json.dumps(value)}")
        return default if value is None else value


def _llama(config: _Config, kv_heads: int | None = None) -> dict[str, Any]:
    """`kv_heads` is the library's default for a key that is absent. A null means all heads."""
    heads = config.count("num_attention_heads")
    default = heads if "num_key_value_heads" in config else kv_heads or heads
    biases = {(0, 0): "none", (1, 0): "attention", (0, 1): "mlp", (1, 1): "all"}
    return {
        "layers": config.count("num_hidden_layers"),
        "hidden": config.count("hidden_size"),
        "heads": heads,
        "kv_heads": config.count("num_key_value_heads", default),
        "ffn": config.count("intermediate_size"),
        "vocab": config.count("vocab_size"),
        "tied": config.flag("tie_word_embeddings"),
        "head_dim": config.count("head_dim", None),
        "biases": biases[config.flag("attention_bias"), config.flag("mlp_bias")],
    }


def _mistral(config: _Config) -> dict[str, Any]:
    return _llama(config, 8) | {"window": config.count("sliding_window", None)}


def _qwen(config: _Config) -> dict[str, Any]:
    """The first Qwen counts both halves of its gated MLP."""
    own = {"ffn": config.count("intermediate_size") // 2, "biases": "qkv"}
    return _llama(config) | own | {"head_dim": config.count("kv_channels", None)}


def _qwen2(config: _Config) -> dict[str, Any]:
    window = config.count("sliding_window", None) if config.flag("use_sliding_window") else None
    return _llama(config, 32) | {"biases": "qkv", "window": window}


def _qwen3(config: _Config) -> dict[str, Any]:
    own = {"head_dim": config.count("head_dim", 128), "qk_norm": True}
    return _qwen2(config) | own | {"biases": _llama(config)["biases"]}


def _gpt2(config: _Config) -> dict[str, Any]:
    if config.flag("add_cross_attention"):
        raise ValueError("this gpt2 has cross-attention, which the planner cannot describe")
    hidden, heads = config.count("n_embd"), config.count("n_head")
    return {
        "layers": config.count("n_layer"),
        "hidden": hidden,
        "heads": heads,
        "kv_heads": heads,
        "ffn": config.count("n_inner", 4 * hidden),
        "vocab": config.count("vocab_size"),
        "arch": "gpt",
        "tied": config.flag("tie_word_embeddings", True),
    }


_FAMILIES: dict[str, Callable[[_Config], dict[str, Any]]] = {
    "llama": _llama,
    "mistral": _mistral,
    "qwen": _qwen,
    "qwen2": _qwen2,
    "qwen3": _qwen3,
    "gpt2": _gpt2,
}


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    file = Path(path).expanduser()
    with (file / "config.json" if file.is_dir() else file).open("rb") as opened:
        data = opened.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise ValueError("it is over 1 MiB, so it is no config.json; give that file or its folder")
    try:
        config = json.loads(data, object_pairs_hook=_without_clashes)
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if not isinstance(config, _Config):
        raise ValueError("it must hold one JSON object, as a model's config.json does")
    kind, known = config.get("model_type"), ", ".join(_FAMILIES)
    if kind is None:
        raise ValueError(f"it lacks 'model_type', which must be one of {known}")
    for key in sorted(config, key=len):  # each family has keys of its own that count them
        if "experts" in key.split("_") and config[key] not in (None, 0, 1):
            raise ValueError(
                f"{kind!r} is a mixture of experts ({key} is {config[key]!r}), "
                "and the planner describes only dense models"
            )
    if not isinstance(kind, str) or kind not in _FAMILIES:
        raise ValueError(
            f"the planner cannot describe the model_type {kind!r}; it knows {known}. "
            "For a dense model like those, give planner.Transformer its dimensions"
        )
    return _FAMILIES[kind](config)


def _without_clashes(pairs: list[tuple[str, Any]]) -> _Config:
    config = _Config()
    for key, value in pairs:
        if json.dumps(config.setdefault(key, value)) != json.dumps(value):
            raise ValueError(f"it gives {key!r} twice, as {config[key]!r} and as {value!r}")
    return config
