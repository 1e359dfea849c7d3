"""The built-in entries, which `gradsmith.generated` carries in `registry.json`."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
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


def stored_path() -> Path:
    """Where `registry.json` belongs. The folder may not be there yet, so no import finds it."""
    return Path(__file__).parents[2] / "generated" / "registry.json"


def is_source_of(stored: Path, paths: Iterable[str]) -> bool:
    """Whether these files are the ones that the built-ins are generated from."""
    sources = {(stored.parent.parent / name).resolve() for name in _OWN_FILES}
    return any(Path(path).resolve() in sources for path in paths)


class StoredDrafts(Mapping[str, Draft]):
    """Reads the file when a name is first asked for, and an entry when it is first used."""

    def __init__(self, path: Path, report: Report, without: Collection[str] = ()) -> None:
        self._path, self._report, self._without = path, report, without
        self._drafts: dict[str, Draft] = {}

    @cached_property
    def _records(self) -> dict[str, Any]:
        if not self._path.exists():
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
            data = {
                key: value for key, value in record["entry"].items() if key not in self._without
            }
            node = from_data(data, Position(path, int(line), 1))
            self._drafts[name] = next(read_entries(node, self._report))
        return self._drafts[name]

    def __contains__(self, name: object) -> bool:
        return name in self._records

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)
