"""What scripts take from Paddle's `fleet`: recomputation."""

from gradsmith._left_out import explain_missing

from . import utils
from .utils import recompute, recompute_sequential

__all__ = ["recompute", "recompute_sequential", "utils"]

explain_missing(__name__)
