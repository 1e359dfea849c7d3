"""The built-in entries, which `gradsmith.generated` carries in `registry.json`."""

from __future__ import annotations

import importlib.util
import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ..diagnostics import Report
from ..model import Position
from ..parse.draft import Draft
from ..parse.entry import read_entries
from ..parse.nodes import from_data

VERSION = 1
_OWN_FILES = ("ops.yaml", "backward.yaml")


def stored_path() -> Path | None:
    """Where `registry.json` is, found without importing the package around it."""
    try:
        spec = importlib.util.find_spec("gradsmith.generated")
    except ImportError:
        return None
    folders = list(spec.submodule_search_locations or ()) if spec else []
    return Path(folders[0], "registry.json") if folders else None


def is_source_of(stored: Path, paths: Iterable[str]) -> bool:
    """Whether these files are the ones that the built-ins are generated from."""
    sources = {(stored.parent.parent / name).resolve() for name in _OWN_FILES}
    return any(Path(path).resolve() in sources for path in paths)


class StoredDrafts(Mapping[str, Draft]):
    """Reads the file when a name is first asked for, and an entry when it is first used."""

    def __init__(self, path: Path | None, report: Report) -> None:
        self._path, self._report = path, report
        self._drafts: dict[str, Draft] = {}

    @cached_property
    def _records(self) -> dict[str, Any]:
        if self._path is None or not self._path.exists():
            return {}
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["version"] == VERSION:
                return {record["name"]: record for record in stored["entries"]}
            reason = f"its format is version {stored['version']}, not {VERSION}"
        except (OSError, ValueError, KeyError, TypeError) as error:
            reason = f"{type(error).__name__}: {error}"
        self._report.error(None, f"{self._path}: {reason}")
        return {}

    def __getitem__(self, name: str) -> Draft:
        if name not in self._drafts:
            record = self._records[name]
            path, _, line = record["source"].rpartition(":")
            node = from_data(record["entry"], Position(path, int(line), 1))
            self._drafts[name] = next(read_entries(node, self._report))
        return self._drafts[name]

    def __contains__(self, name: object) -> bool:
        return name in self._records

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)
