"""What the optimizer steps with Paddle's signatures share: checks, rules and master copies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from gradsmith.runtime import Array, Meta, Rule

from ._checks import require_float, require_shape, require_single

_T = TypeVar("_T")


def require_like(param: Meta, **state: Meta | None) -> None:
    """They are real floats of the parameter's shape."""
    for name, meta in {"param": param, **state}.items():
        if meta is not None:
            require_float(meta)
            require_shape(meta, name, param.shape)


def require_scalars(**scalars: Meta | None) -> None:
    require_single(**{name: meta for name, meta in scalars.items() if meta is not None})


def splitting(row: str, param: Meta | list[Meta], each: str = "") -> Rule:
    """A row for each dim of the parameter: `S` marks the tensors that are cut as it is."""
    ndim = max((p.ndim for p in param), default=0) if isinstance(param, list) else param.ndim
    rows = [row.replace("S", f"S{dim}") for dim in range(max(ndim, 1))]
    return Rule(rows=rows, each=each.split())


def stepped(
    param: Array, master: Array | None, multi_precision: bool, step: Callable[[Array], Array]
) -> tuple[Array, Array | None]:
    """The new parameter and master copy. Where the master counts, the parameter follows it."""
    if master is None or not multi_precision:
        return step(param), master
    master = step(master)
    return master.copy(), master


def by_member(count: int, **lists: Sequence[Any] | None) -> list[tuple[Any, ...]]:
    """The arguments of each of `count` steps. An absent list gives None to all."""
    for name, given in lists.items():
        if given and len(given) != count:
            raise ValueError(f"{name} has {len(given)} members for {count} parameters")
    return list(zip(*(given or [None] * count for given in lists.values()), strict=True))


def shared(values: list[_T], count: int) -> list[_T]:
    """A list of one serves all members."""
    return values * count if len(values) == 1 else values


def by_output(results: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    """From each member's outputs to a list for each output, or None where all lack it."""
    if not results:
        raise ValueError("there are no parameters; give at least one")
    columns = zip(*results, strict=True)
    return tuple(None if column[0] is None else list(column) for column in columns)
