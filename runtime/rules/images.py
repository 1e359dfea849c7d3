"""Rules of ops on images, which split by batch and by channel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..infer_meta._windows import from_nchw, pair
from ..meta import Block, Dims, Meta
from ..sharding.rule import Fits, Rule, Term

__all__ = [
    "conv2d_infer_spmd",
    "conv2d_transpose_rule",
    "conv2d_weight_rule",
    "fold_rule",
    "pixel_shuffle_rule",
    "pixel_unshuffle_rule",
    "pool2d_grad_rule",
    "pool2d_rule",
    "unfold_rule",
]


def _image(channels: str | None, data_format: str) -> Term:
    return from_nchw("n", channels, None, None, data_format)


def _whole_groups(terms: Sequence[Term], groups: int) -> Fits:
    """Accept a cut of the factor "g" only if it gives a rank the same whole groups everywhere."""

    def fits(blocks: Sequence[Block]) -> bool:
        cuts = set()
        for term, block in zip(terms, blocks, strict=True):
            dim = term.index("g")
            each = max(block.global_shape[dim] // groups, 1)
            cuts.add((divmod(block.offset[dim], each), divmod(block.shape[dim], each)))
        return len(cuts) == 1 and all(rest == 0 for _, rest in cuts.pop())

    return fits


def _convolution(order: str, groups: int, data_format: str) -> Rule:
    """The rule for an image (i), a filter (f) and their response (r), the output being the last."""
    narrow, wide = ("c", "o") if groups == 1 else ("g", "g")
    named = {
        "i": _image(narrow, data_format),
        "f": (wide, "c" if groups == 1 else None, None, None),
        "r": _image(wide, data_format),
    }
    *inputs, out = terms = [named[name] for name in order]
    summed = [factor for factor in ("n", narrow, wide) if factor not in out]
    return Rule(
        inputs, [out], sum=summed, fits=_whole_groups(terms, groups) if groups > 1 else None
    )


def conv2d_infer_spmd(input: Meta, filter: Meta, *attributes: Any) -> Rule:
    *_, groups, data_format = attributes
    return _convolution("ifr", groups, data_format)


def conv2d_transpose_rule(x: Meta, filter: Meta, *attributes: Any) -> Rule:
    *_, groups, _dilations, data_format = attributes
    return _convolution("rfi", groups, data_format)


def conv2d_weight_rule(input: Meta, filter: Meta, response: Meta, *attributes: Any) -> Rule:
    *_, groups, data_format = attributes
    return _convolution("ifrf", groups, data_format)


def _pooling(tensors: int, attributes: Sequence[Any], linear: Sequence[int] = ()) -> Rule:
    _kernel_size, _strides, _paddings, _ceil_mode, _exclusive, data_format, *_ = attributes
    term = _image("c", data_format)
    return Rule([term] * tensors, [term], linear=linear)


def pool2d_rule(x: Meta, *attributes: Any) -> Rule:
    *_, pooling_type, _global_pooling, _adaptive, _padding_algorithm = attributes
    return _pooling(1, attributes, linear=[0] if pooling_type == "avg" else [])


def pool2d_grad_rule(x: Meta, out: Meta, out_grad: Meta, *attributes: Any) -> Rule:
    return _pooling(3, attributes)


def _channels(count: int) -> str | None:
    """The factor of a channel dim that another tensor has a multiple of. One would broadcast."""
    return "c" if count > 1 else None


def unfold_rule(x: Meta, *attributes: Any) -> Rule:
    c = _channels(x.shape[1])
    return Rule([_image(c, "NCHW")], [("n", c, None)])


def fold_rule(x: Meta, output_sizes: Dims, kernel_sizes: Dims, *attributes: Any) -> Rule:
    height, width = pair(kernel_sizes, "kernel_sizes")
    c = _channels(x.shape[1] // (height * width))
    return Rule([("n", c, None)], [_image(c, "NCHW")])


def _shuffling(shape: Dims, divisors: Dims) -> Rule:
    """Any dim splits between whole cells, if it has more than one."""
    term = [dim if dim == 0 or shape[dim] > divisors[dim] else None for dim in range(4)]
    return Rule([term], [term])


def pixel_shuffle_rule(x: Meta, factor: int, data_format: str) -> Rule:
    return _shuffling(x.shape, from_nchw(1, factor * factor, 1, 1, data_format))


def pixel_unshuffle_rule(x: Meta, factor: int, data_format: str) -> Rule:
    return _shuffling(x.shape, from_nchw(1, 1, factor, factor, data_format))
