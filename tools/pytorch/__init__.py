"""Checks of PyTorch code under DTensor. This package needs the `torch` extra."""

from . import _private  # noqa: F401
