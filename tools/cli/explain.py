"""`gradsmith explain`."""

import sys
from contextlib import redirect_stdout

import click

from . import common
from .verify import optional_files_argument, registry_or_builtins


@click.command()
@click.argument("op")
@optional_files_argument
@common.bind_option
@common.allow_missing_option
@common.borrow_rules_option
def explain(
    op: str, files: tuple[str, ...], bind: tuple[str, ...], allow_missing: bool, borrow_rules: bool
) -> None:
    """Show OP's signature, saved tensors, sharding rows and generated code.

    Without FILES, OP is a built-in op.
    """
    registry = registry_or_builtins(files, bind, allow_missing, borrow_rules, ())

    from gradsmith.codegen.output import OutputError
    from gradsmith.verify._explain import explain as describe
    from gradsmith.verify._missing import with_borrowed_samples
    from gradsmith.verify._runner import select

    if allow_missing or borrow_rules:
        registry = with_borrowed_samples(registry)
    try:
        select(registry, [op])
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    try:
        with redirect_stdout(sys.stderr):  # a kernel may print
            text, code = describe(registry, not files, op)
    except OutputError as error:
        raise click.ClickException(str(error)) from None
    common.echo(f"{text}\n\nGenerated code\n")
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.syntax import Syntax

        Console().print(Syntax(code, "python", theme="ansi_dark").highlight(code), soft_wrap=True)
    else:
        common.echo(code.rstrip())
