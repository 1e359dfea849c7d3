"""`gradsmith verify`."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import click

from . import common
from . import target as targets

if TYPE_CHECKING:
    from gradsmith.codegen.model import Registry

optional_files_argument = click.argument("files", nargs=-1, type=common.REGISTRY_FILE)


def registry_or_builtins(
    files: tuple[str, ...],
    bind: tuple[str, ...],
    allow_missing: bool,
    borrow_rules: bool,
    only: tuple[str, ...],
) -> Registry:
    if files:
        return common.or_exit(*common.load(files, bind, allow_missing, borrow_rules))
    if bind:
        raise click.UsageError("--bind names the functions of your registry, so give its files too")

    from gradsmith.codegen.frontend import load_builtins

    try:
        return load_builtins(only)
    except RuntimeError as error:
        raise click.ClickException(str(error)) from None


@click.command()
@optional_files_argument
@common.bind_option
@common.allow_missing_option
@common.borrow_rules_option
@targets.options
@click.option("--op", "ops", multiple=True, metavar="NAME", help="Verify only this op.")
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="The number of processes. By default many ops share the cores.",
)
def verify(
    files: tuple[str, ...],
    bind: tuple[str, ...],
    ops: tuple[str, ...],
    jobs: int | None,
    allow_missing: bool,
    borrow_rules: bool,
    target: str,
    bind_torch: tuple[str, ...],
) -> None:
    """Test each op of FILES on its samples. Without files, test the built-in ops."""
    targets.check_usage(target, bind_torch)
    only = () if target == "torch" else ops
    registry = registry_or_builtins(files, bind, allow_missing, borrow_rules, only)

    from gradsmith.codegen.output import OutputError
    from gradsmith.verify._runner import select, verify_registry

    try:
        names = select(registry, ops)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if not names:
        raise click.ClickException("the registry has no ops to verify")
    # A few built-in ops take gradsmith's tensors. They get a note, and must not stop the others.
    is_lenient = allow_missing or not files
    run = targets.torch_verifier(registry, bind_torch, is_lenient) if target == "torch" else None
    try:
        with common.progress("Verifying") as advance, redirect_stdout(sys.stderr):
            if run is not None:
                report = run(not files, names, advance)
            else:
                report = verify_registry(registry, not files, names, jobs, advance, allow_missing)
    except (OutputError, RuntimeError) as error:
        raise click.ClickException(str(error)) from None
    for found in (*report.notes, *report.errors):
        word = f"{found.severity}:"
        colour = "red" if found.severity == "error" else "cyan"
        common.echo(str(found).replace(f" {word}", f" {click.style(word, colour, bold=True)}", 1))
    common.echo(report.summary)
    sys.exit(0 if report.ok else common.FAULTS_FOUND)
