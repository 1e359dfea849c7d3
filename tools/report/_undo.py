"""Put back what a dry run changes in objects that are older than it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from gradsmith.runtime import Tensor
from gradsmith.runtime.core.access import ALIAS_FIELD, CONTENT_FIELDS, alias_of, stamp_of


def containers(value: Any, seen: set[int]) -> Iterator[Any]:
    """The dicts, lists, sets and tuples that can be reached from `value` through such."""
    if isinstance(value, (dict, list, set, tuple)) and id(value) not in seen:
        seen.add(id(value))
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item, seen)


class Undo:
    """Each `keep` method remembers the first value that it sees."""

    def __init__(self) -> None:
        self._steps: dict[tuple[int, object], Callable[[], object]] = {}

    def keep(self, owner: object, *names: str) -> None:
        for name in names:
            if (id(owner), name) not in self._steps:
                value = getattr(owner, name)
                self._steps[id(owner), name] = lambda n=name, v=value: setattr(owner, n, v)  # type: ignore[misc]

    def keep_contents(self, container: Any) -> None:
        if not isinstance(container, tuple) and (id(container), None) not in self._steps:
            contents = container.copy()
            fill = container.extend if isinstance(container, list) else container.update
            self._steps[id(container), None] = lambda: (container.clear(), fill(contents))

    def keep_object(self, owner: object) -> None:
        if (id(vars(owner)), None) not in self._steps:
            for container in containers(vars(owner), set()):
                self.keep_contents(container)

    def keep_tensor(self, tensor: Tensor) -> None:
        """All that an in-place op changes, in its target and in the views of that."""
        stamp, alias = stamp_of(tensor), alias_of(tensor)
        if (id(tensor), "stamp") in self._steps:
            return
        self._steps[id(tensor), "stamp"] = lambda at=stamp[0]: stamp.__setitem__(0, at)  # type: ignore[misc]
        is_known = alias is None or (id(alias.family), "members") in self._steps
        for member in (tensor, *(alias.relatives() if alias and not is_known else ())):
            self.keep(member, *CONTENT_FIELDS)
        if alias is not None:
            self.keep(alias.family, "members")
            self.keep(tensor, ALIAS_FIELD)
            self.keep(alias, "base")
            self.keep_contents(alias.family.snapshots)

    def restore(self) -> None:
        while self._steps:
            self._steps.popitem()[1]()
