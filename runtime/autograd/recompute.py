"""Run a function again in backward, to get what its nodes would have saved.

The first run records the graph that backward walks, without its data. The replay records another,
whose nodes hand their data to the first's, in order, and are dropped. They hand Stored weights over
gathered, so that the replay and backward share one gather.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from typing import Any, NoReturn
from weakref import ref

import numpy as np

from ..comm import seeds
from ..core.links import marks_of
from ..core.modes import carried_settings, setting_of, without_settings
from ..core.node import Leaf, Node, tick
from ..core.op import Op
from ..core.state import changed_state, current_state
from ..core.tensor import Tensor, wrap
from ..layout.overflow import in_backward
from ..layout.spec import members
from ..primitives.reshard import ReshardGrad, reshard
from .gathering import whole, with_gathered
from .grad_node import save
from .journal import Journal
from .keeping import KEEPER, Keeper, Stash, values_in


def run_recomputed(
    function: Callable[..., Any],
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    reopen: Callable[[], None],
) -> Any:
    """`reopen` is called before a replay, in its context, to set what the runtime does not know."""
    if not current_state().records:
        return function(*args, **keywords)
    segment = _Segment(function, _Arguments((tuple(args), dict(keywords))), reopen)
    try:
        with _FirstRun(segment):
            return function(*args, **keywords)
    finally:
        segment.journal.close(segment.arguments.let_go())


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Copy nested lists, tuples and dicts, which the caller or the function may change later."""
    if type(value) in (list, tuple):
        return type(value)(_mapped(function, member) for member in value)
    if type(value) is dict:
        return {key: _mapped(function, member) for key, member in value.items()}
    return function(value)


class _Place(int):
    """Where an argument that has a history is among the saved ones."""


class _Arguments(Node):
    """Saves the arguments as a node would, so that a keeper around the call can take them."""

    name, saves_values = "recompute", True

    def __init__(self, given: Any) -> None:
        self._tensors: dict[int, Tensor] = {}
        self._given = _mapped(self._placed, given)
        self._marks = [marks_of(tensor) for tensor in self._tensors.values()]
        self.saved, self.edges = tuple(map(save, self._tensors.values())), ()
        if (keeper := setting_of(KEEPER)) is not None:
            keeper.take(self)

    def _placed(self, value: Any) -> Any:
        if not isinstance(value, Tensor) or value.is_leaf:
            return value
        self._tensors.setdefault(id(value), value)
        return _Place(list(self._tensors).index(id(value)))

    def let_go(self) -> list[Tensor]:
        tensors, self._tensors = list(self._tensors.values()), {}
        return tensors

    def again(self) -> tuple[Any, list[Tensor]]:
        """The arguments, and those among them that are new objects."""
        saved = self.saved
        items = saved.lend(self, lambda: self.saved) if isinstance(saved, Stash) else saved
        tensors = [wrap(data, spec) for data, spec, _, _ in items]
        for tensor, (_, _, stamp, node), marks in zip(tensors, items, self._marks, strict=True):
            tensor._stamp, tensor._node = stamp, node
            vars(tensor).update(marks)
        return _mapped(lambda v: tensors[v] if type(v) is _Place else v, self._given), tensors


class _Segment:
    """One call. It lives as long as some node still needs it."""

    def __init__(
        self, function: Callable[..., Any], arguments: _Arguments, reopen: Callable[[], None]
    ) -> None:
        self.function, self.arguments, self._reopen = function, arguments, reopen
        self._settings = [setting for setting in carried_settings() if setting.kind != KEEPER]
        self._draws, self.in_backward = seeds.get_rng_state(), in_backward.get()
        self._host_draws = random.getstate(), np.random.get_state()
        self.start, self.journal = tick(), Journal()
        self.stashes: list[ref[_Dropped]] = []
        self.outline: list[Any] = []  # of the graph, which a replay must repeat
        self.arrivals: list[Any] = []  # from other meshes. Kept, so that each stage replays alone
        self.takes_gradients = False  # whether the function itself does

    def replay(self) -> None:
        (args, keywords), tensors = self.arguments.again()
        # Gradients that are recorded must lead back to a weight in its own layout.
        run = _Replay(self, gathers=not (current_state().records or self.takes_gradients))

        def call() -> None:
            self._reopen()
            in_backward.set(self.in_backward)
            with ExitStack() as stack:
                stack.enter_context(without_settings())
                stack.enter_context(self._same_draws())
                stack.enter_context(self.journal.rewound(tensors))
                stack.enter_context(changed_state(records=True))
                for setting in self._settings:
                    stack.enter_context(setting.again())
                with run:
                    self.function(*args, **keywords)

        copy_context().run(call)
        if run.count < len(self.outline):
            self.refuse("it recorded fewer ops")
        for stash, items in run.found:
            stash.data, stash.specs = [item[0] for item in items], [item[1] for item in items]
            stash.purpose = _purpose()

    @contextmanager
    def _same_draws(self) -> Iterator[None]:
        now = random.getstate(), np.random.get_state()
        try:
            _set_host_draws(*self._host_draws)
            with seeds.stream(self._draws[0]):
                seeds.generator().count = self._draws[1]
                yield
        finally:
            _set_host_draws(*now)

    def refuse(self, reason: str) -> NoReturn:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        raise RuntimeError(
            f"recompute: {name} did not repeat its forward pass: {reason}. Pass it as arguments "
            "whatever changes before backward, such as a loop's variable, and call train() or "
            "eval() only after backward"
        )


