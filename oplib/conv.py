"""Convolutions as GEMMs over patches.

Inside, an image is [channels, *sides, batch]. With the batch last, patches are copied in
long runs and one GEMM serves the whole batch. The data format tells how many sides there are, so
the kernels of conv2d also serve sequences and volumes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from operator import floordiv
from typing import Any

import numpy as np

from gradsmith.runtime import (
    Array,
    Block,
    Dims,
    DType,
    Fits,
    Meta,
    Rule,
    ShardInfo,
    Term,
    dtypes,
)

from . import helper
from ._checks import require_choice, require_ndim, require_positive, require_shape
from ._naive import Side, channels_first, covered, in_format, sides, steps, summed
from ._windows import (
    Slide,
    from_parts,
    image_term,
    overlap_add,
    parts_of,
    patches_of,
    per_side,
    require_room,
    slides,
)

_PATCH_BUDGET = 1 << 19  # elements of patches at a time, so that they stay in the cache


def _check_filter(x: Meta, filter: Meta, groups: int) -> DType:
    require_ndim(filter, "filter", x.ndim, x.ndim)
    require_positive(groups, "groups")
    if filter.shape[0] % groups:
        raise ValueError(f"{groups} groups do not divide the filter's first dim, {filter.shape[0]}")
    dtype = dtypes.promote(x.dtype, filter.dtype)
    if dtype == dtypes.bool_:
        raise TypeError("bools cannot be convolved; cast them first")
    return dtype


def conv_infer_meta(
    input: Meta,
    filter: Meta,
    strides: Dims,
    paddings: Dims,
    padding_algorithm: str,
    dilations: Dims,
    groups: int,
    data_format: str,
) -> Meta:
    n, channels, image = parts_of(input.shape, data_format)
    dtype = _check_filter(input, filter, groups)
    if channels != filter.shape[1] * groups:
        raise ValueError(
            f"input has {channels} channels as {data_format}, but the filter takes "
            f"{filter.shape[1]} in each of {groups} groups"
        )
    found = slides(image, filter.shape[2:], strides, paddings, padding_algorithm, dilations)
    size = [slide.steps for slide in require_room(found)]
    return Meta(from_parts(n, filter.shape[0], size, data_format), dtype)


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
        "i": image_term(narrow, data_format),
        "f": (wide, "c" if groups == 1 else None, *[None] * (len(data_format) - 2)),
        "r": image_term(wide, data_format),
    }
    *inputs, out = terms = [named[name] for name in order]
    summed = [factor for factor in ("n", narrow, wide) if factor not in out]
    return Rule(
        inputs, [out], sum=summed, fits=_whole_groups(terms, groups) if groups > 1 else None
    )


def conv2d_infer_spmd(input: Meta, filter: Meta, *attributes: Any) -> Rule:
    *_, groups, data_format = attributes
    return _convolution("ifr", groups, data_format)


def _local_groups(groups: int, shard: ShardInfo) -> int:
    """The groups that this rank holds, which divide the filter's first dim."""
    held, total = shard.inputs[1].shape[0], shard.inputs[1].global_shape[0]
    return max(1, groups * held // total) if total else groups


def _matrices(x: Array, groups: int, row_dims: int) -> Array:
    """A matrix for each group, whose rows are the first `row_dims` dims of `x`."""
    return x.reshape(groups, prod(x.shape[:row_dims]) // groups, prod(x.shape[row_dims:]))


def _chunks(batch: int, channels: int, found: list[Slide]) -> Iterator[slice]:
    each = channels * prod(slide.taps * slide.steps for slide in found)
    size = max(1, _PATCH_BUDGET // max(each, 1))
    return (slice(start, start + size) for start in range(0, batch, size))


def _batch_last(x: Array, data_format: str) -> Array:
    return x.transpose(*range(1, x.ndim), 0) if data_format[1] == "C" else x.swapaxes(0, -1)


def conv2d(
    input: Array,
    filter: Array,
    strides: Dims,
    paddings: Dims,
    padding_algorithm: str,
    dilations: Dims,
    groups: int,
    data_format: str,
    *,
    shard: ShardInfo,
) -> Array:
    n, channels, size = parts_of(input.shape, data_format)
    found = slides(size, filter.shape[2:], strides, paddings, padding_algorithm, dilations)
    groups = _local_groups(groups, shard)
    shape = from_parts(n, len(filter), [slide.steps for slide in found], data_format)
    out = np.empty(shape, input.dtype)
    weights = _matrices(filter, groups, 1)
    for chunk in _chunks(n, channels, found):
        patches = patches_of(_batch_last(input[chunk], data_format), *found)
        target = _batch_last(out[chunk], data_format)
        target[...] = (weights @ _matrices(patches, groups, input.ndim - 1)).reshape(target.shape)
    return out


def _triples(
    image: Dims, filter: Dims, response: Dims, both: list[Side], groups: int
) -> Iterator[tuple[Dims, Dims, Dims]]:
    """For references: the indices of the image, filter and response that meet, as NCHW."""
    for step, tap, pixel in covered(image[2:], both, response[2:]):
        for n, o, c in np.ndindex(image[0], *filter[:2]):
            group = o * groups // filter[0]
            yield (n, group * filter[1] + c, *pixel), (o, c, *tap), (n, o, *step)


def conv2d_reference(input: Array, filter: Array, *attributes: Any) -> Array:
    strides, paddings, algorithm, dilations, groups, data_format = attributes
    x = channels_first(input, data_format)
    both = list(sides(x.shape[2:], filter.shape[2:], strides, paddings, dilations, algorithm))
    shape = (len(x), len(filter), *steps(x.shape[2:], both))
    triples = _triples(x.shape, filter.shape, shape, both, groups)
    return in_format(summed(shape, ((r, x[i] * filter[f]) for i, f, r in triples)), data_format)


def depthwise_conv2d_reference(input: Array, filter: Array, *attributes: Any) -> Array:
    *placing, groups, dilations, data_format = attributes
    return conv2d_reference(input, filter, *placing, dilations, groups, data_format)


@helper
def volume_format(data_format: str) -> str:
    """Paddle's ops over volumes also take the names of the formats of images."""
    require_choice(data_format, "data_format", "NCDHW", "NDHWC", "NCHW", "NHWC")
    return "NCDHW" if data_format[1] == "C" else "NDHWC"


@helper
def image_size(shape: Dims, data_format: str) -> Dims:
    return parts_of(shape, data_format)[2]


@helper
def explicit_paddings(
    image: Dims, filter_shape: Dims, strides: Dims, paddings: Dims, algorithm: str
) -> Dims:
    """The paddings that an algorithm gives an image, before and after each side."""
    found = slides(image, tuple(filter_shape)[2:], strides, paddings, algorithm, (1,))
    return tuple(size for slide in found for size in (slide.before, slide.after))


def _transposed_size(slide: Slide, extra: int, wanted: int | None) -> int:
    least = (slide.size - 1) * slide.stride + slide.span - slide.before - slide.after
    if extra >= max(slide.stride, slide.dilation):
        raise ValueError(f"output_padding {extra} must be less than the stride or the dilation")
    if wanted is not None and not least <= wanted < least + slide.stride:
        raise ValueError(
            f"output_size {wanted} is out of reach; use one from {least} to "
            f"{least + slide.stride - 1}"
        )
    size = least + extra if wanted is None else wanted
    if min(size, slide.size) < 1:
        raise ValueError(f"a side of {slide.size} leaves no output after the paddings are cut off")
    return size


def conv2d_transpose_infer_meta(
    x: Meta,
    filter: Meta,
    strides: Dims,
    paddings: Dims,
    output_padding: Dims,
    output_size: Dims,
    padding_algorithm: str,
    groups: int,
    dilations: Dims,
    data_format: str,
) -> Meta:
    n, channels, image = parts_of(x.shape, data_format)
    dtype = _check_filter(x, filter, groups)
    if channels != filter.shape[0]:
        raise ValueError(
            f"x has {channels} channels as {data_format}, but the filter takes {filter.shape[0]}"
        )
    found = slides(image, filter.shape[2:], strides, paddings, padding_algorithm, dilations)
    extra = per_side(output_padding or (0,), len(image), "output_padding", 0)
    wanted = (
        per_side(output_size, len(image), "output_size") if output_size else [None] * len(image)
    )
    size = map(_transposed_size, found, extra, wanted)
    return Meta(from_parts(n, filter.shape[1] * groups, size, data_format), dtype)


def conv2d_transpose_rule(x: Meta, filter: Meta, *attributes: Any) -> Rule:
    """Along a side on which the filter has one tap and nothing is padded, pixels stand alone."""
    strides, paddings, output_padding, output_size, _, groups, _, data_format = attributes
    is_plain = set(strides) == {1} and not any((*paddings, *output_padding, *output_size))
    sides = (dim for dim, factor in enumerate(image_term("c", data_format)) if factor is None)
    alone = (
        dim for dim, taps in zip(sides, filter.shape[2:], strict=True) if is_plain and taps == 1
    )
    return _convolution("rfi", groups, data_format).extended(f"S{d}, R -> S{d}" for d in alone)


def conv2d_transpose(
    x: Array,
    filter: Array,
    strides: Dims,
    paddings: Dims,
    output_padding: Dims,
    output_size: Dims,
    padding_algorithm: str,
    groups: int,
    dilations: Dims,
    data_format: str,
    *,
    shard: ShardInfo,
) -> Array:
    out = np.empty(shard.outputs[0].shape, x.dtype)
    n, channels, size = parts_of(out.shape, data_format)
    steps = parts_of(x.shape, data_format)[2]
    # The slides of the convolution that this one transposes. An output padding may leave them
    # more steps than `x` has: those add nothing.
    found = slides(steps, filter.shape[2:], strides, paddings, padding_algorithm, dilations)
    found = [slide._replace(size=side) for slide, side in zip(found, size, strict=True)]
    groups = _local_groups(groups, shard)
    weights = _matrices(filter, groups, 1).mT
    product = np.multiply if weights.shape[-1] == 1 else np.matmul  # which is slow on such shapes
    for chunk in _chunks(n, channels, found):
        image = _batch_last(x[chunk], data_format)
        patches = product(weights, _matrices(image, groups, 1))
        patches = patches.reshape(channels, *filter.shape[2:], *image.shape[1:])
        _batch_last(out[chunk], data_format)[...] = overlap_add(patches, *found)
    return out


def conv2d_transpose_reference(x: Array, filter: Array, *attributes: Any) -> Array:
    strides, paddings, extra, size, algorithm, groups, dilations, data_format = attributes
    x = channels_first(x, data_format)
    both = list(sides(x.shape[2:], filter.shape[2:], strides, paddings, dilations, algorithm))
    reach = [
        first[-1] + (x.shape[2 + d] - 1) * stride + 1 - after + (extra[d] if extra else 0)
        for d, (first, stride, after) in enumerate(both)
    ]
    shape = (len(x), filter.shape[1] * groups, *(size or reach))
    triples = _triples(shape, filter.shape, x.shape, both, groups)
    return in_format(summed(shape, ((i, x[r] * filter[f]) for i, f, r in triples)), data_format)


@helper
def spilled_steps(output_padding: Dims, output_size: Dims, strides: Dims, data_format: str) -> Dims:
    """Paddings for `pad`: the whole strides in a transposed convolution's output padding.

    Empty if there is none, as is usual.
    """
    if output_size or not output_padding:
        return ()
    count = len(data_format) - 2
    extra = per_side(output_padding, count, "output_padding", 0)
    spill = from_parts(0, 0, map(floordiv, extra, per_side(strides, count, "strides")), data_format)
    return tuple(size for after in spill for size in (0, after)) if any(spill) else ()


def conv2d_weight_infer_meta(
    input: Meta,
    filter: Meta,
    response: Meta,
    strides: Dims,
    paddings: Dims,
    dilations: Dims,
    groups: int,
    data_format: str,
) -> Meta:
    out = conv_infer_meta(
        input, filter, strides, paddings, "EXPLICIT", dilations, groups, data_format
    )
    require_shape(response, "response", out.shape)
    return Meta(filter.shape, dtypes.promote(input.dtype, response.dtype))


def conv2d_weight_rule(input: Meta, filter: Meta, response: Meta, *attributes: Any) -> Rule:
    *_, groups, data_format = attributes
    return _convolution("ifrf", groups, data_format)


def conv2d_weight(
    input: Array,
    filter: Array,
    response: Array,
    strides: Dims,
    paddings: Dims,
    dilations: Dims,
    groups: int,
    data_format: str,
    *,
    shard: ShardInfo,
) -> Array:
    n, channels, size = parts_of(input.shape, data_format)
    found = slides(size, filter.shape[2:], strides, paddings, "EXPLICIT", dilations)
    groups = _local_groups(groups, shard)
    out = np.zeros(filter.shape, input.dtype)
    weights = _matrices(out, groups, 1)
    for chunk in _chunks(n, channels, found):
        patches = patches_of(_batch_last(input[chunk], data_format), *found)
        rows = _matrices(_batch_last(response[chunk], data_format), groups, 1)
        weights += rows @ _matrices(patches, groups, input.ndim - 1).mT
    return out


def conv2d_weight_reference(input: Array, filter: Array, response: Array, *rest: Any) -> Array:
    strides, paddings, dilations, groups, data_format = rest
    x, y = channels_first(input, data_format), channels_first(response, data_format)
    both = list(sides(x.shape[2:], filter.shape[2:], strides, paddings, dilations, "EXPLICIT"))
    triples = _triples(x.shape, filter.shape, y.shape, both, groups)
    return summed(filter.shape, ((f, x[i] * y[r]) for i, f, r in triples))
