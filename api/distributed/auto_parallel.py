"""The names that Paddle's scripts take from here."""

from ._meshes import get_mesh, set_mesh
from ._parallel.model import parallelize, parallelize_model, parallelize_optimizer

__all__ = ["get_mesh", "parallelize", "parallelize_model", "parallelize_optimizer", "set_mesh"]
