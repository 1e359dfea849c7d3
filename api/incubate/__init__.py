"""Paddle's home for fused ops."""

from . import nn

__all__ = ["nn"]
