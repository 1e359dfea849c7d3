"""Keep the registry's names and ours apart, and import what a module turns out to use.

Names from the registry are written with a mark. Where one equals a name of ours, ours gives way,
so the user's keyword arguments stay as they were typed.
"""

from __future__ import annotations

import builtins
import re
from collections import defaultdict
from functools import cache
from operator import itemgetter

from ..functions import RUNTIME
from ..model import Function

MARK = "\x01"  # literals and docstrings escape it, so it stands only before names

# What the templates assign, beyond names made from the registry's.
_LOCALS = {"OP", "ops", "state", "plan", "layouts", "local_shape", "slots", "node"}
_LOCALS |= {"edges", "self", "grads", "wanted", "became_dist", "base", "mirror"}
# Attributes that a class body defines. No expression reads them as plain names.
_MEMBERS = {"__slots__", "name", "on_arrays", "on_tensors"}
_MEMBERS |= {"has_array_body", "has_formula", "is_view", "saves_values"}

# Strings and comments.
_PROSE = re.compile(r'''"""(?:[^"\\]++|\\.)*+"""|"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|\#.*''')
# Prose is matched so as to be skipped. `name=` is a keyword argument.
_NAME = re.compile(_PROSE.pattern + rf"|(?<![\w.{MARK}])([A-Za-z_{MARK}]\w*+)(?!=[^=])")
_PUNCTUATION = str.maketrans(dict.fromkeys("()[]{},:+-*/%@&|^~<>!", " "))


def _words(body: str) -> set[str]:
    """All that `_NAME` finds, but faster, among words like `.shape` and `axis=`."""
    code = _PROSE.sub(" ", body).translate(_PUNCTUATION)
    return set(code.replace("=", "= ").replace(".", " .").split())


@cache
def _known_imports() -> dict[str, tuple[str, str]]:
    return {
        "Any": ("typing", "Any"),
        "Sequence": ("collections.abc", "Sequence"),
        "builtin_ops": ("gradsmith", "generated"),
        **{name: ("gradsmith.runtime.support", name) for name in RUNTIME.result().support},
    }


def theirs(name: str) -> str:
    return MARK + name


class Scope:
    """The names of one generated module."""

    def __init__(self) -> None:
        self._imports = dict(_known_imports())

    def function(self, function: Function, suffix: str = "") -> str:
        """An expression for a function that the registry names."""
        if function.module is None:
            return f"missing({function.name!a})"
        source = (function.module, function.attribute)
        name = function.attribute
        if not name.endswith(suffix):
            name = name.rstrip("_") + suffix
        while (
            name in _LOCALS or hasattr(builtins, name) or self._imports.get(name, source) != source
        ):
            name += "_"
        self._imports[name] = source
        return name

    def close(self, body: str) -> str:
        """`body` with its imports, and without marks."""
        names = _words(body)
        if "ops" in names:
            body = "ops = package_of(__name__)\n" + body
            names.add("package_of")
        marked = {name[1:] for name in names if name[:1] == MARK}
        renamed = {}
        for name in sorted(names & marked - _MEMBERS):
            renamed[name] = name + "_"
            while renamed[name] in names or renamed[name] in marked:
                renamed[name] += "_"
            names.add(renamed[name])
        if renamed:
            body = _NAME.sub(lambda match: renamed.get(match[1], match[0]), body)
        sources = {name: self._imports[name] for name in names & self._imports.keys()}
        sources |= {name: ("builtins", name) for name in renamed if name in vars(builtins)}
        imports = _import_lines({renamed.get(name, name): at for name, at in sources.items()})
        return imports + "\n" + body.replace(MARK, "").lstrip("\n")


def _import_lines(sources: dict[str, tuple[str, str]]) -> str:
    by_module = defaultdict(list)
    for name, (module, attribute) in sorted(sources.items(), key=itemgetter(1)):
        by_module[module].append(name if name == attribute else f"{attribute} as {name}")
    groups: list[list[str]] = [[], []]
    for module, names in by_module.items():
        is_standard = module in ("builtins", "collections.abc", "typing")
        groups[not is_standard].append(f"from {module} import {', '.join(names)}\n")
    return "\n".join("".join(group) for group in groups if group)
