"""Plan Llama 3 70B on 1,024 H100s, without any of them.

    python examples/plan_70b.py [FOLDER]

It searches for the fastest layouts and prints three beside one that was chosen by hand. With a
folder, it also writes the report of each as a page.
"""

import sys
from pathlib import Path

from gradsmith import planner

MODEL = planner.Transformer(layers=80, hidden=8192, heads=64, kv_heads=8, ffn=28672, vocab=128256)
CLUSTER = planner.Cluster("H100-80GB", gpus=1024)
SEQ, BATCH = 8192, 2048
BY_HAND = planner.Layout(dp=32, tp=8, pp=4, zero=1, sequence_parallel=True)


def column(estimate):
    layout, report = estimate.layout, estimate.report

    def sent(axis):
        return max(
            sum(size for (on, _), size in costs.total.sent.items() if on == axis)
            for costs in report.ranks
        )

    return {
        "dp x tp x pp x cp": f"{layout.dp} x {layout.tp} x {layout.pp} x {layout.cp}",
        "virtual stages": layout.virtual_stages,
        "microbatch": layout.micro_batch,
        "ZeRO": layout.zero,
        "recompute": layout.recompute,
        "step, s": f"{estimate.seconds:.1f}",
        **{f"  {cause}": f"{seconds:.1f}" for cause, seconds in estimate.time.items()},
        "MFU": f"{estimate.mfu:.1%}",
        "peak memory, GiB": f"{estimate.peak_bytes / 2**30:.1f}",
        **{f"  {role}": f"{size / 2**30:.1f}" for role, size in estimate.memory.items()},
        **{f"sent over {axis}, GiB": f"{sent(axis) / 2**30:.0f}" for axis in ("mp", "dp")},
    }


def main(folder=None):
    found = planner.search(MODEL, CLUSTER, SEQ, BATCH, most=8)
    fastest = {}  # for each mesh
    for each in found:
        fastest.setdefault((each.layout.tp, each.layout.pp, each.layout.cp), each)
    estimates = list(fastest.values())[:3]
    estimates.append(planner.estimate(MODEL, CLUSTER, BY_HAND, SEQ, BATCH))
    columns = [column(each) for each in estimates]
    print(f"The best of {found.ranked:,} layouts, and one chosen by hand:\n")
    for row in columns[0]:
        print(f"{row:<22}" + "".join(f"{figures[row]:>19}" for figures in columns))
    print(f"\nTo run the first:\n\n{planner.settings(found[0])['gradsmith']}")
    for number, each in enumerate(estimates if folder else (), 1):
        Path(folder).mkdir(parents=True, exist_ok=True)
        each.report.export_html(Path(folder, f"{number}.html"), str(each.layout))


if __name__ == "__main__":
    main(*sys.argv[1:2])
