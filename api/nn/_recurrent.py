"""Recurrent networks over [batch, steps, features], or [steps, batch, features] if time_major."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gradsmith.generated as ops
from gradsmith._trees import leaves, map_leaves, map_together
from gradsmith.oplib._checks import require_choice, require_positive
from gradsmith.oplib.common import expected_shape
from gradsmith.runtime import Tensor

from . import functional as F
from ._cells import GRUCell, LSTMCell, SimpleRNNCell
from ._containers import LayerList
from ._layer import Layer

_WEIGHTS = "weight_ih", "weight_hh", "bias_ih", "bias_hh"


def _by_row(chosen: Tensor, new: Tensor, old: Tensor) -> Tensor:
    return ops.where(ops.reshape(chosen, (-1, *[1] * (new.ndim - 1))), new, old)


def _unroll(
    cell: Any,
    inputs: Any,
    states: Any,
    lengths: Tensor | None,
    dim: int,
    is_reverse: bool,
    **keywords: Any,
) -> tuple[Any, Any]:
    if states is None:
        states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=1 - dim)
    steps = list(enumerate(zip(*(ops.unbind(x, dim) for x in leaves(inputs)), strict=True)))
    require_positive(len(steps), "the number of steps")
    outputs: list[Any] = [None] * len(steps)
    for t, step in steps[:: -1 if is_reverse else 1]:
        outputs[t], new = cell(map_leaves(partial(next, iter(step)), inputs), states, **keywords)
        states = (
            new if lengths is None else map_together(partial(_by_row, lengths > t), new, states)
        )
    return map_together(lambda *each: ops.stack(each, dim), *outputs), states


class RNN(Layer):
    """Gives a cell's outputs over the steps, and its states at the end of each row."""

    def __init__(self, cell: Layer, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        how = sequence_length, int(not self.time_major), self.is_reverse
        return _unroll(self.cell, inputs, initial_states, *how, **kwargs)


class BiRNN(Layer):
    """Runs a cell in each direction, and joins their outputs. The states are a pair."""

    def __init__(self, cell_fw: Layer, cell_bw: Layer, time_major: bool = False) -> None:
        super().__init__()
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        first, second = (None, None) if initial_states is None else initial_states
        how = sequence_length, int(not self.time_major)
        ahead, first = _unroll(self.cell_fw, inputs, first, *how, False, **kwargs)
        back, second = _unroll(self.cell_bw, inputs, second, *how, True, **kwargs)
        return map_together(lambda *both: ops.concat(both, -1), ahead, back), (first, second)


class _Stack(LayerList):
    """Layers of cells. A state is [layers * directions, batch, hidden]."""

    def __init__(
        self,
        mode: str,
        cell: Callable[[int], Layer],
        sizes: Sequence[int],
        direction: str,
        time_major: bool,
        dropout: float,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.proj_size, self.num_layers = sizes
        require_choice(direction, "direction", "forward", "bidirect", "bidirectional")
        require_positive(self.num_layers, "num_layers")
        self.mode, self.time_major, self.dropout = mode, time_major, dropout
        self.num_directions, width = 1 if direction == "forward" else 2, self.input_size
        for depth in range(self.num_layers):
            cells = [cell(width) for _ in range(self.num_directions)]
            self.append(
                BiRNN(cells[0], cells[1], time_major)
                if cells[1:]
                else RNN(cells[0], False, time_major)
            )
            width = (self.proj_size or self.hidden_size) * self.num_directions
            # Paddle's second names, which it gives to the wrong weights beside a projection.
            for each, suffix in zip(
                () if self.proj_size else cells, ("", "_reverse"), strict=False
            ):
                for name in _WEIGHTS:
                    if (weight := getattr(each, name)).trainable or name.startswith("weight"):
                        setattr(self, f"{name}_l{depth}{suffix}", weight)

    def flatten_parameters(self) -> None:
        """Does nothing: only cuDNN wants the weights side by side."""

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}, num_layers={self.num_layers}"

    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        batch = expected_shape("inputs", inputs.shape, [-1, -1, self.input_size])[self.time_major]
        cells = [cell for layer in self for cell in layer.children()]
        if initial_states is None:
            widths = leaves(cells[0].state_shape)
            initial_states = [ops.zeros([len(cells), batch, n], inputs.dtype) for n in widths]
        run = self._step_by_step if self.proj_size else partial(self._at_once, cells)
        out, states = run(inputs, leaves(initial_states), sequence_length)
        return out, tuple(states) if self.mode == "LSTM" else states[0]

    def _at_once(self, cells: list[Layer], x: Tensor, states: Any, lengths: Any) -> Any:
        weights = [
            getattr(cell, n)
            for pair in (_WEIGHTS[:2], _WEIGHTS[2:])
            for cell in cells
            for n in pair
        ]
        sizes = self.num_directions == 2, self.input_size, self.hidden_size, self.num_layers
        x, unused = x if self.time_major else ops.transpose(x, (1, 0, 2)), ops.zeros([0], "uint8")
        out, _, states = ops.rnn(
            x,
            states,
            weights,
            lengths,
            unused,
            self.dropout,
            *sizes,
            self.mode,
            0,
            not self.training,
        )
        return out if self.time_major else ops.transpose(out, (1, 0, 2)), states

    def _step_by_step(self, x: Tensor, states: Any, lengths: Any) -> Any:
        firsts, lasts = zip(*map(ops.unbind, states), strict=True), []
        for depth, layer in enumerate(self):
            x = F.dropout(x, self.dropout if depth else 0.0, training=self.training)
            first = next(firsts) if self.num_directions == 1 else (next(firsts), next(firsts))
            x, last = layer(x, first, lengths)
            lasts += leaves(last)
        return x, [ops.stack(lasts[part :: len(states)], 0) for part in range(len(states))]


class SimpleRNN(_Stack):
    """Layers of `SimpleRNNCell`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(
            f"RNN_{activation.upper()}",
            lambda width: SimpleRNNCell(width, hidden_size, activation, *attrs),
            (input_size, hidden_size, 0, num_layers),
            direction,
            time_major,
            dropout,
        )


class GRU(_Stack):
    """Layers of `GRUCell`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(
            "GRU",
            lambda width: GRUCell(width, hidden_size, *attrs),
            (input_size, hidden_size, 0, num_layers),
            direction,
            time_major,
            dropout,
        )


class LSTM(_Stack):
    """Layers of `LSTMCell`. The states are a pair (h, c)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(
            "LSTM",
            lambda width: LSTMCell(width, hidden_size, *attrs, proj_size),
            (input_size, hidden_size, proj_size, num_layers),
            direction,
            time_major,
            dropout,
        )
