"""The records of the primitives, by which modes know them."""

from __future__ import annotations

from ..core.op import Op
from . import aliasing, cyclic, local, precision, reshard, writes

PRIMITIVES: dict[str, Op] = {
    function.op.name: function.op
    for module in (aliasing, cyclic, local, precision, reshard, writes)
    for function in vars(module).values()
    if isinstance(getattr(function, "op", None), Op)
}
