"""Rules for contractions: sharding a contracted dim leaves a pending sum."""

from __future__ import annotations

from ..meta import Meta
from ..sharding.rule import Rule

__all__ = [
    "embedding_grad_infer_spmd",
    "embedding_infer_spmd",
    "embedding_infer_spmd_unsupport_vocab_parallel",
    "matmul_infer_spmd",
    "one_hot_infer_spmd_dynamic",
    "sum_outer_infer_spmd",
]


def matmul_infer_spmd(x: Meta, y: Meta, transpose_x: bool, transpose_y: bool) -> Rule:
    left = "k" if x.ndim == 1 else "...km" if transpose_x else "...mk"
    right = "k" if y.ndim == 1 else "...nk" if transpose_y else "...kn"
    out = "..." + "m" * (x.ndim > 1) + "n" * (y.ndim > 1)
    return Rule([left, right], [out if max(x.ndim, y.ndim) > 1 else ""], sum="k")


def sum_outer_infer_spmd(x: Meta, y: Meta) -> Rule:
    rows = range(x.ndim - 1)
    return Rule([(*rows, "m"), (*rows, "n")], ["mn"], sum=rows)


def embedding_infer_spmd(x: Meta, weight: Meta, padding_idx: int) -> Rule:
    """A look-up is a product of one-hot rows and the table."""
    return Rule.parse("..., vh -> ...h", sum="v")


def embedding_grad_infer_spmd(x: Meta, weight: Meta, out_grad: Meta, padding_idx: int) -> Rule:
    rows = range(x.ndim)
    return Rule([rows, "vh", (*rows, "h")], ["vh"], sum=rows)


def one_hot_infer_spmd_dynamic(x: Meta, num_classes: int) -> Rule:
    return Rule.parse("... -> ..._")


embedding_infer_spmd_unsupport_vocab_parallel = embedding_infer_spmd
