"""The rule of a linear solve, whose right-hand side holds vectors or matrices."""

from __future__ import annotations

from ..infer_meta.solvers import solves_vectors
from ..meta import Meta
from ..sharding.rule import Rule

__all__ = ["solve_rule"]


def solve_rule(x: Meta, y: Meta) -> Rule:
    side = "..._" if solves_vectors(x.shape, y.shape) else "..._k"
    return Rule(["...__", side], [side])
