"""Measures of a model's answers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

import gradsmith as gs
from gradsmith._left_out import explain_missing
from gradsmith.runtime import Array, Tensor

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]


def accuracy(input: Tensor, label: Tensor, k: int = 1, *, name: str | None = None) -> Tensor:
    """The share of rows of `input` whose label is among the `k` highest scores."""
    return gs.ops.accuracy(*gs.topk(input.detach(), k), label)[0]


class Metric(ABC):
    """A measure over many batches: `update(compute(...))` for each, and then `accumulate()`."""

    @abstractmethod
    def name(self) -> Any: ...

    @abstractmethod
    def reset(self) -> None:
        """Forget all batches."""

    @abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> Any:
        """Count a batch, given as tensors or arrays."""

    @abstractmethod
    def accumulate(self) -> Any:
        """The measure of the batches so far, which is 0 if there is nothing to measure."""

    def compute(self, *args: Any, **kwargs: Any) -> Any:
        """What `update` needs of a model's outputs and the labels."""
        return args


def _share(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else 0.0


class Accuracy(Metric):
    """How often the label is among the k highest scores, for each k of `topk`."""

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None) -> None:
        self.topk, self.maxk, self._name = topk, max(topk), name or "acc"
        self.reset()

    def name(self) -> list[str]:
        return [self._name] if self.maxk == 1 else [f"{self._name}_top{k}" for k in self.topk]

    def reset(self) -> None:
        self._hits, self._count = np.zeros(len(self.topk)), 0

    def compute(self, pred: Tensor, label: Tensor, *args: Any) -> Tensor:
        """1 where a row's next best class is its label, which is an index or one-hot."""
        _, best = gs.topk(pred.detach(), min(self.maxk, pred.shape[-1]))
        if label.shape == pred.shape and pred.shape[-1] > 1:
            label = label.argmax(-1)
        return (best == label.reshape([*pred.shape[:-1], 1])).astype("float32")

    def update(self, correct: Any, *args: Any) -> Any:
        """Gives the accuracy of this batch."""
        rows = np.asarray(correct, np.float64).reshape(-1, correct.shape[-1])
        hits = [rows[:, :k].sum() for k in self.topk]
        self._hits, self._count = self._hits + hits, self._count + len(rows)
        return self._shares(hits, len(rows))

    def accumulate(self) -> Any:
        return self._shares(self._hits, self._count)

    def _shares(self, hits: Any, count: int) -> Any:
        shares = [_share(each, count) for each in hits]
        return shares if len(shares) > 1 else shares[0]


def _paired(scores: Any, labels: Any) -> tuple[Array, Array]:
    """A score for each sample, and whether the sample is positive."""
    scores, labels = np.asarray(scores, np.float64).ravel(), np.asarray(labels).ravel()
    if len(scores) != len(labels):
        raise ValueError(
            f"each of {len(labels)} labels needs one score, but there are {len(scores)}"
        )
    return scores, labels == 1


class _Binary(Metric):
    """Counts true and false positives and false negatives. A score from 0.5 on means positive."""

    def __init__(self, name: str | None = None) -> None:
        self._name = name
        self.reset()

    def reset(self) -> None:
        self.tp = self.fp = self.fn = 0

    def update(self, preds: Any, labels: Any) -> None:
        scores, actual = _paired(preds, labels)
        said = scores >= 0.5
        self.tp += int((said & actual).sum())
        self.fp += int((said & ~actual).sum())
        self.fn += int((~said & actual).sum())


class Precision(_Binary):
    """The share of positive answers that are right."""

    def name(self) -> str:
        return self._name or "precision"

    def accumulate(self) -> float:
        return _share(self.tp, self.tp + self.fp)


class Recall(_Binary):
    """The share of positive samples that are found."""

    def name(self) -> str:
        return self._name or "recall"

    def accumulate(self) -> float:
        return _share(self.tp, self.tp + self.fn)


class Auc(Metric):
    """The area under the ROC curve, with the scores rounded down to `num_thresholds` steps."""

    def __init__(self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc") -> None:
        if curve != "ROC":
            raise ValueError(f"Auc: the only curve is 'ROC', not {curve!r}")
        self._steps, self._name = num_thresholds, name
        self.reset()

    def name(self) -> str:
        return self._name

    def reset(self) -> None:
        self._counts = np.zeros((2, self._steps + 1))

    def update(self, preds: Any, labels: Any) -> None:
        """`preds` has two columns, and the second is the probability of the positive class."""
        scores, actual = _paired(np.asarray(preds)[:, 1], labels)
        if not ((scores >= 0) & (scores <= 1)).all():
            raise ValueError("Auc needs probabilities from 0 to 1; apply softmax to logits first")
        np.add.at(self._counts, (actual.astype(int), (scores * self._steps).astype(int)), 1)

    def accumulate(self) -> float:
        # The chance that a positive outscores a negative, where a tie counts half.
        negatives, positives = self._counts
        beaten = negatives.cumsum() - negatives / 2
        return _share(positives @ beaten, positives.sum() * negatives.sum())


explain_missing(__name__)
