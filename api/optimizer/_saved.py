"""An optimizer's state dict, and how saved state finds its parameter.

Keys go by position. So each tensor of the state also carries a *roster*, which describes the
parameter at each position, and which files and checkpoints keep.
"""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol
from weakref import ref

from gradsmith.nn._homes import path_of
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.access import leaf_of
from gradsmith.runtime.core.links import original_of

RATE = "LR_Constant.last_lr"
KEY = re.compile(r"(?:param_(\d+)|LR_Scheduler|LR_Constant)\.([^.]+)$")
Entries = Sequence[Mapping[str, Any]]

# Such names count the layers that a process has made, and so say nothing about a parameter.
_AUTOMATIC = re.compile(r"(param|.*_\d+\.[wb])_\d+")
_LABELS = ("key", "path", "name")


class Owner(Protocol):
    """What saving and loading need of an optimizer."""

    _learning_rate: Any
    _parameter_list: list[Tensor]
    _states: dict[int, dict[str, Tensor]]
    _roster: Roster

    def state_dict(self) -> dict[str, Tensor]: ...
    def set_lr(self, value: float) -> None: ...
    def _fresh_state(self, param: Tensor) -> dict[str, Tensor]: ...
    def _keep(self, position: int, state: dict[str, Tensor]) -> None: ...
    def _give_gradient(self, param: Tensor) -> None: ...


class OptimizerState(dict[str, Tensor]):
    """Its optimizer adds the tensors that it makes later. Copies and pickles are plain dicts."""

    optimizer: Owner | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Roster:
    """Describes the parameters as they are when it is saved. A pickle of it is a plain list."""

    def __init__(self, optimizer: Owner) -> None:
        self.optimizer = ref(optimizer)
        self._last: list[dict[str, Any]] = []

    def entries(self) -> list[dict[str, Any]]:
        if (optimizer := self.optimizer()) is not None:
            self._last = [_described(original_of(param)) for param in optimizer._parameter_list]
        return self._last

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.entries(),)


def _described(param: Tensor) -> dict[str, Any]:
    name, path, leaf = str(getattr(param, "name", "")), path_of(param), leaf_of(param)
    name = re.sub(r"(_deepcopy_\d+)+$", "", name)
    return {
        "path": path,
        "name": path if _AUTOMATIC.fullmatch(name) else name,
        "has_grad": leaf is not None and (leaf.total is not None or leaf.make_grad is not None),
    }


def roster_of(value: Any) -> Roster | Entries | None:
    return getattr(value, "_roster", None) if isinstance(value, Tensor) else None


def entries_in(state: Mapping[str, Any]) -> Entries:
    """The roster of a state dict. It is empty if the state is arrays, or from an old release."""
    found = (roster_of(value) for key, value in state.items() if KEY.match(str(key)))
    roster = next(filter(None, found), ())
    return roster.entries() if isinstance(roster, Roster) else roster


def saved_positions(own: Entries, saved: Entries, needed: Collection[int]) -> dict[int, int]:
    """For each of an optimizer's positions, where the same parameter stood when it was saved."""
    moved = None
    for kind in _LABELS:
        here, there = _unique(own, kind), _unique(saved, kind)
        found = {at: there[label] for label, at in here.items() if label in there}
        moves = [at for at in found if found[at] != at]
        # Those without a label stay where they are, unless another's state lies there.
        taken = set(found.values())
        rest = {at: at for at in range(len(own)) if at not in found and at not in taken}
        if found and all(at in found for at in needed):
            return rest | found
        if moves:
            moved = moved or (own[moves[0]][kind], moves[0], found[moves[0]])
            if all(at in found or (at in rest and _is_same(own, saved, at, kind)) for at in needed):
                return rest | found
    if moved:
        warnings.warn(
            f"the optimizer's parameter {moved[1]} is {moved[0]!r}, which was saved as parameter "
            f"{moved[2]}, but not all parameters can be matched by name, so the state loads in "
            "order; give the optimizer the parameters that were saved, under the same names",
            stacklevel=4,
        )
    return {at: at for at in range(len(own))}


def _is_same(own: Entries, saved: Entries, at: int, kind: str) -> bool:
    return at < len(saved) and own[at].get(kind) == saved[at].get(kind)


def _unique(entries: Entries, kind: str) -> dict[str, int]:
    labels = [entry.get(kind) for entry in entries]
    counts = Counter(labels)
    return {label: at for at, label in enumerate(labels) if label and counts[label] == 1}


class Loading:
    """The plan for loading saved keys into an optimizer, which changes only in `finish`.

    `targets` has the tensor for each key of the optimizer, those that it must gain included,
    and `sources` the saved key that fills it, or None if there can be none.
    """

    def __init__(
        self, optimizer: Owner, keys: Collection[str], saved: Entries, own: Entries
    ) -> None:
        self._optimizer, self._saved = optimizer, saved
        self.targets: dict[str, Tensor] = dict(optimizer.state_dict())
        needed = [at for at, state in optimizer._states.items() if state]
        self._positions = saved_positions(own, saved, needed)
        held = {int(found[1]) for key in keys if (found := KEY.match(key)) and found[1]}
        # A parameter that is frozen now has no state yet, but needs the saved one when it thaws.
        self._thawed = {
            at: optimizer._fresh_state(optimizer._parameter_list[at])
            for at, there in self._positions.items()
            if at not in optimizer._states and there in held
        }
        self.gained = {
            f"param_{at}.{name}": tensor
            for at, state in self._thawed.items()
            for name, tensor in state.items()
            if f"param_{self._positions[at]}.{name}" in keys
        }
        if RATE not in keys:
            self.targets.pop(RATE, None)
        elif RATE not in self.targets and isinstance(optimizer._learning_rate, float):
            self.gained[RATE] = Tensor(0.0, "float64")
        self.targets |= self.gained
        self.sources = {key: self._source(key) for key in self.targets}
        self._unused = sorted({key for key in keys if KEY.match(key)} - {*self.sources.values()})

    def _source(self, key: str) -> str | None:
        found = KEY.match(key)
        if not found or not found[1]:
            return key
        there = self._positions.get(int(found[1]))
        return None if there is None else f"param_{there}.{found[2]}"

    def warn_of_unused(self) -> None:
        if self._unused:
            warnings.warn(
                f"the optimizer has no use for the saved {self._unused[0]!r} "
                f"({len(self._unused)} such keys), so the run will not go on as it would have; "
                "make the optimizer with the arguments and the parameters that it had",
                stacklevel=3,
            )

    def finish(self) -> None:
        """Call this once the targets are filled."""
        optimizer = self._optimizer
        for at, state in self._thawed.items():
            optimizer._keep(at, state)
        if RATE in self.gained:
            optimizer.set_lr(self.gained[RATE].item())
        # `clear_grad` leaves zeros, with which a parameter moves even if the next step skips it.
        for at, there in self._positions.items():
            param = optimizer._parameter_list[at]
            if there < len(self._saved) and self._saved[there].get("has_grad"):
                optimizer._give_gradient(param)
