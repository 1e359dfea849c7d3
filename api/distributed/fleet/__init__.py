"""What scripts take from Paddle's `fleet`: recomputation, and `auto.set_mesh`."""

from gradsmith._left_out import explain_missing

from .. import auto_parallel as auto
from . import utils
from .recompute import recompute, recompute_sequential

__all__ = ["auto", "recompute", "recompute_sequential", "utils"]

explain_missing(__name__)
