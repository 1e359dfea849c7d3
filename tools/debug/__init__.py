"""Watch a program run: a profiler, a NaN check, a log of calls, and the autograd graph."""

from ._dot import to_dot
from ._log import TENSORS
from ._nan import check_nan_inf
from ._profile import Profile, Span, profile

__all__ = ["Profile", "Span", "TENSORS", "check_nan_inf", "profile", "to_dot"]
