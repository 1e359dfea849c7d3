"""Generate a package of torch ops in a test."""

import atexit
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import modern_ops

from gradsmith.codegen.frontend import load_registry
from gradsmith.codegen.pytorch import load_target
from gradsmith.verify._pytorch import torch_package

ZOO = Path(__file__).parent / "pytorch/zoo.yaml"
_open = ExitStack()
atexit.register(_open.close)


def target_of(files, bind, bind_torch=()):
    registry, diagnostics = load_registry(files, bind)
    assert registry is not None, diagnostics
    target, diagnostics = load_target(registry, "tested", bind_torch)
    assert target is not None, diagnostics
    return target


def imported(target):
    return _open.enter_context(torch_package(target))


@cache
def zoo():
    return imported(target_of([ZOO], ["zoo_kernels", "user_functions"]))


@cache
def modern():
    return imported(target_of(modern_ops.FILES, ["modern_kernels"]))
