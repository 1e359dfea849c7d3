"""Decoding sequences of tags."""

from __future__ import annotations

from gradsmith._left_out import explain_missing
from gradsmith.generated.python_text import viterbi_decode
from gradsmith.nn import Layer
from gradsmith.runtime import Tensor

__all__ = ["ViterbiDecoder", "viterbi_decode"]


class ViterbiDecoder(Layer):
    """`viterbi_decode` with one matrix of transitions."""

    def __init__(
        self, transitions: Tensor, include_bos_eos_tag: bool = True, name: str | None = None
    ) -> None:
        super().__init__(name)
        self.transitions, self.include_bos_eos_tag = transitions, include_bos_eos_tag

    def forward(self, potentials: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return viterbi_decode(potentials, self.transitions, lengths, self.include_bos_eos_tag)


explain_missing(__name__)
