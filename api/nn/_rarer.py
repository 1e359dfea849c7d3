"""The less common layers that have parameters."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, ClassVar

import gradsmith.generated as ops
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.arguments import DTypeLike

from . import functional as F
from ._layer import Layer
from ._parameter import ParamAttr
from .initializer import Constant, Normal


class PReLU(Layer):
    """A leaky ReLU that learns one slope, or one for each channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self._format = data_format
        self._weight = self.create_parameter(
            [num_parameters], weight_attr, None, False, Constant(init)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._format)


class Bilinear(Layer):
    """x1 @ weight[k] @ x2 + bias[k], for each output feature k."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return ops.bilinear(x1, x2, self.weight, self.bias)


class _InstanceNorm(Layer):
    """Normalizes each channel of each sample."""

    _ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self._epsilon, self._format = epsilon, data_format
        self.scale = self.create_parameter([num_features], weight_attr, None, False, Constant(1.0))
        self.bias = self.create_parameter([num_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._ranks:
            raise ValueError(f"expected {self._ranks[-1]} dims, not the shape {list(input.shape)}")
        return F.instance_norm(
            input, weight=self.scale, bias=self.bias, eps=self._epsilon, data_format=self._format
        )


class InstanceNorm1D(_InstanceNorm):
    _ranks = 2, 3


class InstanceNorm2D(_InstanceNorm):
    _ranks = (4,)


class InstanceNorm3D(_InstanceNorm):
    _ranks = (5,)


class SpectralNorm(Layer):
    """Divides a weight by its largest singular value, estimated from fixed random vectors."""

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(None, dtype)
        self._options = dim, power_iters, eps
        rows, fixed = weight_shape[dim], ParamAttr(initializer=Normal(), trainable=False)
        self.weight_u = self.create_parameter([rows], fixed)
        self.weight_v = self.create_parameter([prod(weight_shape) // rows], fixed)

    def forward(self, x: Tensor) -> Tensor:
        return ops.spectral_norm(x, self.weight_u, self.weight_v, *self._options)
