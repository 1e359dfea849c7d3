"""The layers that are losses. `nn` offers them too."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import gradsmith.generated as ops
from gradsmith.runtime import Tensor

from . import functional as F
from ._containers import LayerList, ParameterList
from ._layer import Layer
from ._stateless import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
    _Applies,
    _Loss,
)

__all__ = [
    "AdaptiveLogSoftmaxWithLoss",
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "CosineEmbeddingLoss",
    "CrossEntropyLoss",
    "GaussianNLLLoss",
    "HSigmoidLoss",
    "HingeEmbeddingLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "MarginRankingLoss",
    "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "PoissonNLLLoss",
    "RNNTLoss",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]


class HingeEmbeddingLoss(_Loss):
    _function = "hinge_embedding_loss"


class SoftMarginLoss(_Loss):
    _function = "soft_margin_loss"


class MultiLabelSoftMarginLoss(_Loss):
    _function = "multi_label_soft_margin_loss"


class MultiMarginLoss(_Loss):
    _function = "multi_margin_loss"


class MultiLabelMarginLoss(_Loss):
    _function = "multi_label_margin_loss"


class PoissonNLLLoss(_Loss):
    _function = "poisson_nll_loss"


class MarginRankingLoss(_Applies):
    _function = "margin_ranking_loss"
    _inputs = 3


class CosineEmbeddingLoss(_Applies):
    _function = "cosine_embedding_loss"
    _inputs = 3


class TripletMarginLoss(_Applies):
    _function = "triplet_margin_loss"
    _inputs = 3


class TripletMarginWithDistanceLoss(_Applies):
    _function = "triplet_margin_with_distance_loss"
    _inputs = 3


class GaussianNLLLoss(_Applies):
    _function = "gaussian_nll_loss"
    _inputs = 3


class RNNTLoss(_Applies):
    _function = "rnnt_loss"
    _inputs = 4


class CTCLoss(_Applies):
    _function = "ctc_loss"
    _inputs = 4
    _order = "blank reduction zero_infinity"

    def forward(  # type: ignore[override]
        self,
        log_probs: Tensor,
        labels: Tensor,
        input_lengths: Tensor,
        label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:
        inputs = log_probs, labels, input_lengths, label_lengths
        return F.ctc_loss(*inputs, norm_by_times=norm_by_times, **self._options)


class HSigmoidLoss(Layer):
    """A hierarchical sigmoid, over a complete binary tree unless the calls give their paths."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self._classes, nodes = num_classes, num_classes if is_custom else num_classes - 1
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self,
        input: Tensor,
        label: Tensor,
        path_table: Tensor | None = None,
        path_code: Tensor | None = None,
    ) -> Tensor:
        return F.hsigmoid_loss(
            input, label, self._classes, self.weight, self.bias, path_table, path_code
        )


class AdaptiveLogSoftmaxWithLoss(Layer):
    """A softmax whose rare classes, from each cutoff on, share ever narrower projections."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        weight_attr: Any = None,
        bias_attr: Any = None,
        div_value: float = 4.0,
        head_bias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.cutoffs = [*cutoffs, n_classes]
        if not cutoffs or any(low >= high for low, high in pairwise([0, *self.cutoffs])):
            raise ValueError(f"cutoffs must rise between 0 and {n_classes}, unlike {list(cutoffs)}")
        width = cutoffs[0] + len(cutoffs)
        self.head_weight = self.create_parameter([in_features, width], weight_attr)
        self.head_bias = self.create_parameter([width], head_bias and bias_attr, is_bias=True)
        self.tails = LayerList()
        for depth, (low, high) in enumerate(pairwise(self.cutoffs), 1):
            narrow = int(in_features // div_value**depth)
            shapes = [in_features, narrow], [narrow, high - low]
            self.tails.append(ParameterList(self.create_parameter(s, weight_attr) for s in shapes))

    @property
    def tail_weights(self) -> list[list[Tensor]]:
        return [tail.parameters() for tail in self.tails]  # type: ignore[misc]

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        return F.adaptive_log_softmax_with_loss(
            input, label, self.head_weight, self.tail_weights, self.cutoffs, self.head_bias
        )

    def log_prob(self, input: Tensor) -> Tensor:
        """The log probabilities of all classes."""
        head, first = (
            F.log_softmax(F.linear(input, self.head_weight, self.head_bias)),
            self.cutoffs[0],
        )
        tails = [
            F.log_softmax(input @ narrow @ widen) + head[..., at : at + 1]
            for at, (narrow, widen) in enumerate(self.tail_weights, first)
        ]
        return ops.concat([head[..., :first], *tails], -1)

    def predict(self, input: Tensor) -> Tensor:
        return self.log_prob(input).argmax(-1)
