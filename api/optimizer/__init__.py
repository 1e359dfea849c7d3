"""Optimizers and learning rate schedules, with Paddle's names, arguments and defaults."""

import gradsmith._names  # noqa: F401 (gives Tensor its methods)

from . import lr
from ._base import Optimizer
from ._rules import SGD, Adam, AdamW, Momentum

__all__ = ["SGD", "Adam", "AdamW", "Momentum", "Optimizer", "lr"]
