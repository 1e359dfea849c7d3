"""Rules of products of vectors and matrices."""

from __future__ import annotations

from typing import Any

from ..infer_meta._equation import parse_equation
from ..infer_meta.products import aligned, cross_dim
from ..meta import Meta
from ..sharding.rule import Each, Rule, Term
from ._terms import dims_except

__all__ = ["addmm_rule", "cross_rule", "dist_rule", "einsum_rule", "kron_rule", "multi_dot_rule"]


def _contraction(terms: list[Term], output: Term) -> Rule:
    """A product of the members of a `Tensor[]`, summed over the factors that the output lacks."""
    factors = dict.fromkeys(factor for term in terms for factor in term)
    summed = [factor for factor in factors if factor is not None and factor not in output]
    return Rule([Each(terms)], [output], sum=summed)


def einsum_rule(x: list[Meta], equation: str) -> Rule:
    parsed = parse_equation(equation, tuple(operand.shape for operand in x))
    diagonal = sorted({c for term in parsed.inputs for c in term if term.count(c) > 1})
    terms: list[Term] = [tuple(None if c in diagonal else c for c in t) for t in parsed.inputs]
    return _contraction(terms, tuple(None if c in diagonal else c for c in parsed.output))


def multi_dot_rule(x: list[Meta]) -> Rule:
    terms: list[Term] = [(i, i + 1) for i in range(len(x))]
    terms[0], terms[-1] = terms[0][2 - x[0].ndim :], terms[-1][: x[-1].ndim]
    return _contraction(terms, terms[0][:-1] + terms[-1][1:])


def addmm_rule(input: Meta, x: Meta, y: Meta, *attributes: Any) -> Rule:
    """Were the inner dim split, each rank would add `input`. The entry's formula splits it."""
    return Rule(["mn"[2 - input.ndim :], "mk", "kn"], ["mn"], whole="k")


def dist_rule(x: Meta, y: Meta, p: float) -> Rule:
    """Norms do not add up. The entry's formula splits the work."""
    dims = range(max(x.ndim, y.ndim))
    return Rule([dims[len(dims) - x.ndim :], dims[len(dims) - y.ndim :]], [()], whole=dims)


def cross_rule(x: Meta, y: Meta, axis: int) -> Rule:
    term = dims_except(x.ndim, cross_dim(x.shape, axis))
    return Rule([term, term], [term])


def kron_rule(x: Meta, y: Meta) -> Rule:
    """A dim of the result is cut between the blocks of `x`, or like `y` if there is one block."""
    sizes = aligned(x.shape, y.shape)
    outer = [None if a == 1 else dim for dim, (a, _) in enumerate(sizes)]
    inner = [dim if a == 1 else None for dim, (a, _) in enumerate(sizes)]
    ndim = len(sizes)
    return Rule([outer[ndim - x.ndim :], inner[ndim - y.ndim :]], [range(ndim)])
