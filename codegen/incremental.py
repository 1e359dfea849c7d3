"""Generating again after an edit, without reading the entries that the edit cannot affect.

A run without a diagnostic leaves its model beside the package's bytecode. The next one links and
renders only the edited entries, and their callers if a signature changed. Whatever is in doubt, a
diagnostic included, ends the attempt, and the whole registry is read: no message comes from here.
"""

from __future__ import annotations

import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from .bind import Binder
from .checks.registry import check_recursion
from .diagnostics import Fault, Report
from .emit import package_files
from .frontend import builtins_for, distinct
from .functions import RUNTIME, RuntimeFacts
from .link.catalog import Catalog
from .link.linker import Linker
from .link.stored import is_source_of, stored_path
from .model import Entry, Registry
from .parse.document import read_document
from .parse.draft import Draft
from .parse.entry import read_entries
from .parse.source import read_text

_FILE = "__pycache__/registry.pickle"
_ENTRY = re.compile(r"^(?=- )", re.MULTILINE)
_ANCHOR = re.compile(r"&\w")
_UNSEEN_BY_CALLERS = ("description", "formula", "infer_meta", "reference", "samples", "torch")
_SOURCES = ("codegen", "oplib", "runtime", "templates")
_CLASSES = ("ast", "gradsmith.codegen.model", "gradsmith.codegen.functions")


class _Chunk(NamedTuple):
    """The text from one entry's dash to the next."""

    path: str
    line: int
    text: str


class _Run(NamedTuple):
    code: list[object]
    facts: RuntimeFacts
    functions: object  # the user's
    chunks: dict[str, str]  # by the entry's name, in the order of the files
    pickles: dict[str, bytes]  # one for each entry, so that an edit pickles few
    texts: dict[str, str]


class _Doubt(Exception):
    """The last run does not settle this one."""


class Memory:
    """What the last run into `out` left, and what this one will leave."""

    def __init__(self, files: Sequence[str], bind: Sequence[str], out: Path) -> None:
        self._files, self._bind, self._path = distinct(files), bind, out / _FILE
        self._code = _code_stamp(self._files)
        self._chunks: list[_Chunk] = []
        with suppress(OSError, Fault):  # the front end will say why
            self._chunks = list(_chunks(self._files))
        self._pickles: dict[str, bytes] = {}  # of the entries that still hold
        self.texts: dict[str, str] = {}  # each file of the package, before formatting

    def recall(self) -> Registry | None:
        """The registry as it is now, if the last run and the edited entries give it."""
        try:
            run = _Run(*_load(self._path.read_bytes()))
            if run.code != self._code or len(run.chunks) != len(self._chunks):
                return None
            entries = {name: _load(run.pickles[name]) for name in run.chunks}
        except (OSError, pickle.UnpicklingError, AttributeError, EOFError, ValueError, TypeError):
            return None
        RUNTIME.give(run.facts)
        with suppress(_Doubt):
            registry, affected = self._relinked(run, entries)
            self._pickles = {name: run.pickles[name] for name in entries.keys() - affected}
            self.texts = run.texts
            return registry
        return None

    def _relinked(self, run: _Run, entries: dict[str, Entry]) -> tuple[Registry, set[str]]:
        report, chunks = Report(), dict(zip(run.chunks, self._chunks, strict=True))
        binder = Binder(self._bind, report)
        edited = {name for name, text in run.chunks.items() if chunks[name].text != text}
        if binder.signatures() != run.functions:
            raise _Doubt
        if any(_ANCHOR.search(run.chunks[name] + chunks[name].text) for name in edited):
            raise _Doubt
        drafts = _Drafts(chunks, report)
        linker = Linker(Catalog(drafts, report, binder, builtins_for(self._files, report)))

        def relinked(name: str) -> Entry:
            fresh = linker.entry(drafts[name])
            if fresh is None or _claims(fresh, entries) != _claims(entries[name], entries):
                raise _Doubt
            return fresh

        affected = _with_chains(edited, entries)
        seen = {name for name in affected if _face(relinked(name)) != _face(entries[name])}
        affected = _with_chains(affected | _naming(seen, chunks), entries)
        for name, entry in entries.items():
            moved = entry._replace(position=entry.position._replace(line=chunks[name].line))
            entries[name] = relinked(name) if name in affected else moved
        registry = linker.registry_of(entries)
        check_recursion(drafts, registry, report)
        if report.diagnostics():
            raise _Doubt
        return registry, affected

    def sources(self, registry: Registry) -> dict[str, Callable[[], str]]:
        """The package's files, with the text of the last run for the entries that still hold."""
        sources = package_files(registry)
        held = sources.keys() & {f"_{name}.py" for name in self._pickles} & self.texts.keys()
        return sources | {name: self.texts[name].__str__ for name in held}

    def keep(self, registry: Registry) -> None:
        """Only where each chunk is one entry, which starts on its first line."""
        starts = {entry.position[:2]: name for name, entry in registry.entries.items()}
        chunks = {starts.get(chunk[:2], ""): chunk.text for chunk in self._chunks}
        if chunks.keys() != registry.entries.keys():
            return
        pickles = {n: self._pickles.get(n) or pickle.dumps(e) for n, e in registry.entries.items()}
        functions = Binder(self._bind, Report()).signatures()
        run = _Run(self._code, RUNTIME.result(), functions, chunks, pickles, self.texts)
        temporary = self._path.with_suffix(f".{os.getpid()}")
        with suppress(OSError):  # it only saves time
            self._path.parent.mkdir(exist_ok=True)
            temporary.write_bytes(pickle.dumps(tuple(run)))
            temporary.replace(self._path)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Only the model's records: generating must run no code that came with a folder."""
        if module == "builtins" and name in ("Ellipsis", "complex"):  # literals of formulas
            return super().find_class(module, name)
        found = getattr(sys.modules[module], name) if module in _CLASSES else None
        if not isinstance(found, type) or found.__module__ != module:
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a registry")
        return found


