"""The program that users hold."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

from gradsmith.runtime import Tensor

from ._graph import Graph
from ._json import dumps
from ._load import loads


class Program(Graph):
    """What `trace` gives. Call it with tensors like the examples that it was traced with."""

    def to_json(self, values: bool = True) -> str:
        """The program as text. With `values`, it holds those of the captured tensors as they are
        now; then every process of an MPI job must call this."""
        return dumps(self, values)

    @staticmethod
    def from_json(
        text: str | bytes,
        captures: Sequence[Tensor] | None = None,
        packages: Sequence[ModuleType] = (),
    ) -> Program:
        """The program that `to_json` wrote. `captures` replace the stored tensors.

        Ops of your own come from `packages`, or from a generated package that is imported already.
        """
        return loads(Program, text, captures, packages)
