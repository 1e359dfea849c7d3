"""For kernels: random numbers by global position, so that a draw does not depend on the mesh."""

from __future__ import annotations

import numpy as np

from .base.generator import FIRST, MASK, SECOND, STEP, mix
from .base.meta import Array, Block

__all__ = ["bits", "mix", "unit"]


def bits(key: int, block: Block) -> Array:
    """64 random bits for each element of the block."""
    z = np.full((1,) * len(block.shape) or (1,), (key + STEP) & MASK, np.uint64)
    stride = STEP
    for dim in reversed(range(len(block.shape))):
        positions = np.arange(block.offset[dim], block.offset[dim] + block.shape[dim], dtype="u8")
        z = z + (positions * np.uint64(stride)).reshape(-1, *(1,) * (len(block.shape) - dim - 1))
        stride = (stride * block.global_shape[dim]) & MASK
    for shift, multiplier in ((30, FIRST), (27, SECOND)):
        z ^= z >> np.uint64(shift)
        z *= np.uint64(multiplier)
    z ^= z >> np.uint64(31)
    return z.reshape(block.shape)


def unit(key: int, block: Block) -> Array:
    """Float64 values in [0, 1) for each element of the block."""
    return np.asarray((bits(key, block) >> np.uint64(11)) * 2.0**-53)
