"""Attributes for the gradients of products and solvers."""

from __future__ import annotations

from collections.abc import Sequence

from ..infer_meta._equation import Equation, parse_equation, unused_letters
from ..infer_meta.products import aligned
from ..infer_meta.solvers import solves_vectors
from ..meta import Dims

__all__ = ["einsum_adjoints", "kron_blocks", "last_two_swapped", "solves_vectors"]


def last_two_swapped(ndim: int) -> Dims:
    """The `perm` that transposes a batch of matrices."""
    return (*range(ndim - 2), ndim - 1, ndim - 2)


def kron_blocks(x: Dims, y: Dims) -> tuple[Dims, Dims, Dims]:
    """Shapes for `x`, `y` and their Kronecker product in which it is a broadcast product."""
    sizes = aligned(tuple(x), tuple(y))
    return (
        tuple(size for a, _ in sizes for size in (a, 1)),
        tuple(size for _, b in sizes for size in (1, b)),
        tuple(size for pair in sizes for size in pair),
    )


def _adjoint(parsed: Equation, shapes: tuple[Dims, ...], i: int) -> tuple[str, bool, Dims]:
    own = parsed.inputs[i]
    others = [*parsed.inputs[:i], *parsed.inputs[i + 1 :]]
    known = set(parsed.output)
    for term, shape in zip(others, shapes[:i] + shapes[i + 1 :], strict=True):
        known.update(c for c, size in zip(term, shape, strict=True) if size == parsed.sizes[c])
    needs_ones = not known.issuperset(own)
    # An output cannot repeat a letter: a repeat gets a new one, tied to the old by an identity.
    repeats = [dim for dim, letter in enumerate(own) if own.index(letter) != dim]
    fresh = dict(zip(repeats, unused_letters(str(parsed), len(repeats)), strict=True))
    inputs = [parsed.output, *others, *[own] * needs_ones, *(own[d] + fresh[d] for d in repeats)]
    output = "".join(fresh.get(dim, letter) for dim, letter in enumerate(own))
    return f"{','.join(inputs)}->{output}", needs_ones, tuple(shapes[i][dim] for dim in repeats)


def einsum_adjoints(equation: str, shapes: Sequence[Dims]) -> list[tuple[str, bool, Dims]]:
    """For each operand, the equation of its gradient, and what that takes beside the obvious.

    Its operands are the output's gradient, the other operands, ones like this operand if the flag
    is set, and an identity matrix of each listed size.
    """
    plain = tuple(tuple(shape) for shape in shapes)
    parsed = parse_equation(equation, plain)
    return [_adjoint(parsed, plain, i) for i in range(len(plain))]
