"""The error for a name that gradsmith lacks, which tells Paddle's names from misspelt ones."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from gradsmith._paddle_names import LEFT_OUT
from gradsmith.runtime.base.methods import Absent


def is_left_out(path: str) -> bool:
    owner, _, name = path.rpartition(".")
    return name in LEFT_OUT.get(owner, "").split()


def saying(path: str) -> str:
    return f"gradsmith leaves out {path.replace('gradsmith', 'paddle', 1)}; see docs/paddle.md"


def _is_importing() -> bool:
    """Whether `from ... import` asks, which would put its own words for an AttributeError's."""
    from opcode import opmap

    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "gradsmith":
        frame = frame.f_back
    return frame is not None and frame.f_code.co_code[frame.f_lasti] == opmap["IMPORT_FROM"]


def missing(module: str, name: str, offered: Callable[[], Iterable[str]]) -> Exception:
    """What to raise for a name that a module lacks."""
    message = f"module {module!r} has no attribute {name!r}"
    if name.startswith("_"):
        return AttributeError(message)
    if is_left_out(f"{module}.{name}"):
        message = saying(f"{module}.{name}")
    else:
        from difflib import get_close_matches

        near = get_close_matches(name, [n for n in offered() if not n.startswith("_")], 1, 0.75)
        message += f"; did you mean {near[0]!r}?" if near else ""
    if _is_importing():
        return ImportError(message, name=module)
    return AttributeError(message, name=None)  # with a name, a traceback adds a guess of its own


def explain_missing(module: str) -> None:
    """Make a module, and the public ones that it has loaded, raise `missing`.

    Editors do not see this `__getattr__`, and so they still mark wrong names.
    """
    members = vars(sys.modules[module])

    def refuse(name: str) -> Any:
        raise missing(module, name, members.keys)

    members.setdefault("__getattr__", refuse)
    for name in list(members):
        if not name.startswith("_") and f"{module}.{name}" in sys.modules:
            explain_missing(f"{module}.{name}")


class _LeftOutMethod:
    """The class gives it, as it gives a property, since what `dir` lists must be there."""

    def __init__(self, name: str) -> None:
        self.path = f"gradsmith.Tensor.{name}"

    def __get__(self, tensor: object, owner: type | None = None) -> Any:
        return self if tensor is None else self()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise AttributeError(saying(self.path), name=None)


def mark_methods() -> None:
    for name in LEFT_OUT["gradsmith.Tensor"].split():
        setattr(Absent, name, _LeftOutMethod(name))
