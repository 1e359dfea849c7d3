"""Checks of PyTorch code under DTensor. This package needs the `torch` extra."""

from . import _private  # noqa: F401
from ._audit import audit, check
from ._findings import Finding, Report

__all__ = ["Finding", "Report", "audit", "check"]
