"""Every name that we take from PyTorch and that PyTorch does not promise to keep.

The package imports this module first, so a missing PyTorch is reported here too.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import attrgetter
from pkgutil import resolve_name
from typing import Any, NamedTuple
from unittest.mock import patch

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "gradsmith.pytorch needs PyTorch: pip install 'gradsmith[torch]'", name=error.name
    ) from error

TESTED = "2.13"
_THREADED = "torch.testing._internal.distributed.multi_threaded_pg"
_MASK = "Mask"  # in the name of a placement that holds one rank's data, inside a cached plan
# Most of DTensor's time for a new call goes here. They read its shapes, but no rank or placement.
_PURE_STEPS = (
    "torch.distributed.tensor._sharding_prop:ShardingPropagator._propagate_tensor_meta_non_cached",
    "torch.distributed.tensor._decompositions:DecompShardingStrategy._propagate_through_decomp",
)


class VersionError(ImportError):
    """This PyTorch lacks a name that we need."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"gradsmith.pytorch needs {name}, which PyTorch {torch.__version__} lacks."
            f" It is tested with PyTorch {TESTED}: pip install 'torch=={TESTED}.*'"
        )


def find(path: str) -> Any:
    """The object at `module:attribute`, or an error that says which PyTorch has it."""
    try:
        return resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise VersionError(path.replace(":", ".")) from error


def _field(owner: object, name: str) -> Any:
    try:
        return attrgetter(name)(owner)
    except AttributeError as error:
        raise VersionError(f"{type(owner).__name__}.{name}") from error


tree_flatten = find("torch.utils._pytree:tree_flatten")
tree_unflatten = find("torch.utils._pytree:tree_unflatten")
tree_leaves = find("torch.utils._pytree:tree_leaves")
tree_flatten_with_path = find("torch.utils._pytree:tree_flatten_with_path")
keystr = find("torch.utils._pytree:keystr")
TorchDispatchMode = find("torch.utils._python_dispatch:TorchDispatchMode")
CustomOpDef = find("torch._library.custom_ops:CustomOpDef")
OpOverload = find("torch._ops:OpOverload")
OpOverloadPacket = find("torch._ops:OpOverloadPacket")


@contextmanager
def threaded_groups(start: Callable[[Any, Any], Any]) -> Iterator[None]:
    """Give each thread process groups of its own, under the back end "threaded".

    A collective calls `start(collective, group).join(rank, data)`, and `collective.work(all_data)`
    carries it out. Groups that the process has already are out of sight until the end.
    """
    isolate = find("torch._C._distributed_c10d:_set_thread_isolation_mode")
    world = find(f"{_THREADED}:ThreadLocalWorld")
    nested = isinstance(find("torch.distributed.distributed_c10d:_world"), world)
    replaced = {
        "torch.distributed.distributed_c10d:_world": world(),
        f"{_THREADED}:ProcessLocalGroup._start_coll": start,
        f"{_THREADED}:_store_based_barrier": lambda *_: None,  # ranks take turns: it would block
    }
    if not nested:
        replaced |= {path: _shared(find(path)) for path in _PURE_STEPS}
    with ExitStack() as stack:
        for path, value in replaced.items():
            find(path)
            stack.enter_context(patch(path.replace(":", "."), value))
        stack.enter_context(patch("sys.excepthook", sys.excepthook))  # each new group wraps it
        if not nested:
            stack.enter_context(_checked_attention())
        stack.callback(forget_meshes)
        isolate(True)
        stack.callback(isolate, nested)
        yield


