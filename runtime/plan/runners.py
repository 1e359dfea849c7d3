"""The hot path: for one plan, a function that runs the kernel and wraps the result.

Each is `run(state, *args)`. It does the least that the plan allows, and leaves whatever is rare,
from a dry run to a failing kernel, to `general`. Tensors are filled in here because one more
function call would cost a tenth of a small op.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat, starmap
from math import prod
from typing import Any

import numpy as np

from ..base import blocks
from ..base.buffers import LARGE, copy_to_change
from ..base.errors import quiet
from ..core.state import State
from ..core.tensor import Tensor, wrap
from ..layout.spec import NoData, Spec

Runner = Callable[..., Any]

_ndarray = np.ndarray
_blanks = starmap(object.__new__, repeat((Tensor,)))  # `next` of this is the quickest way to one


def is_exact_ufunc(kernel: Any, inputs: Sequence[Any], output: Spec) -> bool:
    """Whether NumPy itself says that the kernel gives a fresh array with that shape and dtype."""
    if not isinstance(kernel, np.ufunc) or kernel.signature or not output.shape:
        return False
    if kernel.nin != len(inputs) or kernel.nin > 2 or not all(type(i) is Spec for i in inputs):
        return False
    try:
        dtype = kernel.resolve_dtypes((*(spec.dtype for spec in inputs), None))[-1]
        shape = np.broadcast_shapes(*(spec.shape for spec in inputs))
    except (TypeError, ValueError):
        return False
    return (shape, dtype) == (output.shape, output.dtype)


MOST_UNCHECKED_ARGS = 4


def unchecked(
    compute: Callable[..., Any], spec: Spec, general: Runner, tensors: int, attributes: int = 0
) -> Runner:
    """For a function of one or two tensors, which needs no attribute and whose result no check."""
    if isinstance(compute, np.ufunc) and prod(spec.shape) >= LARGE:
        compute = partial(blocks.apply, compute, spec.shape, spec.dtype)
    is_binary = tensors == 2
    quietly = quiet().run  # raises while another thread is in it, and then `general` serves

    # Named parameters, because Python calls a function with `*args` by a slower route.
    def run(state: State, x: Any, y: Any = None, third: Any = None, fourth: Any = None) -> Tensor:
        if not state.dry:
            out = next(_blanks)
            try:
                out._data = quietly(compute, x, y) if is_binary else quietly(compute, x)
            except Exception:
                pass
            else:
                out._spec = spec
                out._node = out._alias = None
                out._stamp = [0]
                return out
        return general(state, *(x, y, third, fourth)[: tensors + attributes])

    return run


def on_one_shard(ufunc: Any, spec: Spec, general: Runner) -> Runner:
    """`unchecked`, for a process that holds one shard, as each does under MPI."""
    is_binary, quietly = ufunc.nin == 2, quiet().run

    def run(state: State, x: Any, y: Any = None) -> Tensor:
        if not state.dry:
            out = next(_blanks)
            try:
                out._data = [quietly(ufunc, x[0], y[0]) if is_binary else quietly(ufunc, x[0])]
            except Exception:
                pass
            else:
                out._spec = spec
                out._node = out._alias = None
                out._stamp = [0]
                return out
        return general(state, x, y) if is_binary else general(state, x)

    return run


def checked(
    kernel: Callable[..., Any], spec: Spec, general: Runner, conform: Runner, is_view: bool
) -> Runner:
    """For any dense kernel. `conform(result, args)` mends or refuses an unusual result."""
    shape, dtype = spec.shape, spec.dtype
    scalar = None if shape else dtype.type

    def run(state: State, *args: Any) -> Tensor:
        try:
            data = None if state.dry else quiet().run(kernel, *args)
        except Exception:
            data = None
        if type(data) is not _ndarray:
            if data is None or type(data) is NoData:
                return general(state, *args)
            data = np.asarray(data) if type(data) is scalar else conform(data, args)
        elif data.dtype is not dtype or data.shape != shape:
            data = conform(data, args)
        elif not is_view:
            if data.base is not None:
                data = conform(data, args)
            else:
                for value in args:
                    if value is data:
                        data = copy_to_change(data)
        out = next(_blanks)
        out._data = data
        out._spec = spec
        out._node = out._alias = None
        out._stamp = [0]
        return out

    return run


def several(
    kernel: Callable[..., Any], specs: Sequence[Spec], general: Runner, conform: Runner
) -> Runner:
    """For a dense kernel with several outputs. `conform(results, args)` mends or refuses them."""

    def run(state: State, *args: Any) -> Any:
        try:
            lacks_data = state.dry or NoData in map(type, args)
            arrays = [] if lacks_data else list(quiet().run(kernel, *args))
        except Exception:
            arrays = []
        if len(arrays) != len(specs):
            return general(state, *args)
        return tuple(map(wrap, conform(arrays, args), specs))

    return run
