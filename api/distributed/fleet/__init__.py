"""What scripts take from Paddle's `fleet`: recomputation."""

from . import utils
from .utils import recompute, recompute_sequential

__all__ = ["recompute", "recompute_sequential", "utils"]
