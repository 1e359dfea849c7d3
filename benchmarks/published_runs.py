"""Fit the planner's constants to measured runs, test the fit on runs left out, and plot it.

    python benchmarks/published_runs.py RUNS.json [PLOT.svg]

RUNS.json is `{"runs": [...]}`. A run has the fields of `Transformer` and `Layout`, and `source`,
`gpu`, `gpus`, `node_size`, `inter_node_gbps_per_gpu`, `seq`, `global_batch`, `precision`, `step_s`.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from gradsmith import planner
from gradsmith.planner._layout import RECOMPUTES
from gradsmith.report._cluster import FIT
from gradsmith.report._machine import Machine

MODEL = ("layers", "hidden", "heads", "kv_heads", "ffn", "vocab", "arch")
LAYOUT = ("dp", "tp", "pp", "cp", "virtual_stages", "micro_batch", "zero", "recompute")
LAYOUT += ("sequence_parallel", "flash")
TIMES = ("attention", "reloads", "launch", "latency", "network", "overlap")
GENERATIONS = ("A100-80GB", "H100-80GB")
# The credit of each source, and whether its stack overlapped traffic.
SOURCES = {
    "ultrascale": ("Ultra-Scale Playbook", True),
    "vtrain-single": ("vTrain, one node", False),
    "vtrain": ("vTrain, many nodes", False),
    "llm-foundry": ("LLM Foundry", True),
    "narayanan2021": ("Narayanan et al.", False),
    "korthikanti2022": ("Korthikanti et al.", False),
    "torchtitan": ("torchtitan", True),
}
ERRATIC = "ultrascale"  # half of its times are far from those of like layouts, so none is fitted
EMPHASIS = {
    "korthikanti2022": 5,
    "vtrain-single": 2,
}  # the best-tuned runs, and the only small ones
COLOURS = ("#aaa", "#3b75af", "#e0863a", "#4aa57e", "#8d69b8", "#d1495b", "#222")


class Run:
    def __init__(self, fields):
        self.source = "torchtitan" if "torchtitan" in fields["source"] else fields["source"]
        self.seconds, name = fields["step_s"], fields["gpu"]
        own = {"memory_gib": 95, "memory_bandwidth": 2.4e12} if "HBM2e" in name else {}
        gpu = name if name in planner.GPUS else f"{name[:4]}-80GB"
        network = fields["inter_node_gbps_per_gpu"]
        self.estimate = planner.estimate(
            planner.Transformer(*map(fields.get, MODEL), tied=fields.get("tied_embeddings")),
            planner.Cluster(gpu, fields["gpus"], fields["node_size"], network, **own),
            planner.Layout(
                *map(fields.get, LAYOUT),
                dtype="float16" if fields["precision"] == "fp16" else "bfloat16",
                overlap=SOURCES[self.source][1],
            ),
            fields["seq"],
            fields["global_batch"],
        )
        self._pieces, self._step = self.estimate._pieces, self.estimate._step

    def predicted(self, constants):
        cluster, layout = self.estimate.cluster, self.estimate.layout
        sustained = constants[int(cluster.device.name.startswith("H100"))]
        fit = FIT._replace(**dict(zip(TIMES, constants[2:], strict=True)))
        gpu = replace(cluster.device, sustained=sustained)
        machine = Machine(replace(cluster, gpu=gpu), layout.overlap, fit)
        seconds = self._step.timing(self._pieces.times(layout, machine), machine.exposed).seconds
        return seconds * (1 + machine.crowding(self.estimate.peak_bytes, layout.pp))


def errors(runs, constants):
    return np.array([run.predicted(constants) / run.seconds - 1 for run in runs])


def fitted(runs, start, used):
    """Least absolute errors in the logarithm, where a source of n runs weighs as n ** (1/4).

    Two Gauss-Newton steps from `start`. A constant that the runs say nothing about stays there.
    """
    runs, logs = [run for run, is_used in zip(runs, used, strict=True) if is_used], np.log(start)
    sources = [run.source for run in runs]
    weights = np.sqrt([EMPHASIS.get(s, 1) * max(sources.count(s), 10) ** -0.75 for s in sources])
    for _ in range(2):
        now = np.log1p(errors(runs, np.exp(logs)))
        nudged = (np.log1p(errors(runs, np.exp(logs - 0.02 * unit))) for unit in np.eye(len(logs)))
        slopes = np.transpose([(now - other) / 0.02 for other in nudged])

        def residuals(step, now=now, slopes=slopes):
            error = now + slopes @ step
            return np.append(weights * error / (error**2 + 0.02**2) ** 0.25, 0.1 * step)

        logs = logs + least_squares(residuals, 0 * logs).x
        logs[:2] = np.minimum(logs[:2], 0)
    return np.exp(logs)


def plot(runs):
    def at(seconds):
        return 50 + 105 * (np.log10(seconds) + 1.3)

    size = at(700)
    parts = [f'<rect width="{size + 190:.0f}" height="{size + 10:.0f}" fill="white"/>']
    flip = size + 10
    for power in range(-1, 3):
        x, label = at(10**power), f"{10**power:g}"
        parts.append(
            f'<path d="M{x:.0f} 10V{flip - 50:.0f}M50 {flip - x:.0f}H{size:.0f}" stroke="#ddd"/>'
        )
        parts.append(f'<text x="{x:.0f}" y="{flip - 34:.0f}" text-anchor="middle">{label}</text>')
        parts.append(f'<text x="44" y="{flip - x + 4:.0f}" text-anchor="end">{label}</text>')
    parts.append(f'<path d="M50 {flip - 50:.0f}L{size:.0f} 10" stroke="#888"/>')
    parts.append(f'<text x="190" y="{flip - 12:.0f}">measured seconds a step</text>')
    parts.append('<text transform="translate(14 300) rotate(-90)">predicted seconds a step</text>')
    for row, (source, colour) in enumerate(zip(SOURCES, COLOURS, strict=True)):
        own = [run for run in runs if run.source == source]
        dots = (f"M{at(r.seconds):.0f} {flip - at(r.estimate.seconds):.0f}h0" for r in own)
        key = f"M{size + 18:.0f} {26 + 20 * row}h0"
        style = f'stroke="{colour}" stroke-width="5" stroke-linecap="round"'
        parts.append(f'<path d="{key}{"".join(dots)}" {style}/>')
        label = f"{SOURCES[source][0]} ({len(own)})"
        parts.append(f'<text x="{size + 28:.0f}" y="{30 + 20 * row}">{label}</text>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size + 190:.0f} {flip:.0f}"'
    return "\n".join([f'{head} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])


def main(path, picture=None):
    given = json.loads(Path(path).read_bytes())["runs"]
    runs = [
        Run(fields)
        for fields in given
        if fields.get("step_s") and fields["precision"] != "fp8"
        if fields["recompute"] in RECOMPUTES and None not in map(fields.get, LAYOUT)
    ]
    if picture:
        Path(picture).write_text(plot(runs), "utf-8")
    start = [planner.GPUS[name].sustained for name in GENERATIONS]
    start += [getattr(FIT, name) for name in TIMES]
    sources = np.array([run.source for run in runs])
    usable = sources != ERRATIC
    for name, old, new in zip(
        (*GENERATIONS, *TIMES), start, fitted(runs, start, usable), strict=True
    ):
        print(f"{name:<10} {old:<8.3g} refitted: {new:.3g}")
    half = np.random.default_rng(0).permutation(len(runs)) % 2 == 0
    first, second = (errors(runs, fitted(runs, start, usable & own)) for own in (half, ~half))
    columns = errors(runs, start), np.where(half, second, first)
    print(
        "\n| Source | Runs | Mean error | Fitted to the other half | Fitted to the other sources |"
    )
    for source, (credit, _) in SOURCES.items():
        own = sources == source
        alone = errors(runs, fitted(runs, start, usable & ~own))
        cells = (f"{abs(column[own]).mean():.1%}" for column in (*columns, alone))
        print(f"| {credit} | {own.sum()} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:3])
