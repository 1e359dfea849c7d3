"""The layers without parameters. Most only remember the options of one function."""

from __future__ import annotations

import inspect
from typing import Any, ClassVar

import gradsmith.generated as ops
from gradsmith.oplib._axes import normalize_axis
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.arguments import Ints, as_ints

from . import functional as F
from ._layer import Layer
from ._orders import paddles_order


class _Applies(Layer):
    """Takes the arguments that follow the function's `_inputs` tensors."""

    _function: ClassVar[str]
    _inputs = 1
    _order = (
        ""  # the names of the options, where Paddle's layer has another order than its function
    )

    def __init__(self, *args: Any, name: str | None = None, **keywords: Any) -> None:
        super().__init__(name)
        signature = inspect.signature(getattr(F, self._function))
        named = dict(zip(self._order.split(), args, strict=False))
        if self._order and len(named) < len(args):
            raise TypeError(f"{type(self).__name__}: too many positional arguments")
        try:
            bound = signature.bind(*[None] * self._inputs, *args[len(named) :], **named, **keywords)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}: {error}") from None
        self._options = dict(list(bound.arguments.items())[self._inputs :])

    def forward(self, *inputs: Tensor, **named: Tensor) -> Any:
        return getattr(F, self._function)(*inputs, **named, **self._options)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._options.items())


class _Loss(_Applies):
    _inputs = 2

    def forward(self, input: Tensor, label: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(input, label)


class Identity(Layer):
    """Gives its input back."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


class Flatten(Layer):
    """Merges a range of dims, by default all but the batch."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return ops.flatten(input, self.start_axis, self.stop_axis)


class Unflatten(Layer):
    """Splits one dim into several."""

    def __init__(self, axis: int, shape: Ints, name: str | None = None) -> None:
        super().__init__(name)
        self.axis, self.shape = axis, as_ints(shape)

    def forward(self, input: Tensor) -> Tensor:
        dim = normalize_axis(self.axis, input.ndim)
        return ops.reshape(input, (*input.shape[:dim], *self.shape, *input.shape[dim + 1 :]))


class Dropout(Layer):
    """Zeroes elements at random while training.

    A bool after `p` selects Paddle's order of arguments: p, inplace, axis, mode.
    """

    inplace = False  # older pickles lack it

    @paddles_order(2, bool, "inplace axis mode name")
    def __init__(
        self,
        p: float = 0.5,
        axis: Ints = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
        *,
        inplace: bool = False,
    ) -> None:
        super().__init__(name)
        self.p, self.axis, self.mode, self.inplace = p, axis, mode, inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.axis, self.training, self.mode, inplace=self.inplace)


class _Drops(_Applies):
    _order = "p data_format"

    def forward(self, input: Tensor) -> Tensor:  # type: ignore[override]
        return getattr(F, self._function)(input, training=self.training, **self._options)


class Dropout2D(_Drops):
    _function = "dropout2d"


class Dropout3D(_Drops):
    _function = "dropout3d"


class AlphaDropout(_Drops):
    _function = "alpha_dropout"


class FeatureAlphaDropout(_Drops):
    _function = "feature_alpha_dropout"


class ReLU(_Applies):
    _function = "relu"


class ReLU6(_Applies):
    _function = "relu6"


class RReLU(Layer):
    """A leaky ReLU whose slopes are random while training, and otherwise their mean."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, name: str | None = None) -> None:
        super().__init__(name)
        self.lower, self.upper = lower, upper

    def forward(self, x: Tensor) -> Tensor:
        return F.rrelu(x, self.lower, self.upper, self.training)


class LeakyReLU(_Applies):
    _function = "leaky_relu"


class ELU(_Applies):
    _function = "elu"


class CELU(_Applies):
    _function = "celu"


class SELU(_Applies):
    _function = "selu"


class GELU(_Applies):
    _function = "gelu"


class Silu(_Applies):
    _function = "silu"


SiLU = Silu


class Swish(_Applies):
    _function = "swish"


class Mish(_Applies):
    _function = "mish"


class Sigmoid(_Applies):
    _function = "sigmoid"


class LogSigmoid(_Applies):
    _function = "log_sigmoid"


class Tanh(_Applies):
    _function = "tanh"


class Hardtanh(_Applies):
    _function = "hardtanh"


class Hardsigmoid(_Applies):
    _function = "hardsigmoid"


class Hardswish(_Applies):
    _function = "hardswish"


class Softplus(_Applies):
    _function = "softplus"


class Softsign(_Applies):
    _function = "softsign"


class Softmax(_Applies):
    _function = "softmax"


class LogSoftmax(_Applies):
    _function = "log_softmax"


class Hardshrink(_Applies):
    _function = "hardshrink"


class Softshrink(_Applies):
    _function = "softshrink"


class Tanhshrink(_Applies):
    _function = "tanhshrink"


class ThresholdedReLU(_Applies):
    _function = "thresholded_relu"


class GLU(_Applies):
    _function = "glu"


class Maxout(_Applies):
    _function = "maxout"


class CosineSimilarity(_Applies):
    _function = "cosine_similarity"
    _inputs = 2


class PairwiseDistance(_Applies):
    _function = "pairwise_distance"
    _inputs = 2


class Softmax2D(Layer):
    """The softmax over the channels of each pixel."""

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim not in (3, 4):
            raise ValueError(f"Softmax2D takes 3 or 4 dims, not the shape {list(x.shape)}")
        return ops.softmax(x, -3)


class MaxPool2D(_Applies):
    _function = "max_pool2d"


class AvgPool2D(_Applies):
    _function = "avg_pool2d"


class AdaptiveAvgPool2D(_Applies):
    _function = "adaptive_avg_pool2d"


class AdaptiveMaxPool2D(_Applies):
    _function = "adaptive_max_pool2d"


class ChannelShuffle(_Applies):
    _function = "channel_shuffle"


class Upsample(_Applies):
    _function = "interpolate"


class UpsamplingNearest2D(Upsample):
    _how: ClassVar[tuple[str, bool]] = "nearest", False

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, *self._how, data_format=data_format, name=name)


class UpsamplingBilinear2D(UpsamplingNearest2D):
    _how = "bilinear", True


class CrossEntropyLoss(_Loss):
    _function = "cross_entropy"


class NLLLoss(_Loss):
    _function = "nll_loss"


class MSELoss(_Loss):
    _function = "mse_loss"


class L1Loss(_Loss):
    _function = "l1_loss"


class SmoothL1Loss(_Loss):
    _function = "smooth_l1_loss"


class BCELoss(_Loss):
    _function = "binary_cross_entropy"


class BCEWithLogitsLoss(_Loss):
    _function = "binary_cross_entropy_with_logits"


class KLDivLoss(_Loss):
    _function = "kl_div"
