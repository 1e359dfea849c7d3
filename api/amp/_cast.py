"""The mode that casts the inputs of ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gradsmith.generated as ops
from gradsmith.runtime import DType, Tensor, dtypes
from gradsmith.runtime.core.access import leaf_of, node_of
from gradsmith.runtime.core.arguments import DTypeLike
from gradsmith.runtime.core.modes import CASTING, Setting, setting_of, without_settings
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.layout.overflow import in_backward
from gradsmith.runtime.layout.spec import members
from gradsmith.runtime.plan.call import may_travel

_LEVELS = ("O0", "OD", "O1", "O2")
_Names = Iterable[str] | None


def half_dtype(dtype: DTypeLike) -> DType:
    half = dtypes.as_dtype(dtype.lower() if isinstance(dtype, str) else dtype)
    if not dtypes.is_half(half):
        raise ValueError(f"dtype must be 'float16' or 'bfloat16', not {half.name!r}")
    return half


def _is_castable(dtype: DType) -> bool:
    return dtype == dtypes.float32 or dtypes.is_half(dtype)


class _Casting(Setting):
    kind = CASTING

    def __init__(self, level: str, dtype: DType, lists: dict[str, str], promotes: bool) -> None:
        self.level, self.dtype, self._lists, self._promotes = level, dtype, lists, promotes
        # Grad nodes run as ops too, and must not be cast. A block that a hook opens is meant.
        self._in_backward = in_backward.get()

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        is_primitive = op.kernel is None and not op.has_formula
        if is_primitive or op.view or not self.acts or in_backward.get() != self._in_backward:
            return proceed(*args)
        listed = self._list_of(op)
        if listed is None and op.is_composite:
            return proceed(*args)  # its steps are cast one by one
        chosen = [i for i, name in enumerate(op.inputs) if op.reads[i] and name not in op.amp_keeps]
        given = [t for t in members(args[at] for at in chosen) if t is not None]
        if (dtype := self._dtype_for(op, listed, given)) is not None:
            cast = {key: self.cast(t, dtype) for key, t in {id(t): t for t in given}.items()}
            args = tuple(_replaced(v, cast) if at in chosen else v for at, v in enumerate(args))
        if not op.is_composite:
            return proceed(*args)
        with without_settings(CASTING):
            return proceed(*args)

    def _list_of(self, op: Op) -> str | None:
        for name in (op.name, *op.amp_names):
            if name in self._lists:
                return self._lists[name]
        return None if op.amp == "black" and self.level == "O2" else op.amp

    def _dtype_for(self, op: Op, listed: str | None, given: Sequence[Tensor]) -> DType | None:
        found = {tensor.dtype for tensor in given if _is_castable(tensor.dtype)}
        if listed == "white":
            return self.dtype
        if listed is not None or self.level == "OD":
            return dtypes.float32
        if not self._promotes:
            # A Python number arrives as a 0-D tensor, and may not fit half precision.
            has_number = op.promote and any(t.dtype == dtypes.float32 and not t.ndim for t in given)
            return None if has_number else self.dtype
        promotes_itself = all(n in op.promote or n in op.amp_keeps for n in op.inputs)
        return dtypes.float32 if len(found) > 1 and not promotes_itself else None

    def cast(self, tensor: Tensor, dtype: DType) -> Tensor:
        """It keeps its layout, so an op that gathers a weight moves the half-precision copy."""
        if tensor.dtype == dtype or not (_is_castable(tensor.dtype) and _is_castable(dtype)):
            return tensor
        out, leaf = ops.cast(tensor, dtype), leaf_of(tensor)
        if tensor.is_dist() and may_travel(tensor):
            out.skip_check_mesh = True
        if (node := node_of(out)) is not None and leaf is not None and leaf.wider is not None:
            vars(node)["takes_pending"] = _always  # so that even a scatter is done in float32
        return out


def _always(axis: int) -> bool:
    return True


def _replaced(value: Any, cast: dict[int, Tensor]) -> Any:
    return [cast[id(t)] for t in value] if type(value) is list else cast.get(id(value))


def _custom_lists(white: _Names, black: _Names) -> dict[str, str]:
    lists: dict[str, str] = {}
    for color, names in (("white", white), ("black", black)):
        for name in [names] if isinstance(names, str) else names or ():
            if not isinstance(name, str):
                raise TypeError(f"custom_{color}_list holds names of ops, not {name!r}")
            if lists.setdefault(name, color) != color:
                raise ValueError(f"{name!r} is in both custom lists; keep it in one")
    return lists


@contextmanager
def auto_cast(
    enable: bool = True,
    custom_white_list: _Names = None,
    custom_black_list: _Names = None,
    level: str = "O1",
    dtype: DTypeLike = "float16",
    use_promote: bool = True,
) -> Iterator[None]:
    """Run the ops of a block, or of a decorated function, in the dtypes that their lists give."""
    if not isinstance(level, str) or (level := level.upper()) not in _LEVELS:
        raise ValueError(f"level must be one of {', '.join(_LEVELS)}, not {level!r}")
    lists = _custom_lists(custom_white_list, custom_black_list)
    scope: Any = without_settings(CASTING)
    if enable and level != "O0":
        scope = _Casting(level, half_dtype(dtype), lists, use_promote or level != "O2")
    with scope:
        yield


def is_autocast_enabled(device_type: str | None = None) -> bool:
    return setting_of(CASTING) is not None


def get_autocast_dtype(device_type: str | None = None) -> str:
    """That of the innermost `auto_cast`, or "float16" outside all."""
    casting = setting_of(CASTING)
    return "float16" if casting is None else casting.dtype.name
