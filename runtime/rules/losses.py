"""Rules of losses. Where a divisor depends on the labels, the entry's formula splits the work."""

from __future__ import annotations

from ..meta import Meta
from ..sharding.rule import Rule, Term

__all__ = [
    "kldiv_loss_rule",
    "label_smooth_rule",
    "nll_loss_grad_rule",
    "nll_loss_rule",
    "sigmoid_cross_entropy_rule",
]


def kldiv_loss_rule(x: Meta, label: Meta, reduction: str, log_target: bool) -> Rule | None:
    if not x.size:
        return None  # the mean of nothing is NaN, and empty shards would add up to 0
    term = range(x.ndim)
    return Rule([term, term], [term]) if reduction == "none" else Rule([term, term], [()], sum=term)


def sigmoid_cross_entropy_rule(
    x: Meta, label: Meta, pos_weight: Meta | None, normalize: bool, ignore_index: int
) -> Rule:
    term = range(x.ndim)
    weights = () if pos_weight is None else term[x.ndim - pos_weight.ndim :]
    return Rule([term, term, weights], [term], whole=term if normalize else ())


def _nll_terms(input: Meta, reduction: str) -> tuple[list[Term], Term]:
    samples = (0, *range(2, input.ndim))
    return [tuple(range(input.ndim)), samples, (1,)], samples if reduction == "none" else ()


def nll_loss_rule(
    input: Meta, label: Meta, weight: Meta | None, ignore_index: int, reduction: str
) -> Rule:
    """The classes split too: a rank counts the labels that fall among its own."""
    inputs, out = _nll_terms(input, reduction)
    if reduction == "mean":
        return Rule(inputs, [out, ()], whole=inputs[0])
    return Rule(inputs, [out, ()], sum=inputs[0])


def nll_loss_grad_rule(
    input: Meta,
    label: Meta,
    weight: Meta | None,
    total_weight: Meta,
    out_grad: Meta,
    ignore_index: int,
    reduction: str,
) -> Rule:
    inputs, out = _nll_terms(input, reduction)
    return Rule([*inputs, (), out], [inputs[0]])


def label_smooth_rule(label: Meta, prior_dist: Meta | None, epsilon: float) -> Rule:
    term = range(label.ndim)
    prior = () if prior_dist is None else (*[None] * (prior_dist.ndim - 1), term[-1])
    return Rule([term, prior], [term], linear=[] if prior_dist is None else [(0, 1)])
