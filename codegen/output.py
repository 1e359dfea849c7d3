"""Format a package and put it in its folder, touching only what changed."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .emit import HEADER, TABLE_HEADER, package_files, render_table
from .functions import RUNTIME
from .model import Registry
from .parallel import cores, map_on_cores
from .rendering import load_templates

MANIFEST = "manifest.json"
_MANIFEST_FORMAT = 1
_JSON_HEADER = '{"generator": "gradsmith"'
_FILE_NAME = re.compile(r"\w+\.(py|json)")
_TEMPORARY = re.compile(r"\.(.+)\.\d+\.tmp")
_FUNCTION = re.compile(r"\n\n+(?=def |@)")
_WORTH_A_PROCESS = {True: 12, False: 60}  # files, with and without formatting

Progress = Callable[[int, int], None]


class OutputError(Exception):
    """The package could not be written. The message is for the user."""


def format_code(text: str) -> str:
    import black  # slow to import, and not needed when nothing changed

    return black.format_str(text, mode=black.Mode(line_length=100))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def _read(path: str | Path) -> str | None:
    """None if there is no such file. A checkout may have changed its line ends."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _is_ours(text: str) -> bool:
    return text.removeprefix("\ufeff").startswith((HEADER, TABLE_HEADER, _JSON_HEADER))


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


class _File(NamedTuple):
    digests: str  # as in the manifest
    text: str | None  # None where the folder has it already
    source: str


def _finish(source: str, path: str, recorded: str | None, format: bool, earlier: str) -> _File:
    """Format a file, unless the manifest shows that the present one came from this source."""
    before, present, text = _digest(f"{format}{source}"), _read(path), source
    if format and path.endswith(".py"):
        if present is not None and recorded == f"{before} {_digest(present)}":
            return _File(recorded, None, source)
        if (
            present is not None
            and recorded == f"{_digest(f'{format}{earlier}')} {_digest(present)}"
        ):
            text = _format_changes(source, earlier, present)
        else:
            text = format_code(source)
    return _File(f"{before} {_digest(text)}", None if text == present else text, source)


def _format_changes(source: str, earlier: str, formatted: str) -> str:
    """A namespace has hundreds of functions, of which an edit changes one."""
    now, before, after = (_FUNCTION.split(text.strip()) for text in (source, earlier, formatted))
    if len(before) != len(after):
        return format_code(source)
    done = dict(zip(before, after, strict=True))
    return "\n\n\n".join(done.get(piece) or format_code(piece).strip() for piece in now) + "\n"


def _manifest(files: Mapping[str, _File]) -> str:
    lines = ",\n".join(f'"{name}": "{file.digests}"' for name, file in files.items())
    return f'{_JSON_HEADER}, "version": {_MANIFEST_FORMAT}, "files": {{\n{lines}\n}}}}\n'


def _stage(temporary: str, final: str, text: str) -> None:
    with open(temporary, "wb") as file:
        file.write(text.encode())
    with suppress(FileNotFoundError):
        # Python trusts cached bytecode while a file's size and second stay the same.
        later = int(os.stat(final).st_mtime) + 1
        if os.stat(temporary).st_mtime < later:
            os.utime(temporary, (later, later))


def _sweep(out: Path, names: Collection[str]) -> None:
    """Remove the temporary files that a killed run has left."""
    for path in out.glob(".*.tmp"):
        match = _TEMPORARY.fullmatch(path.name)
        if match and (match[1] in names or _is_ours(_read(path) or "")):
            path.unlink(missing_ok=True)


def _move(temporary: str, final: str, text: str) -> None:
    while True:
        try:
            return os.replace(temporary, final)
        except FileNotFoundError:  # another run, at the same time, has swept it away
            _stage(temporary, final, text)


def _replace(out: Path, texts: Mapping[str, str]) -> None:
    """Write every file under a temporary name first, so that a full disk changes nothing."""
    out.mkdir(parents=True, exist_ok=True)
    staged = [(f"{out}/.{name}.{os.getpid()}.tmp", f"{out}/{name}") for name in texts]
    try:
        for (temporary, final), text in zip(staged, texts.values(), strict=True):
            _stage(temporary, final, text)
        for (temporary, final), text in zip(staged, texts.values(), strict=True):
            _move(temporary, final, text)
    except BaseException:
        for temporary, _ in staged:
            Path(temporary).unlink(missing_ok=True)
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
    sources: Mapping[str, Callable[[], str]] | None = None,
    texts: dict[str, str] | None = None,
) -> list[str]:
    """Return the names of the files that were written or removed, or with `check`, would be.

    `sources` stand in for the registry's own files. `texts` holds the files of the last run before
    formatting, and gets those of this one.
    """
    sources, texts = sources or package_files(registry), {} if texts is None else texts
    # The workers inherit these two, and must not each wait for them.
    RUNTIME.result()
    load_templates()
    with _reporting(out):
        if out.exists() and not out.is_dir():
            raise OutputError(f"{out} is a file; give --out a folder")
        recorded = _recorded(out)
        if out.exists() and not check:
            for name in (*sources, MANIFEST):
                _spare(out / name, _read(out / name))

        def finish(name: str) -> _File:
            earlier = texts.get(name, "")
            return _finish(sources[name](), f"{out}/{name}", recorded.get(name), format, earlier)

        workers = 1 if texts else min(cores(), len(sources) // _WORTH_A_PROCESS[format])
        finished = map_on_cores(finish, list(sources), workers, progress)
        files = dict(zip(sources, finished, strict=True))
        texts.update({name: file.source for name, file in files.items()})
        changed = {name: file.text for name, file in files.items() if file.text is not None}
        if (manifest := _manifest(files)) != _read(out / MANIFEST):
            changed[MANIFEST] = manifest
        dropped = recorded.keys() - {*files, MANIFEST}
        obsolete = [name for name in dropped if _is_ours(_read(out / name) or "")]
        if not check:
            _sweep(out, {*files, *recorded, MANIFEST})
            _replace(out, changed)
            for name in obsolete:
                (out / name).unlink()
    return sorted([*changed, *obsolete])


def write_table(registry: Registry, path: Path, *, check: bool = False) -> list[str]:
    """Like `write_package`, for the Markdown table of the ops."""
    text = render_table(registry)
    with _reporting(path):
        present = _read(path)
        if not check:
            _sweep(path.parent, [path.name])
        if present != text and not check:
            _spare(path, present)
            _replace(path.parent, {path.name: text})
    return [] if present == text else [str(path)]
