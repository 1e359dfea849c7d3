"""Attention as a layer."""

from __future__ import annotations

from typing import Any, NamedTuple

import gradsmith.generated as ops
from gradsmith.runtime import Tensor

from ._layer import Layer
from ._weighted import Linear
from .functional.flash_attention import _attend, _broadcast

_SWAP = (0, 2, 1, 3)


class MultiHeadAttention(Layer):
    """Projects to heads, attends, and projects back. Inputs are [batch, sequence, features]."""

    need_weights = False  # a layer from an older pickle lacks it

    class Cache(NamedTuple):
        """Earlier keys and values, [batch, heads, sequence, head_dim], which each call extends."""

        k: Tensor
        v: Tensor

    class StaticCache(NamedTuple):
        """Keys and values that stand in for those of a call, as an encoder's do."""

        k: Tensor
        v: Tensor

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"num_heads={num_heads} must divide embed_dim={embed_dim}")
        self.embed_dim, self.kdim, self.vdim = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.num_heads, self.head_dim, self.dropout = num_heads, embed_dim // num_heads, dropout
        self.need_weights = need_weights
        self.q_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)
        self.k_proj = Linear(self.kdim, embed_dim, weight_attr, bias_attr)
        self.v_proj = Linear(self.vdim, embed_dim, weight_attr, bias_attr)
        self.out_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)

    def _heads(self, x: Tensor) -> Tensor:
        return ops.reshape(x, (0, 0, self.num_heads, self.head_dim))

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The projected keys and values, as a cache holds them."""
        k, v = self._heads(self.k_proj(key)), self._heads(self.v_proj(value))
        return ops.transpose(k, _SWAP), ops.transpose(v, _SWAP)

    def gen_cache(self, key: Tensor, value: Tensor | None = None, type: Any = Cache) -> Any:
        """A `StaticCache` of the projections, or a `Cache`: of both as they are, or else empty."""
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if value is None:
            key = value = ops.zeros((key.shape[0], self.num_heads, 0, self.head_dim), key.dtype)
        return self.Cache(key, value)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Cache | StaticCache | None = None,
    ) -> Any:
        """The result alone, or followed by the weights if needed and the cache if given."""
        key, value = (query if x is None else x for x in (key, value))
        q = self._heads(self.q_proj(query))
        if cache is None:
            k, v = self._heads(self.k_proj(key)), self._heads(self.v_proj(value))
        else:
            if not isinstance(cache, self.StaticCache):
                pairs = zip(cache, self.compute_kv(key, value), strict=True)
                cache = self.Cache(*(ops.concat(pair, 2) for pair in pairs))
            k, v = (ops.transpose(x, _SWAP) for x in cache)
        if attn_mask is not None and attn_mask.dtype.kind in "iu":
            attn_mask = ops.cast(attn_mask, "bool")
        p = self.dropout if self.training else 0.0
        q, k, v = _broadcast(q, k, v, attn_mask)
        out, weights = _attend(q, k, v, attn_mask, dropout_p=p, with_weights=self.need_weights)
        out = self.out_proj(out.flatten(2))
        extras = [extra for extra in (weights, cache) if extra is not None]
        return (out, *extras) if extras else out
