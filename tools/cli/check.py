"""`gradsmith check`."""

import json
import sys

import click

from . import common

_JSON_VERSION = 1


@click.command()
@common.files_argument
@common.bind_option
@common.allow_missing_option
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "json"]),
    default="text",
    help="Text for people (the default), or JSON for editors.",
)
def check(files: tuple[str, ...], bind: tuple[str, ...], allow_missing: bool, style: str) -> None:
    """Report every fault in the registry that FILES form."""
    registry, diagnostics = common.load(files, bind, allow_missing)
    if style == "json":
        found = [diagnostic.to_json() for diagnostic in diagnostics]
        click.echo(json.dumps({"version": _JSON_VERSION, "diagnostics": found}, indent=2))
    else:
        common.show(diagnostics)
        if registry is None:
            common.echo(f"Found {common.tally(diagnostics)}.")
        else:
            count = len(registry.entries)
            warned = any(found.severity == "warning" for found in diagnostics)
            outcome = "usable as written" if warned else "no faults"
            common.echo(f"Checked {count} {'entry' if count == 1 else 'entries'}: {outcome}.")
    sys.exit(common.exit_status(diagnostics))
