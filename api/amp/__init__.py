"""Training in mixed precision."""

from gradsmith._left_out import explain_missing

from ._cast import auto_cast, get_autocast_dtype, is_autocast_enabled
from ._decorate import decorate
from ._scaler import GradScaler

__all__ = [
    "GradScaler",
    "auto_cast",
    "decorate",
    "get_autocast_dtype",
    "is_autocast_enabled",
    "is_bfloat16_supported",
    "is_float16_supported",
]


def is_float16_supported(device: str | None = None) -> bool:
    """True: half precision is storage, and ops compute in float32."""
    return True


def is_bfloat16_supported(device: str | None = None) -> bool:
    """True, as for float16."""
    return True


explain_missing(__name__)
