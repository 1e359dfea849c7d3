"""Python source that builds a live object again: the user's function, and all that it leans on.

What is installed is imported. The user's own functions, classes, modules and custom ops are
written out, so that the result runs anywhere.
"""

from __future__ import annotations

import ast
import enum
import functools
import inspect
import itertools
import marshal
import math
import pickle
import re
import sys
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from . import _private, _syntax

_REVIVE = '''def revive(code, names, defaults, keywords):
    """A function whose source was not to be had. It needs Python %d.%d."""
    def call(*args, **kwargs):
        body, scope = marshal.loads(code), globals() | names()
        cells = tuple(types.CellType(scope[name]) for name in body.co_freevars)
        return types.FunctionType(body, scope, None, defaults, cells)(*args, **keywords | kwargs)
    return call''' % sys.version_info[:2]  # noqa: UP031
_BUILD = '''def build(kind, /, **attributes):
    """An object with these attributes, made without its constructor."""
    made = kind.__new__(kind)
    if isinstance(made, torch.nn.Module):
        torch.nn.Module.__init__(made)
    for name, value in attributes.items():
        (setattr if isinstance(made, torch.nn.Module) else object.__setattr__)(made, name, value)
    return made'''
# Where PyTorch's public names are, ahead of the private modules that define them.
_HOMES = "torch torch.nn torch.nn.functional torch.linalg torch.fft torch.special torch.autograd"
_GIVEN = ("DTensor", "Partial", "Replicate", "Shard")  # which every script imports
_METHODS = ("__init__", "__call__", "__getitem__", "__iter__", "__len__")  # of a user's class


class Code(str):
    """Text that is source already."""