@contextmanager
def _checked_attention() -> Iterator[None]:
    """DTensor hands the CPU's attention kernel shards on which it crashes. Raise instead."""
    op = find("torch:ops.aten._scaled_dot_product_flash_attention_for_cpu.default")
    here = find("torch._C:DispatchKey.BackendSelect")  # just above the kernel, and unused

    def checked(keys: Any, q: Any, k: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
        filled = q.numel() and k.numel()
        if not filled or len(q) != len(k) or q.shape[1] % k.shape[1] or k.shape[:3] != v.shape[:3]:
            shapes = [list(tensor.shape) for tensor in (q, k, v)]
            raise RuntimeError(f"the attention kernel may crash the process on shapes {shapes}")
        return op.redispatch(keys.remove(here), q, k, v, *args, **kwargs)

    with find("torch.library:_scoped_library")("aten", "IMPL") as library:
        library.impl(op, checked, here.name, with_keyset=True)
        yield


def _shared(step: Callable[..., Any]) -> Callable[..., Any]:
    """One of `_PURE_STEPS`, worked out once for all ranks and placements."""
    spec = find("torch.distributed.tensor._dtensor_spec:DTensorSpec")
    known: dict[object, Any] = {}

    def describe(value: Any) -> object:
        if isinstance(value, list | tuple):
            return tuple(map(describe, value))
        if isinstance(value, torch.Tensor):
            return object()  # equal to nothing
        return value.tensor_meta if isinstance(value, spec) else repr(value)

    def remembering(self: Any, call: Any, *rest: Any) -> Any:
        key = call.op, describe((call.args_schema, [*call.kwargs_schema.items()])), rest
        if key not in known or _MASK in repr(known[key]):
            try:
                known[key] = step(self, call, *rest)
            except Exception as error:
                known[key] = error
        if isinstance(known[key], Exception):
            raise known[key].with_traceback(None)
        return known[key]

    return remembering


def forget_meshes() -> None:
    """Empty the caches that tell ranks apart by a thread's id, which a later thread may get."""
    find("torch.distributed.tensor._redistribute:_gen_transform_infos.cache_clear")()
    find("torch.distributed.tensor._redistribute:clear_redistribute_planner_cache")()


def is_stale_plan(error: object) -> bool:
    """Whether an error may come from what an earlier, unfinished call left in a plan."""
    return _MASK in str(error)


def forget_plans() -> None:
    """Empty this thread's cache of plans."""
    find("torch.distributed.tensor.debug:_clear_sharding_prop_cache")()


def settle(data: Any) -> None:
    """Wait for the collectives on these tensors, or PyTorch warns at exit of those never read."""
    for tensor in tree_leaves(data):
        if torch.is_tensor(tensor):
            find("torch:ops._c10d_functional.wait_tensor")(tensor.detach())


def finished_work(result: Any) -> Any:
    """What a collective returns."""
    return find(f"{_THREADED}:ret_work")(result)


def version(tensor: torch.Tensor) -> int:
    """How often the tensor was written in place."""
    return _field(tensor, "_version")


def argument_names(op: Any) -> list[str]:
    return [argument.name for argument in _field(op, "_schema.arguments")]


class Definition(NamedTuple):
    """What `torch.library.custom_op` and the methods of its result were given."""

    name: str
    schema: str
    kernel: Any
    fake: Any
    backward: Any
    setup_context: Any


def definition(op: Any) -> Definition | None:
    """The parts of a custom op, from its CustomOpDef or its overload."""
    if not isinstance(op, CustomOpDef):
        op = find("torch._library.custom_ops:OPDEFS").get(op.name())
    if op is None:
        return None
    fields = "_qualname _schema _init_fn _abstract_fn _backward_fn _setup_context_fn"
    parts = Definition(*(_field(op, name) for name in fields.split()))
    # `register_kernel` wraps its function, and may have replaced the first one.
    wrapper = _field(op, "_backend_fns").get("cpu")
    return parts._replace(kernel=_wrapped_kernel(wrapper)) if wrapper else parts


def _wrapped_kernel(wrapper: Any) -> Any:
    inner = inspect.unwrap(wrapper)
    return inspect.getclosurevars(inner).nonlocals.get("fn", inner)


def sharding_rule(op: Any) -> Any:
    """The function that `register_sharding` was given for this overload, if any."""
    table = "DTensor._op_dispatcher.sharding_propagator.op_strategy_funcs"
    rule = find(f"torch.distributed.tensor:{table}").get(op)
    return rule.args[0] if isinstance(rule, partial) and rule.args else None


def module_state(module: torch.nn.Module) -> dict[str, Any]:
    """A module's own attributes, parameters, buffers and children, without its bookkeeping."""
    blank = vars(torch.nn.Module()).keys() - {"training"}
    state = {name: value for name, value in vars(module).items() if name not in blank}
    for table in ("_parameters", "_buffers", "_modules"):
        state |= _field(module, table)
    return state


def module_hooks(module: torch.nn.Module) -> Iterator[tuple[str, Any, bool]]:
    """For each forward hook, the method that registers it, and whether it takes keywords."""
    for kind in ("forward_pre_hook", "forward_hook"):
        for key, hook in _field(module, f"_{kind}s").items():
            yield f"register_{kind}", hook, key in _field(module, f"_{kind}s_with_kwargs")


any_output_is_alias = find("torch._C:_any_output_is_alias_to_input_or_output")


find("torch.autograd.forward_ad:_current_level")


def in_forward_mode() -> bool:
    """Whether `torch.func.jvp`, `jacfwd` or a `dual_level` is at work."""
    return torch.autograd.forward_ad._current_level >= 0


def call_directly(op: Any) -> Any:
    """Let the dispatcher call a custom op's function without its two wrappers.

    One looks for outputs that alias inputs, which ours never do. The other keeps the compiler out,
    as a mark on the code does for nothing. What that saves pays for the checks of a generated op.
    """
    function, frames = _field(op, "_init_fn"), "torch._C._dynamo.eval_frame"
    skip = find(f"{frames}:_FrameAction.SKIP")
    strategy = find(f"{frames}:_FrameExecStrategy")(skip, skip)
    find(f"{frames}:set_code_exec_strategy")(function.__code__, strategy)
    for device in ("CPU", "CUDA"):
        _field(op, "_lib").impl(_field(op, "_name"), function, device)
    return op


def base_of(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor that it is a view of, or itself."""
    base = tensor._base
    return tensor if base is None else base


def supports_tensorlist(function: type) -> Any:
    """Let an `autograd.Function` take and return lists, as a custom op does."""
    return find("torch._library.autograd:supports_tensorlist")(function)


def register_sharding(op: Any) -> Callable[[Callable[..., Any]], Any]:
    """As DTensor's `register_sharding`, for a function that picks the placements on the whole mesh.

    PyTorch's own would combine rows across mesh axes without asking, cannot return a list, and
    caches its answer, with the outputs' shapes, whatever the op's floats, bools and lists are.
    """
    schemas = "torch.distributed.tensor._op_schema"
    choice, strategy = find(f"{schemas}:OpSpec"), find(f"{schemas}:OpStrategy")
    spec = find("torch.distributed.tensor._dtensor_spec:DTensorSpec")
    propagator = "torch.distributed.tensor:DTensor._op_dispatcher.sharding_propagator"
    keyed_by_all = find(f"{schemas}:RuntimeSchemaInfo")(0, needs_pytree=True)

    def spec_of(value: Any) -> Any:
        if hasattr(value, "children"):
            return [spec_of(child) for child in value.children]
        return value.strategies[0].output_spec if isinstance(value, strategy) else value

    def register(function: Callable[..., Any]) -> Any:
        def strategy_of(call: Any) -> Any:
            mesh = call.get_mesh_from_args()
            outputs, inputs = function(*map(spec_of, call.args_schema))

            def specs(value: Any) -> Any:
                if value and isinstance(value[0], torch.distributed.tensor.Placement):
                    return spec(mesh, tuple(value))
                return value and tuple(map(specs, value))

            return strategy([choice(specs(outputs), specs(inputs))])

        find(propagator).register_op_strategy(op, strategy_of, keyed_by_all)
        return function

    return register
