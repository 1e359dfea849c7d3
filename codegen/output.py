"""Format a package and put it in its folder, touching only what changed."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from .emit import HEADER, TABLE_HEADER, render_package, render_table
from .model import Registry

MANIFEST = "manifest.json"
_MANIFEST_FORMAT = 1
_JSON_HEADER = '{"generator": "gradsmith"'
_FILE_NAME = re.compile(r"\w+\.(py|json)")
_FILES_WORTH_A_POOL = 12

Progress = Callable[[int, int], None]


class OutputError(Exception):
    """The package could not be written. The message is for the user."""


def format_code(text: str) -> str:
    import black  # slow to import, and not needed when nothing changed

    return black.format_str(text, mode=black.Mode(line_length=100))


def _format_all(texts: Sequence[str]) -> Iterator[str]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if len(texts) < _FILES_WORTH_A_POOL or cores == 1:
        yield from map(format_code, texts)
        return
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(cores) as pool:
        yield from pool.map(format_code, texts, chunksize=4)


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def _read(path: Path) -> str | None:
    """None if there is no such file. A checkout may have changed its line ends."""
    try:
        return path.read_text("utf-8", "replace")
    except (FileNotFoundError, NotADirectoryError):
        return None


def _is_ours(text: str) -> bool:
    return text.startswith((HEADER, TABLE_HEADER, _JSON_HEADER))


def _spare(path: Path, text: str | None) -> None:
    if text and not _is_ours(text):
        raise OutputError(
            f"{path} was not written by gradsmith and would be overwritten; "
            "move it, or choose another place for the output"
        )


def _recorded(out: Path) -> dict[str, str]:
    """For each file of the last run, the digests of its text before and after formatting."""
    try:
        files = json.loads(_read(out / MANIFEST) or "")["files"]
        return {name: str(value) for name, value in files.items() if _FILE_NAME.fullmatch(name)}
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}


def _finished(
    sources: Mapping[str, str],
    present: Mapping[str, str | None],
    recorded: Mapping[str, str],
    format: bool,
    progress: Progress | None,
) -> dict[str, str]:
    """The final text of each file, and the manifest. What was formatted before is reused."""

    def fingerprint(name: str, text: str) -> str:
        return f"{_digest(f'{format}{sources[name]}')} {_digest(text)}"

    texts, due = dict(sources), []
    for name in sources:
        if format and name.endswith(".py"):
            text = present[name]
            if text is not None and recorded.get(name) == fingerprint(name, text):
                texts[name] = text
            else:
                due.append(name)
    for done, text in enumerate(_format_all([sources[name] for name in due]), 1):
        texts[due[done - 1]] = text
        if progress is not None:
            progress(done, len(due))
    lines = ",\n".join(f'"{name}": "{fingerprint(name, text)}"' for name, text in texts.items())
    texts[MANIFEST] = f'{_JSON_HEADER}, "version": {_MANIFEST_FORMAT}, "files": {{\n{lines}\n}}}}\n'
    return texts


def _replace(out: Path, texts: Mapping[str, str]) -> None:
    """Write every file under a temporary name first, so that a full disk changes nothing."""
    out.mkdir(parents=True, exist_ok=True)
    staged = {out / f".{name}.{os.getpid()}.tmp": out / name for name in texts}
    try:
        for temporary, final in staged.items():
            temporary.write_bytes(texts[final.name].encode())
            with suppress(FileNotFoundError):
                # Python trusts cached bytecode while a file's size and second stay the same.
                later = int(final.stat().st_mtime) + 1
                if temporary.stat().st_mtime < later:
                    os.utime(temporary, (later, later))
        for temporary, final in staged.items():
            temporary.replace(final)
    except BaseException:
        for temporary in staged:
            temporary.unlink(missing_ok=True)
        raise


@contextmanager
def _reporting(place: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {error.filename or place}: {error.strerror}") from None


def write_package(
    registry: Registry,
    out: Path,
    *,
    check: bool = False,
    format: bool = True,
    progress: Progress | None = None,
) -> list[str]:
    """Return the names of the files that were written or removed, or with `check`, would be."""
    sources = render_package(registry)
    with _reporting(out):
        if out.exists() and not out.is_dir():
            raise OutputError(f"{out} is a file; give --out a folder")
        recorded = _recorded(out)
        present = {name: _read(out / name) for name in (*sources, *recorded, MANIFEST)}
        for name in (*sources, MANIFEST):
            if name not in recorded and not check:
                _spare(out / name, present[name])
        texts = _finished(sources, present, recorded, format, progress)
        changed = {name: text for name, text in texts.items() if present[name] != text}
        obsolete = [
            name for name in recorded if name not in texts and _is_ours(present[name] or "")
        ]
        if not check:
            _replace(out, changed)
            for name in obsolete:
                (out / name).unlink()
    return sorted([*changed, *obsolete])


def write_table(registry: Registry, path: Path, *, check: bool = False) -> list[str]:
    """Like `write_package`, for the Markdown table of the ops."""
    text = render_table(registry)
    with _reporting(path):
        present = _read(path)
        if present != text and not check:
            _spare(path, present)
            _replace(path.parent, {path.name: text})
    return [] if present == text else [str(path)]
