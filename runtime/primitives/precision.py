"""Between half precision and float32, for the runtime's own arithmetic."""

from __future__ import annotations

from typing import Any

from ..base import dtypes
from ..base.errors import quiet
from ..base.meta import DType
from ..core.node import Node
from ..core.op import primitive
from ..core.state import current_state
from ..core.tensor import Tensor, wrap
from ..layout.overflow import check_terms, has_narrow_terms
from ..layout.spec import NoData, spec_of
from .aliasing import check_readable


@primitive(x="tensor", dtype="dtype")
def retype(x: Tensor, dtype: DType) -> Tensor:
    """A copy of `x` in another float dtype. Unlike a cast, it leaves a pending sum pending."""
    check_readable(x)
    old, data, state = x._spec, x._data, current_state()
    spec = spec_of(old.shape, dtype, old.layout, old.ragged)
    if state.dry or type(data) is NoData:
        # A device widens values as it loads them, so a dry run counts no copy.
        out = wrap(NoData(data if dtypes.is_half(old.dtype) else None), spec)
    elif type(data) is list:
        out = wrap([quiet().run(shard.astype, dtype) for shard in data], spec)
        if has_narrow_terms(spec):
            check_terms(out._data, data, "retype")
    else:
        out = wrap(quiet().run(data.astype, dtype), spec)
    if x._node is not None and state.records:
        RetypeGrad().attach(out, (x._node,)).source = old.dtype
    return out


class RetypeGrad(Node):
    __slots__ = ("source",)
    name = "retype_grad"
    source: DType

    def takes_pending(self, axis: int) -> bool:
        return dtypes.is_half(self.source)  # the sum is then sent in half precision

    def on_tensors(self, grad: Any, wanted: object) -> tuple[Tensor]:
        return (retype(grad, self.source),)
