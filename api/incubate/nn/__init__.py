"""Fused building blocks of layers."""

from . import functional

__all__ = ["functional"]
