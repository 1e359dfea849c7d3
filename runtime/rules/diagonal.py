"""Rules of ops that read or build diagonals."""

from __future__ import annotations

from ..meta import Meta
from ..sharding.rule import Rule, Term
from ._terms import adjoint, dims_except

__all__ = ["diag_embed_rule", "diagonal_grad_rule", "diagonal_rule", "trace_rule"]


def _terms(ndim: int, axis1: int, axis2: int) -> tuple[Term, Term]:
    """The terms of a batch of matrices and of its diagonals."""
    matrices = dims_except(ndim, axis1, axis2)
    return matrices, (*(factor for factor in matrices if factor is not None), None)


def diagonal_rule(x: Meta, offset: int, axis1: int, axis2: int) -> Rule:
    matrices, diagonals = _terms(x.ndim, axis1, axis2)
    return Rule([matrices], [diagonals])


def diagonal_grad_rule(x: Meta, out_grad: Meta, offset: int, axis1: int, axis2: int) -> Rule:
    matrices, diagonals = _terms(x.ndim, axis1, axis2)
    return adjoint([matrices], diagonals)


def diag_embed_rule(input: Meta, offset: int, dim1: int, dim2: int) -> Rule:
    matrices, diagonals = _terms(input.ndim + 1, dim1, dim2)
    return Rule([diagonals], [matrices])


def trace_rule(x: Meta, offset: int, axis1: int, axis2: int) -> Rule:
    """Each rank sums the part of the diagonal that crosses its block."""
    batch = _terms(x.ndim, axis1, axis2)[1][:-1]
    return Rule([range(x.ndim)], [batch], sum=[axis1 % x.ndim, axis2 % x.ndim])
