"""Attention under the name that Paddle has from xFormers."""

from __future__ import annotations

from gradsmith.nn.functional.flash_attention import scaled_dot_product_attention
from gradsmith.runtime import Tensor

__all__ = ["memory_efficient_attention"]


def memory_efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None = None,
    p: float = 0.0,
    scale: float | None = None,
    training: bool = True,
) -> Tensor:
    """Attention over [batch, sequence, heads, head_dim], with a tensor added to the scores."""
    return scaled_dot_product_attention(
        query, key, value, attn_bias, p, False, training, None, scale
    )
