"""Keep the registry's names and ours apart, and import what a module turns out to use.

Names from the registry are written with a mark. Where one equals a name of ours, ours gives way,
so the user's keyword arguments stay as they were typed.
"""

from __future__ import annotations

import builtins
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from operator import itemgetter
from typing import ClassVar

from ..model import Function

MARK = "\x01"  # literals and docstrings escape it, so it stands only before names

# What the templates assign, beyond names made from the registry's.
_LOCALS = {"OP", "ops", "state", "plan", "slots", "node", "edges", "self", "grads", "wanted"}
_LOCALS |= {"base", "mirror", "name", "PACKAGE"}
# Attributes that a class body defines. No expression reads them as plain names.
_MEMBERS = {"backward", "has_formula", "passes_gradient", "saves_values", "takes_arrays"}
_INTERFACE = "gradsmith.runtime.v2"
# The module and the attribute of each name that the templates use. No attribute: the module.
_IMPORTS = {
    "Any": ("typing", "Any"),
    "Sequence": ("collections.abc", "Sequence"),
    "TYPE_CHECKING": ("typing", "TYPE_CHECKING"),
    "Tensor": (_INTERFACE, "Tensor"),
    "current_state": (_INTERFACE, "current_state"),
    "rt": (_INTERFACE, ""),
}

# Strings and comments.
_PROSE = re.compile(r'''"""(?:[^"\\]++|\\.)*+"""|"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|\#.*''')
# Prose is matched so as to be skipped. `name=` is a keyword argument.
_NAME = re.compile(_PROSE.pattern + rf"|(?<![\w.{MARK}])([A-Za-z_{MARK}]\w*+)(?!=[^=])")
_PUNCTUATION = str.maketrans(dict.fromkeys("()[]{},:+-*/%@&|^~<>!", " "))


def _words(body: str) -> set[str]:
    """All that `_NAME` finds, but faster, among words like `.shape` and `axis=`."""
    code = _PROSE.sub(" ", body).translate(_PUNCTUATION)
    return set(code.replace("=", "= ").replace(".", " .").split())


def theirs(name: str) -> str:
    return MARK + name


def named(function: Function) -> str:
    """An expression that names a function. A built-in one has no module, so that it may move."""
    if function.module is None:
        return f"rt.missing({function.name!a})"
    is_builtin = function.module.startswith("gradsmith.oplib.")
    return ascii(function.attribute if is_builtin else f"{function.module}.{function.attribute}")


class Scope:
    """The names of one generated module. `bound` has those that it assigns after its record."""

    imports: ClassVar[Mapping[str, tuple[str, str]]] = _IMPORTS
    locals: ClassVar[Collection[str]] = _LOCALS

    def __init__(self, binder: str = "OP.bind") -> None:
        self.binder = binder
        self.bound: dict[str, str] = {}

    def function(self, function: Function, binder: str = "") -> str:
        """An expression that is a function which a formula calls."""
        if function.module is None:
            return named(function)
        name, value = function.attribute, f"{binder or self.binder}({named(function)})"
        while (
            name in self.locals
            or name in self.imports
            or hasattr(builtins, name)
            or self.bound.get(name, value) != value
        ):
            name += "_"
        self.bound[name] = value
        return name

    def close(self, body: str) -> str:
        """`body` with its imports, and without marks."""
        names = _words(body)
        marked = {name[1:] for name in names if name[:1] == MARK}
        renamed = {}
        for name in sorted(names & marked - _MEMBERS):
            renamed[name] = name + "_"
            while renamed[name] in names or renamed[name] in marked:
                renamed[name] += "_"
            names.add(renamed[name])
        if renamed:
            body = _NAME.sub(lambda match: renamed.get(match[1], match[0]), body)
        sources = {name: self.imports[name] for name in names & self.imports.keys()}
        sources |= {name: ("builtins", name) for name in renamed if name in vars(builtins)}
        imports = _import_lines({renamed.get(name, name): at for name, at in sources.items()})
        return imports + "\n" + body.replace(MARK, "").lstrip("\n")


def _import_lines(sources: dict[str, tuple[str, str]]) -> str:
    groups: dict[str, list[str]] = {"python": [], "torch": [], "gradsmith": [], "": []}

    def group(module: str) -> list[str]:
        return groups.get(module.partition(".")[0], groups["python"])

    by_module = defaultdict(list)
    for name, (module, attribute) in sorted(sources.items(), key=itemgetter(1)):
        if attribute:
            by_module[module].append(name if name == attribute else f"{attribute} as {name}")
        else:
            group(module).append(f"import {module}{f' as {name}' * (name != module)}\n")
    for module, names in by_module.items():
        group(module).append(f"from {module} import {', '.join(names)}\n")
    return "\n".join("".join(lines) for lines in groups.values() if lines)
