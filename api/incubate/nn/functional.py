"""Fused blocks, under Paddle's names. They come from the registry's `python` keys."""

from typing import TYPE_CHECKING

from gradsmith._names import serve

if TYPE_CHECKING:
    from gradsmith.generated.python_incubate_nn_functional import *  # noqa: F403

__getattr__, __dir__ = serve(__name__, "generated.python_incubate_nn_functional")
