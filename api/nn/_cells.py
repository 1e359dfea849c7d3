"""One step of a recurrent network. A cell maps inputs and states to an output and states."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import gradsmith.generated as ops
from gradsmith._trees import leaves
from gradsmith.oplib._checks import require_choice, require_positive
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.arguments import DTypeLike

from ._layer import Layer
from ._parameter import ParamAttr
from .initializer import Constant, Uniform


class RNNCellBase(Layer):
    """Subclass it and define `forward` and `state_shape`: a shape without the batch, or several."""

    @property
    def state_shape(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define state_shape")

    @property
    def state_dtype(self) -> DTypeLike:
        return self._dtype

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: DTypeLike = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """Constant states, nested as the shapes are, for the batch of `batch_ref`."""
        batch = leaves(batch_ref)[0].shape[batch_dim_idx]

        def filled(each: Any) -> Any:
            if isinstance(each, dict):
                return {key: filled(item) for key, item in each.items()}
            if not all(isinstance(size, Integral) for size in each):
                return type(each)(map(filled, each))
            sizes = each[1:] if each and each[0] == -1 else each
            return ops.full([batch, *sizes], init_value, dtype or self.state_dtype)

        return filled(self.state_shape if shape is None else shape)


class _Cell(RNNCellBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        gates: int,
        attrs: Sequence[Any],
        name: str | None,
        shown: int = 0,
    ) -> None:
        super().__init__(name)
        require_positive(hidden_size, "hidden_size")
        self.input_size, self.hidden_size, rows = input_size, hidden_size, gates * hidden_size
        self.weight_ih = self._made([rows, input_size], attrs[0])
        self.weight_hh = self._made([rows, shown or hidden_size], attrs[1])
        self.bias_ih = self._made([rows], attrs[2])
        self.bias_hh = self._made([rows], attrs[3])

    def _made(self, shape: list[int], attr: Any) -> Any:
        is_bias, bound = len(shape) == 1, self.hidden_size**-0.5
        if attr is False:  # Paddle keeps a constant in its place
            attr = ParamAttr(initializer=Constant(0.0 if is_bias else 1.0), trainable=False)
        return self.create_parameter(shape, attr, None, is_bias, Uniform(-bound, bound))

    def _shares(self, inputs: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        given = ops.matmul(inputs, self.weight_ih, False, True) + self.bias_ih
        return given, ops.matmul(h, self.weight_hh, False, True) + self.bias_hh

    @property
    def state_shape(self) -> Any:
        return (self.hidden_size,)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class SimpleRNNCell(_Cell):
    """h = activation(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        require_choice(activation, "activation", "tanh", "relu")
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(input_size, hidden_size, 1, attrs, name)
        self.activation = activation

    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        given, own = self._shares(
            inputs, self.get_initial_states(inputs) if states is None else states
        )
        h = ops.tanh(given + own) if self.activation == "tanh" else ops.relu(given + own)
        return h, h


class GRUCell(_Cell):
    """A gated recurrent unit. Its gates are reset, update and candidate."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(input_size, hidden_size, 3, attrs, name)

    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        h = self.get_initial_states(inputs) if states is None else states
        given, own = (ops.split_with_num(share, 3, -1) for share in self._shares(inputs, h))
        new = ops.tanh(given[2] + ops.sigmoid(given[0] + own[0]) * own[2])
        h = new + ops.sigmoid(given[1] + own[1]) * (h - new)
        return h, h


class LSTMCell(_Cell):
    """Its states are (h, c), and its gates input, forget, cell and output. h may be projected."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(input_size, hidden_size, 4, attrs, name, proj_size)
        self.proj_size = proj_size
        if proj_size:
            self.weight_ho = self._made([hidden_size, proj_size], weight_hh_attr)

    @property
    def state_shape(self) -> Any:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)

    def forward(
        self, inputs: Tensor, states: Sequence[Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        h, c = self.get_initial_states(inputs) if states is None else states
        write, keep, new, read = ops.split_with_num(ops.add(*self._shares(inputs, h)), 4, -1)
        c = ops.sigmoid(keep) * c + ops.sigmoid(write) * ops.tanh(new)
        h = ops.sigmoid(read) * ops.tanh(c)
        h = h @ self.weight_ho if self.proj_size else h
        return h, (h, c)
