"""GPUs and the links between them: data sheets, and the few constants that were fitted."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from gradsmith.runtime.base.callers import warn

from ._fields import check_amounts, check_counts, check_flags

MOST_GPUS = 2**17
NEARLY_FULL = 0.9  # of a GPU's memory
_AMPERE, _HOPPER = 0.88, 0.59  # fitted, for `sustained`. No run has shown Blackwell's
# A figure outside these bounds was most likely given in another unit.
_PLAUSIBLE = {
    "flops": (1e6, inf, "FLOPs a second, as in 989e12"),
    "memory_gib": (0, 2e9, "GiB, as in 80"),
    "memory_bandwidth": (1e6, inf, "bytes a second, as in 3.35e12"),
    "link_bandwidth": (1e6, inf, "bytes a second, as in 450e9"),
    "inter_node_gbps": (0, 1e9, "gigabits a second, as in 400"),
}


@dataclass(frozen=True)
class Gpu:
    """Rates are a second, and those of links are one way. `flops` is dense half precision.

    `sustained` is the share of `flops` that a large product reaches. `is_confirmed` says whether
    measured runs on this GPU have been compared with the model.
    """

    name: str
    flops: float
    memory_gib: float
    memory_bandwidth: float
    link_bandwidth: float  # to the other GPUs of its node
    inter_node_gbps: float
    sustained: float = _HOPPER
    float32_flops: float | None = None  # None is a sixteenth of `flops`
    is_confirmed: bool = False

    def __post_init__(self) -> None:
        check_amounts(self, "flops")
        if self.float32_flops is None:
            vars(self)["float32_flops"] = self.flops / 16
        check_amounts(self, "memory_gib", "memory_bandwidth", "link_bandwidth", "inter_node_gbps")
        check_amounts(self, "sustained", "float32_flops")
        check_flags(self, "is_confirmed")
        if self.sustained > 1:
            raise ValueError(f"Gpu: sustained is a share of flops, at most 1, not {self.sustained}")
        for name, (least, most, unit) in _PLAUSIBLE.items():
            if not least <= (value := vars(self)[name]) <= most:
                warn(f"{self.name}: no GPU has {name}={value:g}; it counts {unit}")


class Fit(NamedTuple):
    """What no data sheet gives. The manual's page on costs says how these were found."""

    attention: float = 0.325  # a fused attention's rate, as a share of a large product's
    reloads: float = 2.7  # how often a product moves its operands, as it works in tiles
    launch: float = 26e-6  # seconds that the host takes to start a kernel
    latency: float = 85e-6  # of a collective. An all-reduce is two
    network: float = 0.64  # the share of the bandwidth between nodes that is reached
    overlap: float = 0.59  # the share of its time that overlapped traffic still costs
    crowding: float = 0.2  # a margin: how much longer a pipeline takes that fills the memory
    # The allowance for memory.
    reserve: float = 0.1  # the allocator's, as a share of parameters, gradients and state
    spare: float = 0.75  # of activations: the reserve, and the copies that real layers keep
    context: float = 1.0 * 2**30  # bytes for CUDA and for communication buffers


FIT = Fit()

# NVIDIA's data sheets for the SXM modules, with the network of the matching DGX.
GPUS = {
    gpu.name: gpu
    for gpu in (
        Gpu("A100-40GB", 312e12, 40, 1.555e12, 300e9, 200, _AMPERE, 19.5e12, is_confirmed=True),
        Gpu("A100-80GB", 312e12, 80, 2.039e12, 300e9, 200, _AMPERE, 19.5e12, is_confirmed=True),
        Gpu("H100-80GB", 989e12, 80, 3.35e12, 450e9, 400, _HOPPER, 67e12, is_confirmed=True),
        Gpu("H200-141GB", 989e12, 141, 4.8e12, 450e9, 400, _HOPPER, 67e12),
        Gpu("B200-180GB", 2250e12, 180, 7.7e12, 900e9, 400, _HOPPER, 75e12),
    )
}


def gpu_named(name: str) -> Gpu:
    """The size of the memory may be left out where there is only one."""
    if not isinstance(name, str):
        raise TypeError(f"Cluster: gpu must be a name or a Gpu, not {name!r}")
    typed = "-".join(name.upper().replace("_", " ").split())
    found = [gpu for key, gpu in GPUS.items() if typed in (key, key.partition("-")[0])]
    if len(found) != 1:
        names = ", ".join(gpu.name for gpu in found or GPUS.values())
        other = "" if found else ", or describe your own with planner.Gpu"
        raise ValueError(f"there is no GPU named {name!r}; use one of {names}{other}")
    return found[0]


@dataclass(frozen=True)
class Cluster:
    """Ranks fill the nodes in order. A figure that is None is the GPU's usual one.

    `inter_node_gbps` is gigabits a second for each GPU, and `memory_bandwidth` bytes a second.
    """

    gpu: str | Gpu
    gpus: int
    node_size: int = 8
    inter_node_gbps: float | None = None
    memory_gib: float | None = None
    memory_bandwidth: float | None = None

    def __post_init__(self) -> None:
        check_counts(self, "gpus", "node_size")
        if self.gpus > MOST_GPUS:
            raise ValueError(f"Cluster: gpus can be at most {MOST_GPUS:,}, not {self.gpus:,}")
        names = "inter_node_gbps", "memory_gib", "memory_bandwidth"
        given = [name for name in names if vars(self)[name] is not None]
        check_amounts(self, *given)
        usual = self.gpu if isinstance(self.gpu, Gpu) else gpu_named(self.gpu)
        vars(self)["_device"] = Gpu(**vars(usual) | {name: vars(self)[name] for name in given})

    @property
    def device(self) -> Gpu:
        """The GPU, with the figures that were given here."""
        return vars(self)["_device"]