def _load(data: bytes) -> Any:
    return _Unpickler(BytesIO(data)).load()


def _code_stamp(files: Sequence[str]) -> list[object]:
    """All that the output depends on, besides the entries and the user's functions."""
    specs = (find_spec(f"gradsmith.{name}") for name in _SOURCES)
    folders = [folder for spec in specs if spec for folder in spec.submodule_search_locations or ()]
    paths = [
        os.path.join(folder, name)
        for root in folders
        for folder, _, names in os.walk(root)
        for name in names
        if not name.endswith(".pyc")
    ]
    if (stored := stored_path()).exists() and not is_source_of(stored, files):
        paths.append(str(stored))
    stats = sorted((path, (stat := os.stat(path)).st_mtime_ns, stat.st_size) for path in paths)
    return [sys.version, *files, *stats]


def _chunks(files: Sequence[str]) -> Iterator[_Chunk]:
    for path in files:
        head, *texts = _ENTRY.split(read_text(path))
        if re.search(r"^\s*[^#\s]", head, re.MULTILINE):
            yield _Chunk(path, 0, head)  # more than comments, and no entry starts on line 0
        line = 1 + head.count("\n")
        for text in texts:
            yield _Chunk(path, line, text)
            line += text.count("\n")


class _Drafts(Mapping[str, Draft]):
    """Reads an entry when it is first used."""

    def __init__(self, chunks: Mapping[str, _Chunk], report: Report) -> None:
        self._chunks, self._report = chunks, report
        self._drafts: dict[str, Draft] = {}

    def __getitem__(self, name: str) -> Draft:
        if name not in self._drafts:
            path, line, text = self._chunks[name]
            nodes = read_document(path, "\n" * (line - 1) + text, self._report).entries
            drafts = [draft for node in nodes for draft in read_entries(node, self._report)]
            if [(draft.name.text, draft.name.position.line) for draft in drafts] != [(name, line)]:
                raise _Doubt
            self._drafts[name] = drafts[0]
        return self._drafts[name]

    def __contains__(self, name: object) -> bool:
        return name in self._chunks

    def __iter__(self) -> Iterator[str]:
        return iter(self._chunks)

    def __len__(self) -> int:
        return len(self._chunks)


def _with_chains(names: set[str], entries: Mapping[str, Entry]) -> set[str]:
    """With their forward and backward entries, of any order."""
    links = [{name, entry.gradient.entry.name} for name, entry in entries.items() if entry.gradient]
    while more := {name for link in links if link & names for name in link} - names:
        names = names | more
    return names


def _naming(names: set[str], chunks: Mapping[str, _Chunk]) -> set[str]:
    """The entries whose text has one of these names."""
    mention = re.compile(rf"\b({'|'.join(names)})_?\b")
    found = (item for item in chunks.items() if any(name in item[1].text for name in names))
    return {name for name, chunk in found if mention.search(chunk.text)}


def _face(entry: Entry) -> object:
    """All that an entry which calls this one could depend on."""
    keys = {key: value for key, value in entry.data.items() if key not in _UNSEEN_BY_CALLERS}
    return keys, [arg.name for arg in entry.args], [output.name for output in entry.outputs]


def _claims(entry: Entry, entries: Mapping[str, Entry]) -> object:
    """What the checks across entries, which are not run again, know of this one."""
    callees = entry.formula.callees if entry.formula else ()
    return (
        (entry.is_backward, bool(entry.inplace), entry.methods, entry.operator),
        [(function.name, function.namespaces) for function in entry.python],
        entry.gradient and entry.gradient.entry.name,
        str(entry.data.get("forward")).partition("(")[0],
        {name for name in callees if name in entries and entries[name].is_backward},
    )
