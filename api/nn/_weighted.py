"""The layers that have parameters."""

from __future__ import annotations

from math import prod, sqrt
from typing import Any, ClassVar

import gradsmith.generated as ops
from gradsmith.runtime import Dims, Tensor
from gradsmith.runtime.core.arguments import Ints, as_ints

from . import functional as F
from ._convolving import _convolve, _spread
from ._layer import Layer
from ._orders import paddles_order
from ._sides import FORMATS, each_side
from .initializer import Constant, Normal


class Linear(Layer):
    """x @ weight + bias, where weight is [in_features, out_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class Embedding(Layer):
    """A table with a row for each id."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        sparse: bool = False,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self._padding_idx = padding_idx
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr)
        if padding_idx is not None:
            self.weight.detach()[padding_idx] = 0

    def forward(self, x: Tensor) -> Tensor:
        return F.embedding(x, self.weight, self._padding_idx)


class _Norm(Layer):
    def __init__(
        self, size: int, epsilon: float, weight_attr: Any, bias_attr: Any, name: str | None
    ) -> None:
        super().__init__(name)
        self._epsilon = epsilon
        self.weight = self.create_parameter([size], weight_attr, None, False, Constant(1.0))
        self.bias = self.create_parameter([size], bias_attr, is_bias=True)


class LayerNorm(_Norm):
    """Normalizes over the last dims."""

    def __init__(
        self,
        normalized_shape: Ints,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        self._shape = as_ints(normalized_shape)
        super().__init__(prod(self._shape), epsilon, weight_attr, bias_attr, name)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self._shape, self.weight, self.bias, self._epsilon)


class RMSNorm(_Norm):
    """Divides by the root mean square of the last dim."""

    def __init__(
        self,
        normalized_shape: Ints,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        self._shape = as_ints(normalized_shape)
        super().__init__(prod(self._shape), epsilon, weight_attr, False, name)

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self._shape, self.weight, self._epsilon)


class GroupNorm(_Norm):
    """Normalizes each group of channels of each sample."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_channels, epsilon, weight_attr, bias_attr, name)
        self._groups, self._format = num_groups, data_format

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(
            input, self._groups, self._epsilon, self.weight, self.bias, self._format
        )


def _option(index: int) -> Any:
    def change(layer: Any, value: Any) -> None:
        layer._options = (*layer._options[:index], value, *layer._options[index + 1 :])

    return property(lambda layer: layer._options[index], change)


class _BatchNorm(_Norm):
    _mean: Tensor
    _variance: Tensor
    # Paddle's scripts set these, above all to freeze the statistics.
    _momentum, _epsilon, _data_format, _use_global_stats = map(_option, range(4))

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        self._options = momentum, epsilon, data_format, use_global_stats
        super().__init__(num_features, epsilon, weight_attr, bias_attr, name)
        self.register_buffer("_mean", ops.zeros([num_features], self._dtype))
        self.register_buffer("_variance", ops.ones([num_features], self._dtype))

    def forward(self, input: Tensor) -> Tensor:
        return F.batch_norm(
            input, self._mean, self._variance, self.weight, self.bias, self.training, *self._options
        )


class BatchNorm1D(_BatchNorm):
    """Normalizes each channel of [N, C] or [N, C, L] over the whole batch, sharded or not."""


class BatchNorm2D(_BatchNorm):
    """Normalizes each channel of images over the whole batch, sharded or not."""


class BatchNorm3D(_BatchNorm):
    """Normalizes each channel of volumes over the whole batch, sharded or not."""


class SyncBatchNorm(_BatchNorm):
    """Batch normalization over all ranks, which the other kinds are here too."""

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """The layer as it is, since nothing needs converting."""
        return layer


class BatchNorm(_BatchNorm):
    """Batch normalization of any rank, under Paddle's older names for the arguments."""

    def __init__(
        self,
        num_channels: int,
        *,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Any = None,
        bias_attr: Any = None,
        data_layout: str = "NCHW",
    ) -> None:
        super().__init__(num_channels, momentum, epsilon, param_attr, bias_attr, data_layout)


def _filter_shape(whole: int, grouped: int, kernel: Dims, groups: int) -> Dims:
    if groups < 1 or whole % groups or grouped % groups:
        raise ValueError(f"groups={groups} must divide the channel counts {whole} and {grouped}")
    return whole, grouped // groups, *kernel


def _own_format(data_format: str, sides: int) -> str:
    """The default is that of images, and stands for channels first with any number of sides."""
    return FORMATS[sides][0] if data_format == "NCHW" else data_format


class _Conv(Layer):
    _sides: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__()
        data_format = _own_format(data_format, self._sides)
        shape = _filter_shape(
            out_channels, in_channels, each_side(kernel_size, self._sides), groups
        )
        normal = Normal(0.0, sqrt(2 / (in_channels * prod(shape[2:]))))
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=normal)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)
        self._border = None
        if padding_mode != "zeros":
            if not isinstance(padding, int):
                raise TypeError(f"padding_mode={padding_mode!r} takes one integer as padding")
            self._border, padding = ([padding] * 2 * self._sides, padding_mode, 0.0, data_format), 0
        self._options = stride, padding, dilation, groups, data_format

    def forward(self, x: Tensor) -> Tensor:
        x = x if self._border is None else F.pad(x, *self._border)
        return _convolve(self._sides, x, self.weight, self.bias, *self._options)


class Conv1D(_Conv):
    """A convolution of sequences."""

    _sides = 1


class Conv2D(_Conv):
    """A convolution of images."""

    _sides = 2


class Conv3D(_Conv):
    """A convolution of volumes."""

    _sides = 3


class _ConvTranspose(Layer):
    _sides: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        output_padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__()
        data_format = _own_format(data_format, self._sides)
        shape = _filter_shape(
            in_channels, out_channels, each_side(kernel_size, self._sides), groups
        )
        self.weight = self.create_parameter(shape, weight_attr)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)
        self._options = stride, padding, output_padding, dilation, groups
        self._format = data_format

    def forward(self, x: Tensor, output_size: Ints = None) -> Tensor:
        options = *self._options, output_size, self._format
        return _spread(self._sides, x, self.weight, self.bias, *options)


class Conv1DTranspose(_ConvTranspose):
    """The adjoint of a convolution of sequences. As in Paddle, groups comes before dilation."""

    _sides = 1

    @paddles_order(7, object, "groups dilation weight_attr bias_attr data_format")
    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)


class Conv2DTranspose(_ConvTranspose):
    """The adjoint of a convolution of images."""

    _sides = 2


class Conv3DTranspose(_ConvTranspose):
    """The adjoint of a convolution of volumes."""

    _sides = 3