class Source:
    """Collects the imports and statements that the expressions it returns depend on."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.imports: list[str] = []
        self.statements: list[str] = []
        self._taken = {*taken, "build", "revive", "marshal", "types", "pickle"}
        self._names: dict[int, tuple[str, Any]] = (
            {}
        )  # with the object, so that its id stays its own
        self._registered: set[Any] = set()
        self._stand_ins: set[int] = set()
        for name in _GIVEN:
            self.import_(getattr(torch.distributed.tensor, name), name)

    def import_(self, value: Any, name: str) -> None:
        """Note a name that the script has already."""
        self._names[id(value)] = name, value

    def function_under_test(self, fn: Any) -> str:
        if isinstance(fn, torch.nn.Module):  # whose tensors the call replaces
            self._stand_ins = {id(t) for t in (*fn.parameters(), *fn.buffers())}
        return self.value(fn)

    def register(self, ops: Iterable[Any]) -> None:
        """Define those of the ops that are the user's, and give them the user's rules."""
        for op in ops:
            if op in self._registered:
                continue
            self._registered.add(op)
            rule, parts = _private.sharding_rule(op), _private.definition(op)
            if parts and not _is_torchs(parts.kernel):
                self._custom_op(parts)
            elif op.namespace != "aten" and rule and not _is_torchs(rule):
                self._library_op(op, rule)
                continue
            if callable(rule) and not _is_torchs(rule):
                self._need("from torch.distributed.tensor.experimental import register_sharding")
                self._say(f"register_sharding(torch.ops.{op})({self.value(rule)})")

    def tensor(self, tensor: torch.Tensor) -> str:
        dtype = f", dtype={tensor.dtype}" * (tensor.dtype not in (torch.float32, torch.int64))
        if not tensor.numel():
            return f"torch.empty({list(tensor.shape)}, dtype={tensor.dtype})"
        return f"torch.tensor({_numbers(tensor.detach().tolist(), tensor.dtype)}{dtype})"

    def value(self, value: Any) -> str:
        """An expression for `value`."""
        if id(value) in self._names:
            return self._names[id(value)][0]
        if (text := self._literal(value) or self._importable(value)) is not None:
            return text
        if isinstance(value, FunctionType | type | torch.nn.Module | _private.CustomOpDef):
            return self._bind(value, getattr(value, "__name__", type(value).__name__.lower()))
        return self._object(value)

    def _literal(self, value: Any) -> str | None:
        kind = type(value)
        if kind is Code or isinstance(value, torch.dtype | torch.memory_format | torch.layout):
            return str(value)
        if kind in (float, complex):
            return _numbers(value, torch.float64)
        if kind in (bool, int, str, bytes, range, type(None), type(...), torch.Size):
            return repr(value)
        if kind is torch.device:
            return f"torch.{value!r}"
        if kind is dict:
            pairs = (f"{self.value(key)}: {self.value(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if kind is slice:
            return f"slice{self.value((value.start, value.stop, value.step))}"
        if isinstance(value, list | tuple | set):
            items = ", ".join(map(self.value, value))
            if kind is tuple:
                return f"({items}{',' * (len(value) == 1)})"
            if hasattr(kind, "_fields"):
                return f"{self.value(kind)}({items})"
            return f"[{items}]" if kind is list else f"{self.value(kind)}([{items}])"
        return None

    def _importable(self, value: Any) -> str | None:
        if isinstance(value, _private.OpOverload | _private.OpOverloadPacket):
            return f"torch.ops.{value}"
        if isinstance(value, ModuleType):
            return self._module(value)
        name = getattr(value, "__name__", None)
        if not isinstance(name, str) or not callable(value):
            return None
        for home in (*_HOMES.split(), "torch.Tensor"):
            space = torch.Tensor if home == "torch.Tensor" else sys.modules[home]
            for alias in (name, name.partition("_")[2]):  # linalg_det is linalg.det
                if getattr(space, alias, None) is value:
                    return f"{home}.{alias}"
            if found := next((k for k, v in vars(space).items() if v is value), None):
                return f"{home}.{found}"
        module = sys.modules.get(getattr(value, "__module__", None) or "")
        path = getattr(value, "__qualname__", name)
        if module and _is_installed(module):
            for place in (path, name):
                with suppress(AttributeError):
                    if functools.reduce(getattr, place.split("."), module) is value:
                        return f"{self._module(module)}.{place}".removeprefix("builtins.")
        return None

    def _module(self, module: ModuleType) -> str:
        name = module.__name__
        if name.startswith("torch.ops"):
            return name
        if not _is_installed(module) and module.__file__:
            root = Path(module.__file__).parents[name.count(".") + hasattr(module, "__path__")]
            self._need(f"sys.path.append({str(root)!r})")
        if name != "builtins":
            self._need(f"import {name}")
        return name

    def _object(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            if id(value) in self._stand_ins:
                text = f"torch.empty(0, dtype={value.dtype})"
            else:
                text = self.tensor(value)
            if isinstance(value, torch.nn.Parameter):
                return f"torch.nn.Parameter({text}{', False' * (not value.requires_grad)})"
            return text
        if isinstance(value, MethodType):
            return f"{self.value(value.__self__)}.{value.__name__}"
        if isinstance(value, functools.partial):
            parts = [self.value(part) for part in (value.func, *value.args)]
            return f"{self.value(type(value))}({', '.join(parts + self._keywords(value.keywords))})"
        if isinstance(value, enum.Enum):
            return f"{self.value(type(value))}[{value.name!r}]"
        if not _is_installed(sys.modules.get(type(value).__module__)) and hasattr(
            value, "__dict__"
        ):
            return self._built(type(value), vars(value))
        try:
            data = pickle.dumps(value)
        except Exception:
            if hasattr(value, "__wrapped__"):
                return self.value(value.__wrapped__)
            self._say(f"# A {type(value).__name__} could not be written out: see the `...` below.")
            return "..."
        self._need("import pickle")
        return f"pickle.loads({data!r})"

    def _keywords(self, values: dict[str, Any]) -> list[str]:
        return [
            f"{key}={self.value(item)}" if key.isidentifier() else f"**{self.value({key: item})}"
            for key, item in values.items()
        ]

    def _built(self, kind: type, attributes: dict[str, Any]) -> str:
        self._say(_BUILD)
        return f"build({', '.join([self.value(kind), *self._keywords(attributes)])})"

    def _bind(self, value: Any, wish: str) -> str:
        """A global name for `value`, which is `wish` if that is free."""
        if id(value) in self._names:
            return self._names[id(value)][0]
        if isinstance(value, ModuleType) and value.__name__ == wish:
            return self._module(value)
        name = self._free(wish if wish.isidentifier() else "function")
        text = self._literal(value) or self._importable(value)
        if not self._literal(value):  # equal numbers share an id, but not a meaning
            self._names[id(value)] = name, value
        if text is not None:
            self._say(f"{name} = {text}")
        elif isinstance(value, FunctionType):
            self._say(self._function(value, name))
        elif isinstance(value, type):
            self._class(value, name)
        elif isinstance(value, torch.nn.Module):
            self._layer(value, name)
        elif isinstance(value, _private.CustomOpDef):
            parts = _private.definition(value)
            assert parts is not None
            op = functools.reduce(getattr, parts.name.split("::"), torch.ops).default
            self.register([op])
            self._say(f"{name} = torch.ops.{op}")
        else:
            self._say(f"{name} = {self._object(value)}")
        return name

    def _function(self, fn: FunctionType, name: str) -> str:
        outside = _syntax.outside_names(fn)
        names = {key: self._global(item, key) for key, item in outside.items()}
        node = _syntax.definition(fn)
        if node is None:
            self._need("import marshal, types")
            self._say(_REVIVE)
            scope = self.value({key: Code(text) for key, text in names.items()})
            rest = f"{self.value(fn.__defaults__)}, {self.value(fn.__kwdefaults__ or {})}"
            return f"{name} = revive({marshal.dumps(fn.__code__)!r}, lambda: {scope}, {rest})"
        names.pop("__class__", None)
        _syntax.rename(node, names)
        keywords = fn.__kwdefaults__ or {}
        node.args.defaults = [ast.Name(self.value(item)) for item in fn.__defaults__ or ()]
        node.args.kw_defaults = [
            ast.Name(self.value(keywords[arg.arg])) if arg.arg in keywords else None
            for arg in node.args.kwonlyargs
        ]
        if isinstance(node, ast.Lambda):
            return f"{name} = {ast.unparse(node)}"
        node.name = name
        return ast.unparse(node)

    def _global(self, value: Any, wish: str) -> str:
        """Like `_bind`, but functions that read the same constant share it."""
        text = self._literal(value)
        if text is not None and f"{wish} = {text}" in self.statements:
            return wish
        return self._bind(value, wish)

    def _class(self, kind: type, name: str) -> None:
        if hasattr(kind, "_fields"):
            self._need("import collections")
            self._say(f"{name} = collections.namedtuple({name!r}, {kind._fields!r})")
            return
        bases, members = ", ".join(map(self.value, kind.__bases__)), []
        for key, member in vars(kind).items():
            inner = member.fget if isinstance(member, property) else member
            inner = getattr(inner, "__func__", inner)
            if isinstance(inner, FunctionType):
                if key.startswith("__") and key not in _METHODS:
                    continue
                members.append(self._function(inner, key))
                if inner is not member:
                    members[-1] += f"\n{key} = {type(member).__name__}({key})"
            elif not key.startswith("_") and not inspect.isdatadescriptor(member):
                members.append(f"{key} = {self.value(member)}")
        self._say(
            f"class {name}({bases}):\n" + textwrap.indent("\n\n".join(members) or "pass", "    ")
        )

    def _layer(self, module: torch.nn.Module, name: str) -> None:
        state = _private.module_state(module)
        for key, buffer in module.named_buffers(recurse=False):
            state[key] = Code(f"torch.nn.Buffer({self.value(buffer)})")
        for key, parameter in module.named_parameters(recurse=False, remove_duplicate=False):
            state[key] = Code(self._bind(parameter, f"{name}_{key}"))  # named, as it may be tied
        self._say(f"{name} = {self._built(type(module), state)}")
        for method, hook, keywords in _private.module_hooks(module):
            self._say(f"{name}.{method}({self.value(hook)}, with_kwargs={keywords})")

    def _custom_op(self, parts: _private.Definition) -> None:
        written = re.findall(r"!\)\S* (\w+)", parts.schema.partition("->")[0])
        options = f"mutates_args={written}, schema={parts.schema!r}"
        kernel, name = self.value(parts.kernel), parts.name.replace("::", "_")
        name = self._free(name)
        self._say(f"{name} = torch.library.custom_op({parts.name!r}, {kernel}, {options})")
        if parts.fake:
            self._say(f"{name}.register_fake({self.value(parts.fake)})")
        if parts.backward:
            backward, setup = self.value(parts.backward), self.value(parts.setup_context)
            self._say(f"{name}.register_autograd({backward}, setup_context={setup})")

    def _library_op(self, op: Any, rule: Any) -> None:
        """An op from `torch.library.Library` or C++ cannot be taken apart, so load its file."""
        path = inspect.getsourcefile(rule) or ""
        if Path(path).is_file():
            self._need("import runpy")
            self._say(f"defined = runpy.run_path({path!r})  # for torch.ops.{op}")
        else:
            self._say(f"# Define torch.ops.{op} and its rule here.")

    def _free(self, wish: str) -> str:
        names = (f"{wish}{number or ''}" for number in itertools.count())
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def _need(self, line: str) -> None:
        if line not in self.imports and line != "import torch":
            self.imports.append(line)

    def _say(self, statement: str) -> None:
        if statement not in self.statements:
            self.statements.append(statement)


def _numbers(values: Any, dtype: torch.dtype) -> str:
    if isinstance(values, list):
        return f"[{', '.join(_numbers(value, dtype) for value in values)}]"
    if isinstance(values, complex):
        return f"complex({_numbers(values.real, dtype)}, {_numbers(values.imag, dtype)})"
    if not isinstance(values, float):
        return repr(values)
    if not math.isfinite(values):
        return f"float('{values}')"
    # The fewest digits that give this value in single precision, which holds the smaller dtypes.
    return repr(values) if dtype in (torch.float64, torch.complex128) else str(np.float32(values))


def _is_torchs(fn: Any) -> bool:
    return (getattr(fn, "__module__", None) or "").partition(".")[0] == "torch"


def _is_installed(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    if module.__name__.partition(".")[0] in (*sys.stdlib_module_names, "torch", "gradsmith"):
        return True
    path = Path(getattr(module, "__file__", None) or "")
    return bool({"site-packages", "dist-packages"} & set(path.parts))
