"""Layers without parameters that pool, pad or rearrange sequences, images and volumes."""

from __future__ import annotations

from typing import ClassVar

from gradsmith.runtime import Tensor
from gradsmith.runtime.core.arguments import Ints

from . import functional as F
from ._layer import Layer
from ._sides import FORMATS, checked_format, each_side
from ._stateless import _Applies


class MaxPool1D(_Applies):
    _function = "max_pool1d"


class MaxPool3D(_Applies):
    _function = "max_pool3d"


class AvgPool1D(_Applies):
    _function = "avg_pool1d"


class AvgPool3D(_Applies):
    _function = "avg_pool3d"


class AdaptiveAvgPool1D(_Applies):
    _function = "adaptive_avg_pool1d"


class AdaptiveAvgPool3D(_Applies):
    _function = "adaptive_avg_pool3d"


class AdaptiveMaxPool1D(_Applies):
    _function = "adaptive_max_pool1d"


class AdaptiveMaxPool3D(_Applies):
    _function = "adaptive_max_pool3d"


class MaxUnPool1D(_Applies):
    _function = "max_unpool1d"
    _inputs = 2


class MaxUnPool2D(_Applies):
    _function = "max_unpool2d"
    _inputs = 2


class MaxUnPool3D(_Applies):
    _function = "max_unpool3d"
    _inputs = 2


class LPPool1D(_Applies):
    _function = "lp_pool1d"


class LPPool2D(_Applies):
    _function = "lp_pool2d"


class FractionalMaxPool2D(_Applies):
    _function = "fractional_max_pool2d"


class FractionalMaxPool3D(_Applies):
    _function = "fractional_max_pool3d"


class PixelShuffle(_Applies):
    _function = "pixel_shuffle"


class PixelUnshuffle(_Applies):
    _function = "pixel_unshuffle"


class LocalResponseNorm(_Applies):
    _function = "local_response_norm"


class Unfold(_Applies):
    _function = "unfold"
    _order = "kernel_sizes dilations paddings strides"


class Fold(_Applies):
    _function = "fold"
    _order = "output_sizes kernel_sizes dilations paddings strides"


class _Pad(Layer):
    """Pads the sides, last side first. One number serves before and after all of them."""

    _sides: ClassVar[int]

    def __init__(
        self,
        padding: Ints,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        order = checked_format(data_format or FORMATS[self._sides][0], self._sides)
        self._options = each_side(padding, 2 * self._sides), mode, value, order

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == self._sides + 1:  # one sample
            return self.forward(x[None])[0]
        if x.ndim != self._sides + 2:
            raise ValueError(f"expected the dims {self._options[3]}, not the shape {list(x.shape)}")
        return F.pad(x, *self._options)


class _ConstantPad(_Pad):
    def __init__(
        self, padding: Ints, value: float, data_format: str | None = None, name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class _FixedPad(_Pad):
    _mode = "constant"

    def __init__(
        self, padding: Ints, data_format: str | None = None, name: str | None = None
    ) -> None:
        super().__init__(padding, self._mode, 0.0, data_format, name)


class Pad1D(_Pad):
    _sides = 1


class Pad2D(_Pad):
    _sides = 2


class Pad3D(_Pad):
    _sides = 3


class ConstantPad1D(_ConstantPad):
    _sides = 1


class ConstantPad2D(_ConstantPad):
    _sides = 2


class ConstantPad3D(_ConstantPad):
    _sides = 3


class ZeroPad1D(_FixedPad):
    _sides = 1


class ZeroPad2D(_FixedPad):
    _sides = 2


class ZeroPad3D(_FixedPad):
    _sides = 3


class ReflectionPad1D(_FixedPad):
    _sides, _mode = 1, "reflect"


class ReflectionPad2D(_FixedPad):
    _sides, _mode = 2, "reflect"


class ReflectionPad3D(_FixedPad):
    _sides, _mode = 3, "reflect"


class ReplicationPad1D(_FixedPad):
    _sides, _mode = 1, "replicate"


class ReplicationPad2D(_FixedPad):
    _sides, _mode = 2, "replicate"


class ReplicationPad3D(_FixedPad):
    _sides, _mode = 3, "replicate"


class CircularPad1D(_FixedPad):
    _sides, _mode = 1, "circular"


class CircularPad2D(_FixedPad):
    _sides, _mode = 2, "circular"


class CircularPad3D(_FixedPad):
    _sides, _mode = 3, "circular"