def _set_host_draws(pythons: Any, numpys: Any) -> None:
    random.setstate(pythons)
    np.random.set_state(numpys)


def _purpose() -> tuple[bool, bool]:
    """What one replay has left serves only backward passes that are alike in this."""
    return current_state().dry, current_state().records


class _Dropped(Stash):
    def __init__(self, node: Node, segment: _Segment) -> None:
        super().__init__(node)
        self.segment, self.purpose = segment, (False, False)
        self.data: Sequence[Any] | None = None

    def fetch(self) -> Sequence[Any]:
        if self.data is None or self.purpose != _purpose():
            self.segment.replay()
        data, self.data = self.data, None
        assert data is not None
        return data


def _changes_mesh(op: Op, args: tuple[Any, ...]) -> bool:
    if op.function is not reshard:
        return False
    source, goal = args[0]._spec.layout, args[1]
    return source is not None and goal is not None and source.mesh != goal.mesh


class _Run(Keeper):
    is_carried = False

    def __init__(self, segment: _Segment) -> None:
        self.segment = segment

    def outline_of(self, node: Node) -> Any:
        """What the node is, what it has saved, and which older tensors it passes gradients to."""
        saved = values_in(node.saved) if node.saves_values and type(node.saved) is tuple else ()
        older = [edge.order for edge in node.edges if edge and edge.order < self.segment.start]
        return node.name or type(node).__name__, [whole(item[1]) for item in saved], older


class _FirstRun(_Run):
    def take(self, node: Node) -> None:
        if type(node) is not Leaf:
            self.segment.outline.append(self.outline_of(node))
            super().take(node)

    def keep(self, node: Node) -> None:
        self.segment.stashes.append(ref(_Dropped(node, self.segment)))

    def on_assign(self, fields: dict[str, Any], name: str, value: Any) -> None:
        self.segment.journal.note_assignment(fields, name, value)

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        if op.is_composite:
            return proceed(*args)
        self.segment.takes_gradients |= in_backward.get() != self.segment.in_backward
        self.segment.journal.note_inputs(op, args)
        returned = super().on_op(op, args, proceed)
        self.segment.journal.note_outputs(members(op.results(returned)))
        if _changes_mesh(op, args):
            self.segment.arrivals.append((returned._data, returned._spec, returned._stamp))
        return returned


class _Replay(_Run):
    def __init__(self, segment: _Segment, gathers: bool) -> None:
        super().__init__(segment)
        self.count, self._gathers = 0, gathers
        self.found: list[tuple[_Dropped, list[Any]]] = []
        self._stashes, self._arrivals = iter(segment.stashes), iter(segment.arrivals)

    def take(self, node: Node) -> None:
        outline = self.segment.outline
        # A first run that takes gradients itself has not recorded everything yet.
        if type(node) is Leaf or self.count >= len(outline):
            return
        first, now = outline[self.count], self.outline_of(node)
        if first[:2] != now[:2]:
            self.segment.refuse(f"it recorded {_text(now)} in place of {_text(first)}")
        if first != now:
            self.segment.refuse(f"{now[0]} was recorded for other tensors")
        self.count += 1
        super().take(node)

    def keep(self, node: Node) -> None:
        if (stash := next(self._stashes)()) is not None:
            self.found.append((stash, values_in(node.saved)))

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        if self._gathers and self.acts and current_state().records:
            args = with_gathered(op, args)
        return super().on_op(op, args, self._arrived if _changes_mesh(op, args) else proceed)

    def _arrived(self, x: Tensor, layout: Any, cause: str) -> Tensor:
        data, spec, stamp = next(self._arrivals, (None, None, [0]))
        if spec is not x._spec.placed(layout) or stamp[0]:
            return reshard(x, layout, cause)
        out = wrap(data, spec)
        if x._node is not None and current_state().records:
            ReshardGrad().attach(out, (x._node,)).source = x._spec.without_partial()
        return out


def _text(outline: Any) -> str:
    return f"{outline[0]}({', '.join(map(str, outline[1]))})"
