"""The float32 values inside a half-precision formula. A device keeps them in registers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.core.access import data_of, type_of
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.layout.spec import NoData, Spec, members
from gradsmith.runtime.primitives.table import PRIMITIVES

from ._work import Work

_RETYPE = PRIMITIVES["retype"]

Operands = tuple[tuple[Spec, ...], tuple[Spec, ...]]  # those that are loaded, and those stored


class Widened:
    """Follows them through a dry run, which prices them as if they were still half precision."""

    def __init__(self) -> None:
        self._tokens: WeakSet[NoData] = WeakSet()

    def follow(self, op: Op, args: Sequence[Any], outputs: Sequence[Tensor]) -> bool:
        """Whether the call's float32 outputs are such values."""
        if op is _RETYPE:
            is_widened = type_of(args[0]).is_half
        elif not self._tokens:
            return False
        else:
            read = members(value for value, reads in zip(args, op.reads, strict=False) if reads)
            floats = [t for t in read if t is not None and t.dtype == dtypes.float32]
            others = [tensor for tensor in floats if not self._holds(tensor)]
            is_widened = len(others) < len(floats) and not any(t.shape for t in others)
        if is_widened:
            datas = (data_of(out) for out in outputs if out.dtype == dtypes.float32)
            self._tokens.update(data for data in datas if type(data) is NoData)
        return is_widened

    def in_memory(self, work: Work, args: Sequence[Any], is_widened: bool) -> Operands:
        """What the call loads and stores, without such values."""
        if is_widened:
            reads, writes = (
                tuple(spec for spec in specs if spec.dtype != dtypes.float32)
                for specs in (work.reads, work.writes)
            )
            return reads, writes
        held = [type_of(x) for x in args if isinstance(x, Tensor) and self._holds(x)]
        if not held:
            return work.reads, work.writes
        left = list(work.reads)
        for spec in held:
            if spec in left:
                left.remove(spec)
        return tuple(left), work.writes

    def store(self, tensor: Tensor) -> bool:
        """Whether the tensor was such a value. From now on it is really float32."""
        was_widened = self._holds(tensor)
        if was_widened:
            self._tokens.discard(data_of(tensor))
        return was_widened

    def _holds(self, tensor: Tensor) -> bool:
        return type(data_of(tensor)) is NoData and data_of(tensor) in self._tokens
