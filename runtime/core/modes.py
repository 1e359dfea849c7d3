"""Modes see every op, grad node and accumulation while they are active."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

from .state import changed_state, current_state

if TYPE_CHECKING:
    from .node import Node
    from .op import Op
    from .tensor import Tensor


class Mode:
    """Subclass it, override the `on_` methods, and use an instance in a `with` block.

    Modes nest. Ops that `on_op` calls itself are seen by the outer modes only. Under any mode, grad
    nodes run as ops, so `on_op` sees the backward pass too.
    """

    outer: Mode | None = None
    keeps_constants = False  # whether tensors made from arrays keep their values in a dry state
    watches = True  # whether it must see the ops as the settings around it have changed them
    _scope: changed_state | None = None
    _carried: Sequence[Setting] = ()

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        """`proceed(*args)` runs the op and gives all its outputs, intermediate ones too.

        An op with a formula and no kernel is followed by the ops that it calls.
        """
        return proceed(*args)

    def on_node(self, node: Node, proceed: Callable[[], Any]) -> Any:
        """`proceed()` runs a grad node."""
        return proceed()

    def on_accumulate(self, node: Node, proceed: Callable[[], Any]) -> Any:
        """`proceed()` adds, reduces or stores gradients that have reached `node`."""
        return proceed()

    def on_record(self, node: Node, outputs: Sequence[Tensor]) -> None:
        """A node that belongs to no op has been made, to receive the gradients of `outputs`."""

    def on_assign(self, fields: dict[str, Any], name: str, value: Any) -> None:
        """An attribute of a layer, which lies in `fields`, is about to be given `value`."""

    def on_change(self, owner: object) -> None:
        """Attributes of `owner`, such as an optimizer, are about to be replaced outside any op."""

    def on_read(self, tensor: Tensor) -> None:
        """Python is about to read the values of a dense tensor while the state is dry."""

    def __enter__(self) -> Self:
        if self._scope is not None:
            raise RuntimeError(f"this {type(self).__name__} is active already; make another one")
        self.outer, self._scope = current_state().mode, changed_state(mode=self)
        self._scope.__enter__()
        if self.watches:
            self._carried = [setting.__enter__() for setting in carried_settings()]
        return self

    def __exit__(self, *_: object) -> None:
        for setting in reversed(self._carried):
            setting.__exit__()
        scope, self._scope = self._scope, None
        if scope is not None:
            scope.__exit__()

    def call(self, op: Op, *args: Any) -> Any:
        """Where generated code goes when a mode is active."""
        if op.is_composite:
            return self._call_composite(op, args, current_state().mode)
        with changed_state(mode=self.outer):
            return self.on_op(op, args, op.function)

    def _call_composite(self, op: Op, args: tuple[Any, ...], innermost: Mode | None) -> Any:
        def proceed(*args: Any) -> Any:
            if self.outer is not None:
                return self.outer._call_composite(op, args, innermost)
            with changed_state(mode=innermost):
                return op.formula(*args)

        with changed_state(mode=self.outer):
            return self.on_op(op, args, proceed)


class Setting(Mode):
    """A mode that has a say in what ops compute or keep. Of each `kind`, the innermost acts."""

    kind: ClassVar[str]
    watches = False
    is_carried = True  # whether it holds inside traces, dry runs and replays too

    @property
    def acts(self) -> bool:
        return _settings.get().get(self.kind) is self

    def again(self) -> Self:
        """A copy that can be entered."""
        other = copy(self)
        other.outer = other._scope = None
        return other

    def __enter__(self) -> Self:
        super().__enter__()
        self._outside = _settings.get()
        _settings.set({**self._outside, self.kind: self})
        return self

    def __exit__(self, *_: object) -> None:
        _settings.set(self._outside)
        super().__exit__()


_settings: ContextVar[Mapping[str, Setting]] = ContextVar("settings", default=MappingProxyType({}))
CASTING = "casting"  # the kind of the settings that change the dtypes of ops' inputs


def setting_of(kind: str) -> Any:
    return _settings.get().get(kind)


def carried_settings() -> list[Setting]:
    return [setting.again() for setting in _settings.get().values() if setting.is_carried]


@contextmanager
def without_settings(*kinds: str) -> Iterator[None]:
    """Let the settings of those kinds, or all of them, rest for a block."""
    token = _settings.set({k: s for k, s in _settings.get().items() if kinds and k not in kinds})
    try:
        yield
    finally:
        _settings.reset(token)


def active_modes() -> Iterator[Mode]:
    mode = current_state().mode
    while mode is not None:
        yield mode
        mode = mode.outer


def about_to_change(owner: object) -> None:
    for mode in active_modes():
        mode.on_change(owner)


def observed(mode: Mode | None, hook: str, node: Node, work: Callable[[], Any]) -> Any:
    """Do `work` inside the method `hook` of `mode` and of the modes around it."""
    if mode is None:
        return work()
    return getattr(mode, hook)(node, lambda: observed(mode.outer, hook, node, work))
