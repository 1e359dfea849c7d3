"""Run a function of sharded tensors in every way there is, and compare each with dense."""

from meshes import P, R, assert_close, mesh, spread
from packages import arrays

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


def sent_backward(function, *inputs):
    """The same for the backward pass alone. The outputs' gradients arrive in their layouts."""

    def gradients(tensors):
        for tensor in tensors:
            tensor.stop_gradient = tensor.dtype.kind != "f"
        outputs = [out for out in function(*tensors) if not out.stop_gradient]
        seeds = list(map(_gradient_for, outputs))
        with dist.record_comms() as log:
            grads = gs.grad(outputs, [t for t in tensors if not t.stop_gradient], seeds)
        return grads, [(event.kind, event.bytes) for event in log.events]

    grads, sent = gradients([x.detach() for x in inputs])
    expected, _ = gradients([gs.to_tensor(x.numpy()) for x in inputs])
    for got, want in zip(grads, expected, strict=True):
        assert_close(got, want)
    return sent


def _gradient_for(out):
    [array] = arrays(out.shape)
    if not out.is_dist():
        return gs.to_tensor(array)
    return spread(array, out.process_mesh, [R if p == P else p for p in out.placements])


def on_line(ranks, *pairs):
    """A tensor for each pair of a shape and a placement."""
    shapes, placements = zip(*pairs, strict=True)
    line = mesh(list(range(ranks)))
    return [spread(a, line, [p]) for a, p in zip(arrays(*shapes), placements, strict=True)]
