"""Where most of Paddle's scripts look for `recompute`."""

from .recompute import recompute, recompute_sequential

__all__ = ["recompute", "recompute_sequential"]
