"""Every name that we take from PyTorch and that PyTorch does not promise to keep.

The package imports this module first, so a missing PyTorch is reported here too.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "gradsmith.pytorch needs PyTorch: pip install 'gradsmith[torch]'", name=error.name
    ) from error

TESTED = "2.13"
_THREADED = "torch.testing._internal.distributed.multi_threaded_pg"


def find(path: str) -> Any:
    """The object at `module:attribute`, or an error that says which PyTorch has it."""
    try:
        return resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"gradsmith.pytorch needs {path.replace(':', '.')}, which PyTorch {torch.__version__}"
            f" lacks. It is tested with PyTorch {TESTED}: pip install 'torch=={TESTED}.*'"
        ) from error


tree_flatten = find("torch.utils._pytree:tree_flatten")
tree_unflatten = find("torch.utils._pytree:tree_unflatten")
tree_leaves = find("torch.utils._pytree:tree_leaves")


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
    with ExitStack() as stack:
        for path, value in replaced.items():
            find(path)
            stack.enter_context(patch(path.replace(":", "."), value))
        stack.enter_context(patch("sys.excepthook", sys.excepthook))  # each new group wraps it
        stack.callback(forget_meshes)
        isolate(True)
        stack.callback(isolate, nested)
        yield


def forget_meshes() -> None:
    """Empty the caches that tell ranks apart by a thread's id, which a later thread may get."""
    find("torch.distributed.tensor._redistribute:_gen_transform_infos.cache_clear")()
    find("torch.distributed.tensor._redistribute:clear_redistribute_planner_cache")()


def finished_work(result: Any) -> Any:
    """What a collective returns."""
    return find(f"{_THREADED}:ret_work")(result)
