"""`gradsmith generate`."""

from __future__ import annotations

import gc
import keyword
import os
import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from . import common
from . import target as targets

if TYPE_CHECKING:
    from gradsmith.codegen.incremental import Memory
    from gradsmith.codegen.model import Registry

_LISTED = 10
_NEEDED = ("gradsmith", "ml_dtypes", "numpy", "scipy")  # by generated code, when it runs
_TORCHS_OWN = ("aten", "higher_order", "prim", "prims", "torch")


def _fault_of_name(out: Path, bind: tuple[str, ...]) -> str | None:
    """Why a package in that folder could not be imported, or would break another import."""
    folder = Path(os.path.abspath(out))
    name = folder.name
    if not name.isidentifier() or keyword.iskeyword(name):
        return f"`import {name}` is not valid Python"
    if folder.with_name(f"{name}.py").exists():
        return f"the package would hide the module {name}.py beside it"
    if folder.parent.resolve() not in {Path(entry).resolve() for entry in ("", *sys.path)}:
        return None  # it may be meant as a part of another package
    for module in (*sys.stdlib_module_names, *_NEEDED, *bind):
        holds_it = module.startswith(f"{name}.") and folder.is_dir()
        if module.partition(".")[0] == name and not holds_it:
            return f"the package would hide the module {module}"
    return None


def _recalled(
    files: tuple[str, ...], bind: tuple[str, ...], out: Path
) -> tuple[Memory, Registry | None]:
    gc.disable()  # the process is short, and makes many objects but no garbage
    from gradsmith.codegen.incremental import Memory

    memory = Memory(files, bind, out)
    with redirect_stdout(sys.stderr):  # a bound module may print
        registry = memory.recall()
    gc.freeze()
    gc.enable()
    return memory, registry


@click.command()
@common.files_argument
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder that becomes the package.",
)
@click.option(
    "--table",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a Markdown table of the ops.",
)
@common.bind_option
@targets.options
@click.option("--check", is_flag=True, help="Write nothing, and fail if DIR is out of date.")
@click.option("--no-format", is_flag=True, help="Skip black, which takes most of the time.")
@common.allow_missing_option
@common.borrow_rules_option
def generate(
    files: tuple[str, ...],
    out: Path,
    table: Path | None,
    bind: tuple[str, ...],
    target: str,
    bind_torch: tuple[str, ...],
    check: bool,
    no_format: bool,
    allow_missing: bool,
    borrow_rules: bool,
) -> None:
    """Write the Python package for the registry that FILES form."""
    from gradsmith.codegen.rendering import COMPILED

    targets.check_usage(target, bind_torch)
    name = os.path.basename(os.path.abspath(out))
    fault = _fault_of_name(out, (*bind, *bind_torch))
    if target == "torch" and (name in _TORCHS_OWN or not name.isascii()):
        fault = f"PyTorch cannot register ops as torch.ops.{name}"
    if fault:
        raise click.BadParameter(f"{fault}; use a name such as my_ops", param_hint="--out")
    with closing(COMPILED):
        COMPILED.start()  # on another core, while this one loads
        is_plain = target != "torch" and not (check or no_format or allow_missing or borrow_rules)
        memory, registry = _recalled(files, bind, out) if is_plain else (None, None)
        if registry is None:
            registry, diagnostics = common.load(files, bind, allow_missing, borrow_rules)
            registry = common.or_exit(registry, diagnostics)
            memory = None if diagnostics else memory
        COMPILED.result()
    sources = memory.sources(registry) if memory else None
    if target == "torch":
        from gradsmith.codegen.pytorch import package_files

        sources = package_files(targets.torch_or_exit(registry, name, bind_torch, allow_missing))

    from gradsmith.codegen.names import counted
    from gradsmith.codegen.output import OutputError, write_package, write_table

    try:
        with common.progress("Checking" if check else "Generating") as advance:
            names = write_package(
                registry,
                out,
                check=check,
                format=not no_format,
                progress=advance,
                sources=sources,
                texts=memory.texts if memory else None,
            )
        if memory:
            memory.keep(registry)
        if table is not None:
            names += write_table(registry, table, check=check)
    except OutputError as error:
        common.echo(f"gradsmith: error: {error}", err=True)
        sys.exit(common.FAULTS_FOUND)
    if not names:
        common.echo(f"{out} is up to date.")
    elif not check:
        common.echo(f"Updated {counted(len(names), 'file')} in {out}.")
    else:
        listed = ", ".join(names[:_LISTED]) + (", ..." if len(names) > _LISTED else "")
        stale = f"{out} has {counted(len(names), 'stale file')} ({listed})"
        common.echo(f"gradsmith: error: {stale}; run this again without --check", err=True)
        sys.exit(common.FAULTS_FOUND)
