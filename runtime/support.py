"""The names that generated code imports. They may change with `package.FORMAT`."""

from .arguments import DTypeLike, Ints, Operand, Scalar, as_ints, typed
from .autograd.aliasing import mark_view, prepare_view
from .autograd.grad_node import (
    GradNode,
    call_on_arrays,
    data,
    edges_of,
    no_edges,
    save,
    save_meta,
    save_output,
    spec,
)
from .autograd.node import Edges
from .autograd.writes import prepare_write, write_back
from .composite import missing, run_formula
from .dtypes import as_dtype
from .meta import Array
from .op import Given, Op
from .package import Package, add_methods, package_of
from .plan import gradient_metas
from .sharding.dispatch import (
    apply_spmd_rule,
    compute_local_shape,
    convert_all_inputs_to_dist_tensor,
    convert_saved_tensors,
    infer_meta,
    inputs_contain_dist_tensor,
    keep_reduced,
    mirror_forward,
    reshard_inputs,
    run_on_shards,
)
from .sharding.local import run_on_each_rank
from .sharding.rule import Rule
from .state import current_state
from .tensor import Tensor

__all__ = [
    "Array",
    "DTypeLike",
    "Edges",
    "Given",
    "GradNode",
    "Ints",
    "Op",
    "Operand",
    "Package",
    "Rule",
    "Scalar",
    "Tensor",
    "add_methods",
    "apply_spmd_rule",
    "as_dtype",
    "as_ints",
    "call_on_arrays",
    "compute_local_shape",
    "convert_all_inputs_to_dist_tensor",
    "convert_saved_tensors",
    "current_state",
    "data",
    "edges_of",
    "gradient_metas",
    "infer_meta",
    "inputs_contain_dist_tensor",
    "keep_reduced",
    "mark_view",
    "mirror_forward",
    "missing",
    "no_edges",
    "package_of",
    "prepare_view",
    "prepare_write",
    "reshard_inputs",
    "run_formula",
    "run_on_each_rank",
    "run_on_shards",
    "save",
    "save_meta",
    "save_output",
    "spec",
    "typed",
    "write_back",
]
