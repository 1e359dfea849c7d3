"""The one function of Paddle's `base` that programs call before they take views."""

from gradsmith._functions.settings import set_flags

__all__ = ["set_flags"]
