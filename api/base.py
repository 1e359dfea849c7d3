"""The one function of Paddle's `base` that programs call before they take views."""

from gradsmith._functions.settings import set_flags
from gradsmith._left_out import explain_missing

__all__ = ["set_flags"]

explain_missing(__name__)
