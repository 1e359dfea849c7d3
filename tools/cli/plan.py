"""`gradsmith plan`."""

from __future__ import annotations

import gc
import json
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import common

if TYPE_CHECKING:
    from gradsmith.planner import Estimate, Found, Gpu

_COUNT, _AMOUNT = click.IntRange(1), click.FloatRange(0, min_open=True)


@click.command(context_settings={"show_default": True})
@click.argument("config", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--gpu",
    required=True,
    metavar="NAME",
    help="A100-40GB, A100-80GB, H100, H200, B200, or a .json file with the fields of planner.Gpu.",
)
@click.option("--gpus", required=True, type=_COUNT, metavar="N", help="How many, in all.")
@click.option("--seq", required=True, type=_COUNT, metavar="N", help="Tokens in a sequence.")
@click.option("--batch", required=True, type=_COUNT, metavar="N", help="Sequences in a step.")
@click.option("--node-size", default=8, type=_COUNT, metavar="N", help="GPUs that share NVLink.")
@click.option("--inter-node-gbps", type=_AMOUNT, metavar="X", help="Gigabits a second, per GPU.")
@click.option("--memory-gib", type=_AMOUNT, metavar="X", help="What one GPU may use.")
@click.option("--top", default=8, type=_COUNT, metavar="N", help="Rows in the tables.")
@click.option("--choose", default=1, type=_COUNT, metavar="N", help="The row to give settings for.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a page that plots time against memory.",
)
def plan(
    config: Path,
    gpu: str,
    seq: int,
    batch: int,
    top: int,
    choose: int,
    form: str,
    html: Path | None,
    **machine: Any,
) -> None:
    """Find the fastest layouts that train a model on a cluster.

    CONFIG is the config.json of a Llama, Mistral, Qwen or GPT-2 model, or its folder. If nothing
    fits, the exit status is 1.
    """
    from gradsmith import planner
    from gradsmith.planner import _summary

    if html is not None and not html.parent.is_dir():
        raise click.UsageError(f"--html: there is no folder {html.parent}")
    if html is not None and html.suffix == ".json":
        raise click.UsageError(f"--html would overwrite {html} with a page; name an .html file")
    try:
        model = planner.Transformer.from_config(config)
        with warnings.catch_warnings(record=True, action="default") as doubts:
            cluster = planner.Cluster(_read_gpu(gpu) if gpu.endswith(".json") else gpu, **machine)
        for doubt in doubts:
            common.echo(f"gradsmith: warning: {doubt.message}", err=True)
        gc.freeze()  # so that collections walk only through the search's own objects
        with common.progress("Searching") as advance, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that nothing fits is said below
            found = planner.search(model, cluster, seq, batch, progress=advance)
    except (OSError, ValueError) as error:
        raise click.UsageError(str(error)) from None
    if not found:
        if form == "json":
            common.echo(_summary.as_json(found, None))
        common.echo(found.advice + " No page was written." * (html is not None), err=True)
        sys.exit(common.FAULTS_FOUND)
    best = _summary.best_of(found, max(top, choose))
    if choose > len(best):
        raise click.UsageError(f"--choose {choose}: the table has only {len(best)} rows")
    chosen = best[choose - 1]
    common.echo(_summary.as_json(found, chosen) if form == "json" else _text(found, best, chosen))
    if html is not None:
        from gradsmith.debug._files import write_text

        folder = config.resolve() if config.is_dir() else config.resolve().parent
        name = folder.name if config.is_dir() or config.stem == "config" else config.stem
        try:
            write_text(html, _summary.page(f"Layouts for {name}", found, best, chosen))
        except OSError as error:
            raise click.ClickException(str(error)) from None


def _read_gpu(path: str) -> Gpu:
    from gradsmith.planner import Gpu

    try:
        return Gpu(**{"name": Path(path).stem} | json.loads(Path(path).read_bytes()))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{path} must be a JSON object of planner.Gpu's fields: {error}") from None


def _text(found: Found, best: list[Estimate], chosen: Estimate) -> str:
    from textwrap import fill

    from gradsmith.debug._tables import as_text, printable
    from gradsmith.planner import _summary, settings

    parts = [printable(_summary.heading(chosen)), as_text(_summary.tables(best, found.ranked))]
    parts.append("\n".join(fill(printable(note), 100) for note in _summary.notes(chosen)))
    parts.append(f"Layout {best.index(chosen) + 1} is {chosen.layout}.")
    parts += [f"In {name}:\n\n{text}" for name, text in settings(chosen).items()]
    return "\n\n".join(parts)
