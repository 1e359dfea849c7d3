"""What the subcommands share: options, loading a registry, showing faults and progress."""

from __future__ import annotations

import gc
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from functools import cache
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from gradsmith.codegen.diagnostics import Diagnostic
    from gradsmith.codegen.model import Registry

FAULTS_FOUND, BAD_USAGE = 1, 2
REGISTRY_FILE = click.Path(exists=True, dir_okay=False)

files_argument = click.argument("files", nargs=-1, required=True, type=REGISTRY_FILE)
bind_option = click.option(
    "--bind",
    multiple=True,
    metavar="MODULE",
    help="A module with your own functions, by import name. The current folder is searched too.",
)
allow_missing_option = click.option(
    "--allow-missing",
    is_flag=True,
    help="Accept missing functions and ops, and the defects of Paddle's own files.",
)
borrow_rules_option = click.option(
    "--borrow-rules",
    is_flag=True,
    help="Give an entry without a spmd_rule that of the built-in op with its kernel and signature.",
)

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_SECONDS_WITHOUT_A_BAR = 0.6


def load(
    files: Sequence[str], bind: Sequence[str], allow_missing: bool, borrow_rules: bool = False
) -> tuple[Registry | None, list[Diagnostic]]:
    gc.disable()  # loading makes many objects and no garbage
    try:
        from gradsmith.codegen.functions import RUNTIME

        with closing(RUNTIME), redirect_stdout(sys.stderr):  # a bound module may print
            if "numpy" not in sys.modules:
                RUNTIME.start()
            from gradsmith.codegen.frontend import load_registry

            loaded = load_registry(files, bind, allow_missing, borrow_rules)
            RUNTIME.result()  # while the child is still there
            return loaded
    finally:
        gc.freeze()  # so that neither later collections nor the exit walk through them
        gc.enable()


def or_exit(registry: Registry | None, diagnostics: Sequence[Diagnostic]) -> Registry:
    """The registry, after showing its diagnostics on standard error."""
    show(diagnostics, err=True)
    if registry is None:
        echo(f"Found {tally(diagnostics)}.", err=True)
        sys.exit(exit_status(diagnostics))
    return registry


def exit_status(diagnostics: Sequence[Diagnostic]) -> int:
    errors = [found for found in diagnostics if found.severity == "error"]
    if any(error.position is None for error in errors):
        return BAD_USAGE
    return FAULTS_FOUND if errors else 0


def tally(diagnostics: Sequence[Diagnostic]) -> str:
    from gradsmith.codegen.names import counted

    severities = [str(found.severity) for found in diagnostics]
    errors, warnings = (counted(severities.count(word), word) for word in ("error", "warning"))
    return f"{errors} and {warnings}"


def show(diagnostics: Sequence[Diagnostic], err: bool = False) -> None:
    from gradsmith.codegen.diagnostics import printable

    for found in diagnostics:
        place = click.style(f"{found.place}:", bold=True)
        severity = click.style(f"{found.severity}:", fg=_COLOURS[found.severity], bold=True)
        echo(f"{place} {severity} {printable(found.message)}\n{found.excerpt()}".rstrip(), err)


def echo(text: str, err: bool = False) -> None:
    """Prints even what the terminal's encoding lacks."""
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    click.echo(text.encode(encoding, "replace").decode(encoding), err=err)


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None] | None]:
    """A function of (done, total) that moves a bar, or None when there is no terminal.

    Quick work ends before the bar appears, and so does not pay for importing it.
    """
    if not sys.stderr.isatty():
        yield None
        return
    due = time.monotonic() + _SECONDS_WITHOUT_A_BAR
    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(_bar(description)))

        def advance(done: int, total: int) -> None:
            if time.monotonic() >= due:
                bar()(done, total)

        yield advance


@contextmanager
def _bar(description: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
