"""Measures of a model's answers."""

import gradsmith as gs
from gradsmith.runtime import Tensor

__all__ = ["accuracy"]


def accuracy(input: Tensor, label: Tensor, k: int = 1, *, name: str | None = None) -> Tensor:
    """The share of rows of `input` whose label is among the `k` highest scores."""
    return gs.ops.accuracy(*gs.topk(input.detach(), k), label)[0]
