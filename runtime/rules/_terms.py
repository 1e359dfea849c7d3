"""Building blocks for rules whose factors are the numbers of a tensor's dims."""

from __future__ import annotations

from collections.abc import Iterable

from ..sharding.rule import Rule, Term


def dims_except(ndim: int, *whole: int) -> Term:
    """Each dim as its own factor, except those in `whole`, which may be negative."""
    fixed = {dim % ndim for dim in whole} if ndim else set()
    return tuple(None if dim in fixed else dim for dim in range(ndim))


def adjoint(inputs: Iterable[Term], output: Term) -> Rule:
    """The rule for the gradient of the first input, given an op's inputs and `out_grad`."""
    x, *others = inputs
    summed = [factor for factor in output if factor is not None and factor not in x]
    return Rule([x, *others, output], [x], sum=summed, linear=[len(others) + 1])
