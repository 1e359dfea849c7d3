"""What generated code, kernels and rules stand on. It knows no op."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

if _TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:
    # Names load on first use, so that the generator starts without NumPy.
    def __getattr__(name: str) -> _Any:
        if name == "__all__" or not name.startswith("_"):
            public = _import_module(f"{__name__}._public")
            globals().update({key: getattr(public, key) for key in ("__all__", *public.__all__)})
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]
