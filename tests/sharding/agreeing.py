"""Run a function of sharded tensors in every way there is, and compare each with dense."""

from meshes import assert_close

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import program as ir


def sent_by(function, *inputs, packages=()):
    """The kind and the bytes of each collective of a function that returns a list of tensors."""
    expected = function(*(gs.to_tensor(x.numpy()) for x in inputs))
    program = ir.trace(function, *inputs)
    program = ir.Program.from_json(program.to_json(), packages=packages)
    with gs.no_grad():
        with dist.dry_run() as report:
            function(*inputs)
        with dist.record_comms() as traced:
            results = [program(*inputs)]
        with dist.record_comms() as eager:
            results.append(function(*inputs))
        results.append(ir.run_ranks([ir.dist_to_dense(program, r) for r in program.ranks], *inputs))
    for outputs in results:
        for got, want in zip(outputs, expected, strict=True):
            assert_close(got, want)
    first, *others = ([(e.kind, e.bytes) for e in log.events] for log in (eager, traced, report))
    assert others == [first, first]
    return first
