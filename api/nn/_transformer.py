"""The encoder and decoder of "Attention Is All You Need", over [batch, sequence, features]."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Any, ClassVar

import gradsmith.generated as ops
from gradsmith._functions.settings import get_default_dtype
from gradsmith.runtime import Tensor

from . import functional as F
from ._attention import MultiHeadAttention
from ._containers import LayerList
from ._layer import Layer
from ._parameter import _as_attr
from ._stateless import Dropout
from ._weighted import LayerNorm, Linear


def _for_each_part(attr: Any, parts: int) -> list[Any]:
    if isinstance(attr, (list, tuple)):
        if len(attr) != parts:
            raise ValueError(
                f"expected one attr, or one for each of {parts} parts, not {len(attr)}"
            )
        return list(attr)
    if attr is False or not (attr := _as_attr(attr)).name:
        return [attr] * parts
    return [replace(attr, name=f"{attr.name}_{part}") for part in range(parts)]


class _Block(Layer):
    """Attentions and then a feed-forward part, each with a residual, a dropout and a norm."""

    _attentions: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        # Subclasses read and change this, as Paddle's do, and a stack builds its layers from it.
        config = {k: v for k, v in locals().items() if k not in ("self", "__class__")}
        super().__init__()
        self._config, self.normalize_before = config, normalize_before
        parts = range(1, len(self._attentions) + 2)
        weights, biases = (_for_each_part(attr, len(parts)) for attr in (weight_attr, bias_attr))
        p = dropout if attn_dropout is None else attn_dropout
        for name, weight, bias in zip(self._attentions, weights, biases, strict=False):
            self.add_sublayer(
                name, MultiHeadAttention(d_model, nhead, p, weight_attr=weight, bias_attr=bias)
            )
        self.linear1 = Linear(d_model, dim_feedforward, weights[-1], biases[-1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[-1], biases[-1])
        for part in parts:
            self.add_sublayer(f"norm{part}", LayerNorm(d_model, layer_norm_eps))
        for part in parts:
            self.add_sublayer(f"dropout{part}", Dropout(dropout))
        self.activation = getattr(F, activation)

    def _enter(self, part: int, x: Tensor) -> Tensor:
        return getattr(self, f"norm{part}")(x) if self.normalize_before else x

    def _leave(self, part: int, x: Tensor, change: Tensor) -> Tensor:
        x = x + getattr(self, f"dropout{part}")(change)
        return x if self.normalize_before else getattr(self, f"norm{part}")(x)

    def _attend(self, part: int, x: Tensor, memory: Any, mask: Any, cache: Any) -> Any:
        query, attention = self._enter(part, x), getattr(self, self._attentions[part - 1])
        source = query if memory is None else memory
        out = attention(query, source, source, mask, cache)
        change, cache = (out, None) if cache is None else out
        return self._leave(part, x, change), cache

    def _feed_forward(self, part: int, x: Tensor) -> Tensor:
        hidden = self.dropout(self.activation(self.linear1(self._enter(part, x))))
        return self._leave(part, x, self.linear2(hidden))


class TransformerEncoderLayer(_Block):
    """Self-attention and a feed-forward part. Given a cache, it also returns the longer one."""

    _attentions = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        x, cache = self._attend(1, src, None, src_mask, cache)
        x = self._feed_forward(2, x)
        return x if cache is None else (x, cache)

    def gen_cache(self, src: Tensor) -> Any:
        return self.self_attn.gen_cache(src)


class TransformerDecoderLayer(_Block):
    """Self-attention, attention to the memory, and a feed-forward part."""

    _attentions = "self_attn", "cross_attn"

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        own, static = cache or (None, None)
        x, own = self._attend(1, tgt, None, tgt_mask, own)
        x, static = self._attend(2, x, memory, memory_mask, static)
        x = self._feed_forward(3, x)
        return x if cache is None else (x, (own, static))

    def gen_cache(self, memory: Tensor) -> Any:
        """An empty cache of its own keys and values, and one of the memory's."""
        static = self.cross_attn.gen_cache(memory, memory, MultiHeadAttention.StaticCache)
        return self.self_attn.gen_cache(memory), static


class _Blocks(Layer):
    def __init__(self, first: Layer, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        self.layers = LayerList(
            type(first)(**first._config) if depth else first for depth in range(num_layers)
        )
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Tensor, *more: Tensor, cache: Sequence[Any] | None, **masks: Any) -> Any:
        caches = []
        for depth, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *more, **masks)
            else:
                x, longer = layer(x, *more, **masks, cache=cache[depth])
                caches.append(longer)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)


class TransformerEncoder(_Blocks):
    """The layer given, further ones like it with weights of their own, and perhaps a norm."""

    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        return self._run(src, src_mask=src_mask, cache=cache)

    def gen_cache(self, src: Tensor) -> list[Any]:
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_Blocks):
    """The layer given, further ones like it with weights of their own, and perhaps a norm."""

    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        return self._run(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask, cache=cache)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches, strict=True)) if do_zip else caches


def _for_parts(attr: Any, *places: int) -> Any:
    """A list has self-attention first, the feed-forward part last, and cross-attention between."""
    if not isinstance(attr, (list, tuple)):
        return attr
    if not 1 <= len(attr) <= 3:
        raise ValueError(f"expected one attr, or a list of 1 to 3, not of {len(attr)}")
    three = attr[0], attr[len(attr) // 3], attr[-1]
    return [three[place] for place in places]


class Transformer(Layer):
    """An encoder, and a decoder that attends to its result."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead = d_model, nhead

        def block(kind: type[_Block], *places: int) -> _Block:
            options = dropout, activation, attn_dropout, act_dropout, normalize_before
            weights, biases = (_for_parts(attr, *places) for attr in (weight_attr, bias_attr))
            return kind(d_model, nhead, dim_feedforward, *options, weights, biases)

        if custom_encoder is None:
            first = block(TransformerEncoderLayer, 0, 2)
            custom_encoder = TransformerEncoder(first, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            first = block(TransformerDecoderLayer, 0, 1, 2)
            custom_decoder = TransformerDecoder(first, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder = custom_encoder, custom_decoder

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        memory = self.encoder(src, src_mask=src_mask)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int) -> Tensor:
        """The mask that hides later positions: -inf above the diagonal, and 0 elsewhere."""
        return ops.triu(ops.full([length, length], -inf, get_default_dtype()), 1)
