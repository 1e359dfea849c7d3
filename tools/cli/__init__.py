"""The `gradsmith` command. Each subcommand has a module, and imports what it needs when it runs."""

import click

from .check import check
from .explain import explain
from .generate import generate
from .plan import plan
from .schema import schema
from .verify import verify

__all__ = ["main"]


@click.group(
    commands=[generate, check, verify, explain, plan, schema],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="gradsmith", prog_name="gradsmith")
def main() -> None:
    """Generate sharding-aware autograd code from a YAML registry of ops.

    Exit status: 0 fine (warnings allowed), 1 faults found, 2 bad usage.
    """
