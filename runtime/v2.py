"""All that generated code of format 2 uses. A change to it needs a new `package.FORMAT`."""

# ruff: noqa: F401
# mypy: implicit-reexport
from collections.abc import Sequence
from typing import Any, TypeAlias

from .autograd.grad_node import GradNode, edges_of, no_edges, save, save_meta, save_output
from .base.dtypes import as_dtype
from .base.meta import Array
from .core.arguments import DTypeLike, Ints, Operand, Scalar, as_ints, typed
from .core.node import Edges
from .core.op import Given
from .core.state import current_state
from .core.tensor import Tensor, data, spec
from .dispatch.in_place import run_in_place
from .dispatch.ops import GeneratedOp as Op
from .dispatch.ops import Ops, missing
from .dispatch.per_rank import run_on_each_rank
from .dispatch.steps import convert_all_inputs_to_dist_tensor, local_shape, reshard_and_run
from .layout.rule import Rule
from .package import package_of
from .plan.call import plan_call
from .plan.formulas import run_formula
from .plan.inference import gradient_metas
from .plan.widening import in_float32
from .primitives.aliasing import mark_view, prepare_view

Grad: TypeAlias = Tensor | Array  # an array where `ops` are kernels
Grads: TypeAlias = Sequence[Any]
