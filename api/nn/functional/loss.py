"""A second home of the functions, because only here does Paddle offer `edit_distance`."""

from typing import TYPE_CHECKING

from gradsmith._names import serve

if TYPE_CHECKING:
    from gradsmith.generated.python_nn_functional import *  # noqa: F403

    from .._losses import *  # noqa: F403
    from .._ranking import *  # noqa: F403
    from .._sequence_losses import *  # noqa: F403

__getattr__, __dir__ = serve(
    __name__, "nn._losses", "generated.python_nn_functional", "nn._ranking", "nn._sequence_losses"
)
