"""Paddle's home for fused ops."""

from typing import TYPE_CHECKING

from gradsmith._left_out import explain_missing
from gradsmith._names import serve

from . import nn as nn

if TYPE_CHECKING:
    from gradsmith.generated.python_incubate import *  # noqa: F403

__getattr__, __dir__ = serve(__name__, "generated.python_incubate")

explain_missing(__name__)
