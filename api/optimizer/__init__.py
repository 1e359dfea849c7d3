"""Optimizers and learning rate schedules, with Paddle's names, arguments and defaults."""

from . import lr
from ._base import Optimizer
from ._rules import SGD, Adam, AdamW, Momentum

__all__ = ["SGD", "Adam", "AdamW", "Momentum", "Optimizer", "lr"]
