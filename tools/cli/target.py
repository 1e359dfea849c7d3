"""`--target` and `--bind-torch`, for `generate` and `verify`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from . import common

if TYPE_CHECKING:
    from gradsmith.codegen.model import Registry
    from gradsmith.codegen.pytorch import Target
    from gradsmith.verify import Report


def options(command: Callable[..., Any]) -> Callable[..., Any]:
    target = click.option(
        "--target",
        type=click.Choice(["gradsmith", "torch"]),
        default="gradsmith",
        help="Whose tensors the ops take. With torch, they are PyTorch custom ops.",
    )
    bind_torch = click.option(
        "--bind-torch",
        multiple=True,
        metavar="MODULE",
        help="A module whose functions of torch tensors replace the NumPy kernels of their names.",
    )
    return target(bind_torch(command))


def check_usage(target: str, bind_torch: Sequence[str]) -> None:
    if bind_torch and target != "torch":
        raise click.UsageError("--bind-torch goes with --target torch")


def torch_or_exit(
    registry: Registry, namespace: str, bind_torch: Sequence[str], allow_missing: bool
) -> Target:
    """The target, after showing its diagnostics on standard error."""
    from gradsmith.codegen.pytorch import load_target

    with redirect_stdout(sys.stderr):  # a bound module may print
        target, diagnostics = load_target(registry, namespace, bind_torch, allow_missing)
    common.show(diagnostics, err=True)
    if target is None:
        common.echo(f"Found {common.tally(diagnostics)}.", err=True)
        sys.exit(common.exit_status(diagnostics))
    return target


def torch_verifier(
    registry: Registry, bind_torch: Sequence[str], allow_missing: bool
) -> Callable[..., Report]:
    try:
        from gradsmith.verify._pytorch import verify_target
    except ImportError as error:
        raise click.ClickException(str(error)) from None
    target = torch_or_exit(registry, "verified", bind_torch, allow_missing)
    return partial(verify_target, target, allow_missing=allow_missing)
