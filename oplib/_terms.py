"""Building blocks for rules whose factors are the numbers of a tensor's dims."""

from __future__ import annotations

from collections.abc import Iterable

from gradsmith.runtime import Each, Meta, Rule, Term


def dims_except(ndim: int, *whole: int) -> Term:
    """Each dim as its own factor, except those in `whole`, which may be negative."""
    fixed = {dim % ndim for dim in whole} if ndim else set()
    return tuple(None if dim in fixed else dim for dim in range(ndim))


def adjoint(inputs: Iterable[Term], output: Term) -> Rule:
    """The rule for the gradient of the first input, given an op's inputs and `out_grad`."""
    x, *others = inputs
    summed = [factor for factor in output if factor is not None and factor not in x]
    return Rule([x, *others, output], [x], sum=summed, linear=[len(others) + 1])


def contraction(terms: list[Term], output: Term) -> Rule:
    """A product of the members of the list `x`, summed over the factors that the output lacks."""
    factors = dict.fromkeys(factor for term in terms for factor in term)
    summed = [factor for factor in factors if factor is not None and factor not in output]
    return Rule([Each(terms)], [output], sum=summed, linear=[f"x[{i}]" for i in range(len(terms))])


def gather_terms(x: Meta, index: Meta, axis: int) -> tuple[list[Term], Term]:
    axis %= x.ndim
    term, picks = dims_except(x.ndim, axis), ("pick", None)[: index.ndim]
    return [term, picks], (*term[:axis], *picks[:1], *term[axis + 1 :])


def gather_nd_terms(x: Meta, index: Meta) -> tuple[list[Term], Term]:
    depth = index.shape[-1]
    term = dims_except(x.ndim, *range(depth))
    picks = tuple(f"pick{dim}" for dim in range(index.ndim - 1))
    return [term, (*picks, None)], (*picks, *term[depth:])


def matrix_terms(ndim: int, axis1: int, axis2: int) -> tuple[Term, Term]:
    """The terms of a batch of matrices and of its diagonals."""
    matrices = dims_except(ndim, axis1, axis2)
    return matrices, (*(factor for factor in matrices if factor is not None), None)
