"""Hooks on the tensors that are saved for backward."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gradsmith.runtime import Tensor
from gradsmith.runtime.autograd.keeping import PackingKeeper
from gradsmith.runtime.core.arguments import show


class saved_tensors_hooks:
    """In a `with` block, a node keeps `pack_hook(tensor)` in place of each tensor that it saves.

    Backward calls `unpack_hook` with that, to get the tensor back. The innermost block counts.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        for name, hook in (("pack_hook", pack_hook), ("unpack_hook", unpack_hook)):
            if not callable(hook):
                raise TypeError(f"{name} must be a function, not {show(hook)}")
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        self._open: list[PackingKeeper] = []

    def __enter__(self) -> None:
        self._open.append(PackingKeeper(self.pack_hook, self.unpack_hook).__enter__())

    def __exit__(self, *_: object) -> None:
        self._open.pop().__exit__()
