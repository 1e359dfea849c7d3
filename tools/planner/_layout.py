"""How a job is spread over GPUs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradsmith.report._fields import check_choice, check_counts, check_flags
from gradsmith.runtime.base.meta import Array

RECOMPUTES = ("none", "selective", "full")


@dataclass(frozen=True)
class Layout:
    """The degrees of data, tensor, pipeline and context parallelism, and what goes with them.

    `micro_batch` counts the sequences that one data-parallel rank takes at a time. With `overlap`,
    parameters and their gradients travel while the GPU computes.
    """

    dp: int = 1
    tp: int = 1
    pp: int = 1
    cp: int = 1
    virtual_stages: int = 1
    micro_batch: int = 1
    zero: int = 0
    recompute: str = "none"
    sequence_parallel: bool = False
    flash: bool = True
    dtype: str = "bfloat16"
    overlap: bool = True

    def __post_init__(self) -> None:
        check_counts(self, "dp", "tp", "pp", "cp", "virtual_stages", "micro_batch")
        check_flags(self, "sequence_parallel", "flash", "overlap")
        check_choice(self, "zero", (0, 1, 2, 3))
        check_choice(self, "recompute", RECOMPUTES)
        check_choice(self, "dtype", ("bfloat16", "float16"))
        if self.virtual_stages > 1 and self.pp == 1:
            raise ValueError(f"Layout: virtual_stages={self.virtual_stages} needs pp above 1")

    @property
    def gpus(self) -> int:
        return self.dp * self.tp * self.pp * self.cp

    def __str__(self) -> str:
        degrees = {"dp": self.dp, "tp": self.tp, "pp": self.pp, "cp": self.cp}
        words = [" x ".join(f"{name} {n}" for name, n in degrees.items() if n > 1) or "one GPU"]
        words += [f"{self.virtual_stages} virtual stages"] * (self.virtual_stages > 1)
        words += [f"microbatch {self.micro_batch}"]
        words += [f"ZeRO-{self.zero}"] * (self.zero > 0)
        words += [f"{self.recompute} recompute"] * (self.recompute != "none")
        words += ["sequence parallel"] * self.sequence_parallel
        return ", ".join(words)


def stage_axes(layout: Layout) -> dict[str, int]:
    """The mesh of a stage. The axis that sends the most comes last, and so stays in a node."""
    axes = {"dp": layout.dp, "sep": layout.cp, "mp": layout.tp}
    return {name: size for name, size in axes.items() if size > 1 or name == "dp"}


def grid_of(axes: dict[str, int]) -> Array:
    return np.arange(np.prod(list(axes.values()))).reshape(list(axes.values()))
