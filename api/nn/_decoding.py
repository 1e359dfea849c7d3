"""Generating sequences a step at a time."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import gradsmith.generated as ops
from gradsmith._trees import leaves, map_leaves, map_together
from gradsmith.runtime import Tensor

_NEVER = -1e9  # the log probability of a beam or a token that is ruled out


class BeamSearchDecoder:
    """Keeps the likeliest sequences of a cell. Its tensors begin with [batch, beam_size]."""

    tracks_own_finished = True

    class OutputWrapper(NamedTuple):
        scores: Tensor
        predicted_ids: Tensor
        parent_ids: Tensor

    class StateWrapper(NamedTuple):
        cell_states: Any
        log_probs: Tensor
        finished: Tensor
        lengths: Tensor

    def __init__(
        self,
        cell: Any,
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[[Tensor], Any] | None = None,
        output_fn: Callable[[Any], Tensor] | None = None,
    ) -> None:
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """Each row of x once for each beam, as a cell's other arguments need it."""
        return ops.repeat_interleave(x, beam_size, 0)

    def _by_beam(self, x: Tensor) -> Tensor:
        return ops.reshape(x, (-1, self.beam_size, *x.shape[1:]))

    def _embedded(self, ids: Tensor) -> Any:
        return ids if self.embedding_fn is None else self.embedding_fn(ids)

    def initialize(self, initial_cell_states: Any) -> tuple[Any, StateWrapper, Tensor]:
        """The first inputs and states, and which beams are finished."""
        states = map_leaves(
            lambda x: ops.repeat_interleave(x[:, None], self.beam_size, 1), initial_cell_states
        )
        lengths = ops.zeros(leaves(states)[0].shape[:2], "int64")
        log_probs = (lengths + ops.positions(lengths, 1) > 0) * _NEVER
        first = self.StateWrapper(states, log_probs, lengths > 0, lengths)
        return self._embedded(lengths + self.start_token), first, first.finished

    def step(
        self, time: Tensor, inputs: Any, states: StateWrapper, **kwargs: Any
    ) -> tuple[OutputWrapper, StateWrapper, Any, Tensor]:
        """The step's outputs, the next states and inputs, and which beams are finished."""
        rows = map_leaves(lambda x: ops.flatten(x, 0, 1), (inputs, states.cell_states))
        out, cell_states = map_leaves(self._by_beam, self.cell(*rows, **kwargs))
        logs = ops.log_softmax(out if self.output_fn is None else self.output_fn(out), -1)
        only_end = ops.cast(ops.positions(logs, 2) != self.end_token, logs.dtype) * _NEVER
        totals = ops.where(states.finished[..., None], only_end, logs) + states.log_probs[..., None]
        scores, best = ops.topk(ops.flatten(totals, 1, 2), self.beam_size)
        parents, ids = best // logs.shape[2], best % logs.shape[2]
        batch = ops.positions(parents, 0)
        cell_states, finished, lengths = map_leaves(
            lambda x: x[batch, parents], (cell_states, states.finished, states.lengths)
        )
        ended = finished | (ids == self.end_token)
        after = self.StateWrapper(cell_states, scores, ended, lengths + ~finished)
        return self.OutputWrapper(scores, ids, parents), after, self._embedded(ids), ended

    def finalize(self, outputs: OutputWrapper, final_states: Any, sequence_lengths: Tensor) -> Any:
        """The whole sequence of each beam, and the states."""
        return ops.gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states


def dynamic_decode(
    decoder: Any,
    inits: Any = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Steps a decoder until all is finished or, as in Paddle, max_step_num + 1 times."""
    if not decoder.tracks_own_finished:
        raise ValueError("the decoder must track what is finished, as BeamSearchDecoder does")
    inputs, states, _ = decoder.initialize(inits)
    steps = []
    for time in count():
        now = ops.full([1], time, "int64")
        out, states, inputs, finished = decoder.step(now, inputs, states, **kwargs)
        steps.append(out)
        if finished.all() or (max_step_num is not None and time >= max_step_num):
            break
    lengths, outputs = states.lengths, map_together(lambda *each: ops.stack(each, 0), *steps)
    outputs, states = decoder.finalize(outputs, states, lengths)
    if not output_time_major:
        outputs = map_leaves(lambda x: ops.transpose(x, (1, 0, *range(2, x.ndim))), outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)
