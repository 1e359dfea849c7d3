"""The names that Paddle's scripts take from here."""

from gradsmith._left_out import explain_missing

from .._meshes import get_mesh, set_mesh
from .._parallel.model import parallelize, parallelize_model, parallelize_optimizer
from . import api

__all__ = [
    "api",
    "get_mesh",
    "parallelize",
    "parallelize_model",
    "parallelize_optimizer",
    "set_mesh",
]

explain_missing(__name__)
