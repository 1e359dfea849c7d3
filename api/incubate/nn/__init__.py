"""Fused building blocks of layers."""

from . import functional, memory_efficient_attention

__all__ = ["functional", "memory_efficient_attention"]
