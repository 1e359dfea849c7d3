"""All that generated torch code of format 1 uses. A change to it needs a new module."""

# ruff: noqa: F401
# mypy: implicit-reexport
from gradsmith.runtime.core.op import Given
from gradsmith.runtime.layout.rule import Rule
from gradsmith.runtime.plan.inference import gradient_metas

from ._private import call_directly, register_sharding
from ._support.autograd import (
    by_position,
    gradients,
    holomorphic,
    incoming,
    mark_constant,
    needs_formula,
    register_no_gradient,
    restore,
    save,
    stand_in,
    wanted,
    warn_of_cuts,
    with_autograd,
)
from ._support.by_rule import by_rule
from ._support.composites import composite_op, draw, in_float32, run_in_place
from ._support.functions import bind, helper, missing, package_of
from ._support.op import Op
from ._support.values import (
    DTypeLike,
    Ints,
    Operand,
    Reversible,
    as_dtype,
    as_ints,
    as_tensors,
    beside,
    detached,
    dtype_name,
    floating,
    grouped,
    numeric,
    promoted,
    widened,
)
