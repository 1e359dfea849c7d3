"""A finding as a program that needs only PyTorch, and runs on gloo processes on loopback."""

from __future__ import annotations

import math
from typing import Any

import torch

from ._source import Code, Source
from ._trial import Fault

_MAIN = """

def main(rank, folder):
    wait = datetime.timedelta(seconds=30)
    dist.init_process_group("gloo", f"file://{{folder}}/store", wait, world_size={size}, rank=rank)
    mesh = init_device_mesh("cpu", {mesh})

    def place(whole, placements, shards):
        shape, stride = whole.shape, whole.stride()
        return DTensor.from_local(shards[rank], mesh, placements, shape=shape, stride=stride)

    inputs = [  # each tensor, its placements, and what each rank holds of it
{inputs}
    ]
{body}
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(main, (folder,), {size}, start_method="fork")
"""
_WHOLE = """

def whole(value):
    return value.full_tensor() if isinstance(value, DTensor) else torch.as_tensor(value)
"""
_OWN_NAMES = """datetime os sys tempfile torch dist init_device_mesh DTensor Partial Replicate Shard
implicit_replication whole run main fn folder rank mesh place inputs wait got want out"""


def script(fault: Fault) -> str:
    case, subject = fault.case, fault.case.dense.subject
    source = Source({*_OWN_NAMES.split(), *subject.names})
    source.import_(torch, "torch")
    source.register(case.dense.watch.ops)
    source.register(case.dense.backward_ops())
    function = source.function_under_test(subject.fn)
    run = _run(fault, source)
    inputs = [
        f"        (\n            {source.tensor(tensor)},\n            {_placements(row)},\n"
        f"            [{', '.join(map(source.tensor, shards))}],\n        ),"
        for tensor, row, shards in zip(
            case.dense.tensors, case.placements, case.shards(), strict=True
        )
    ]
    main = _MAIN.format(
        size=math.prod(case.mesh), mesh=case.mesh, inputs="\n".join(inputs), body=_body(fault)
    )
    what = "raises or hangs" if fault.kind == "raises" else f"gives a wrong {fault.kind}"
    imports = [
        "import datetime, os, sys, tempfile",
        "",
        "import torch",
        "import torch.distributed as dist",
        "from torch.distributed.device_mesh import init_device_mesh",
        "from torch.distributed.tensor import DTensor, Partial, Replicate, Shard",
        *["from torch.distributed.tensor.experimental import implicit_replication"] * case.implicit,
        *source.imports,
    ]
    head = f"# Under DTensor this {what}. Found with PyTorch {torch.__version__}.\n"
    parts = ["\n".join(imports), *source.statements, f"fn = {function}"]
    return head + "\n\n\n".join(parts) + "\n" + _WHOLE + run + main


def _placements(row: Any) -> str:
    words = [f"Shard({p.dim})" if p.is_shard() else f"{type(p).__name__}()" for p in row]
    return f"[{', '.join(words)}]"


def _run(fault: Fault, source: Source) -> str:
    """The function that the script calls twice: on plain tensors, and on DTensors."""
    dense = fault.case.dense
    subject, names = dense.subject, dense.subject.names
    lines = ["torch.manual_seed(0)"] * bool(dense.random)
    lines += [f"{names[i]}.requires_grad_()" for i in dense.wanted]
    if fault.in_backward:
        lines.append(f"leaves = [{', '.join(names[i] for i in dense.wanted)}]")
    lines += [f"{names[i]} = {names[i]}.clone()" for i in dense.wanted if i in dense.written]
    arguments = subject.arguments([Code(name) for name in names])
    if subject.module is None:
        lines.append(f"out = fn({', '.join(map(source.value, arguments))})")
    else:
        state = dict(zip(subject.state, map(Code, names[subject.given :]), strict=True))
        lines.append(f"state = {source.value(state)}")
        lines.append(f"out = torch.func.functional_call(fn, state, {source.value(arguments)})")
    if fault.in_backward:
        lines.append("loss = 0")
        for number, label in enumerate(dense.roots, 1):
            shape = list(dense.values[label].shape)
            weights = f"torch.linspace({number}, {number + 1}, {math.prod(shape)}).view({shape})"
            real = ".real" * dense.values[label].is_complex()
            lines.append(f"loss = loss + (whole({label}) * {weights}).sum(){real}")
        lines.append("grads = torch.autograd.grad(loss, leaves, materialize_grads=True)")
    if fault.kind == "gradient":
        lines.append(f"return grads[{list(dense.gradients).index(fault.label)}]  # {fault.label}")
    elif fault.kind == "value":
        lines.append(f"return {fault.label}")
    return f"\n\ndef run({', '.join(names)}):\n" + "".join(f"    {line}\n" for line in lines)


def _body(fault: Fault) -> str:
    plain = "run(*[tensor.clone() for tensor, _, _ in inputs])"
    sharded = "run(*[place(*entry) for entry in inputs])"
    compares = fault.kind != "raises"
    lines = [f"want = whole({plain}).detach()"] * compares
    lines += ["with implicit_replication():"] * fault.case.implicit
    indent = "    " * fault.case.implicit
    lines.append(indent + (f"got = whole({sharded}).detach()" if compares else sharded))
    if compares:
        lines.append(
            'print(f"rank {rank}\\n  plain:   {want}\\n  DTensor: {got}\\n", end="", flush=True)'
        )
        lines.append(f"torch.testing.assert_close(got, want, equal_nan=True{_tolerance(fault)})")
    return "\n".join(f"    {line}" for line in lines)


def _tolerance(fault: Fault) -> str:
    """Tighter than the defaults, if the values are so small that those would pass them."""
    if fault.got is not None and fault.is_numeric:
        try:
            torch.testing.assert_close(fault.got, fault.want, equal_nan=True)
        except AssertionError:
            return ""
        return f", atol=0, rtol={torch.finfo(fault.want.dtype).eps:.1g}"
    return ""
