"""What the layers compute, with Paddle's signatures. The registry's `python` keys add more."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import gradsmith.generated as ops
from gradsmith._names import serve
from gradsmith.oplib._axes import normalize_axes
from gradsmith.runtime import Tensor
from gradsmith.runtime.base.callers import warn
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import Ints, as_ints, show
from gradsmith.runtime.core.modes import CASTING, setting_of

from .._orders import paddles_order
from . import flash_attention as flash_attention
from . import loss as loss

if TYPE_CHECKING:
    from gradsmith.generated.python_nn_functional import *  # noqa: F403

    from .._convolving import *  # noqa: F403
    from .._losses import *  # noqa: F403
    from .._noise import *  # noqa: F403
    from .._pooling import *  # noqa: F403
    from .._ranking import *  # noqa: F403
    from .._sequence_losses import *  # noqa: F403
    from .flash_attention import flashmask_attention as flashmask_attention
    from .flash_attention import scaled_dot_product_attention as scaled_dot_product_attention

__getattr__, __dir__ = serve(
    __name__,
    "nn.functional",
    "nn._losses",
    "generated.python_nn_functional",
    "nn._convolving",
    "nn._pooling",
    "nn._noise",
    "nn._ranking",
    "nn._sequence_losses",
    "nn.functional.flash_attention",
)


def _is_plain_layer(x: Any, weight: Any, bias: Any) -> bool:
    """Sharding needs two ops, so that a pending sum can be reduced between them."""
    for tensor in (weight, x, bias):
        if not isinstance(tensor, Tensor) or tensor.is_dist() or tensor.dtype != weight.dtype:
            return False
    return weight.ndim == 2 and bias.shape == weight.shape[1:]


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, name: str | None = None
) -> Tensor:
    """x @ weight + bias, where weight is [in, out]."""
    if _is_plain_layer(x, weight, bias):
        return ops.affine(x, weight, bias)
    out = ops.matmul(x, weight)
    if isinstance(bias, Tensor) and (casting := setting_of(CASTING)) is not None:
        bias = casting.cast(bias, out.dtype)  # as one op would have it
    return out if bias is None else ops.add(out, bias)


def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    sparse: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """The rows of weight that x names, with zeros for padding_idx."""
    if sparse and not isinstance(sparse, bool):
        problem = f"embedding: sparse is {show(sparse)}; Paddle has max_norm here, which we lack"
        if not isinstance(sparse, int) or sparse != 1:
            raise TypeError(f"{problem}. Call normalize on the rows instead")
        warn(problem)
    if padding_idx is None:
        return ops.embedding(x, weight)
    rows = weight.shape[0]
    if not -rows <= padding_idx < rows:
        raise ValueError(f"padding_idx must lie in [{-rows}, {rows}), not {padding_idx}")
    return ops.embedding(x, weight, padding_idx % rows)


def gelu(x: Tensor, approximate: bool | str = False, *, name: str | None = None) -> Tensor:
    """x times the normal distribution function of x. `approximate` may be "tanh" or "none"."""
    flag: Any = approximate == "tanh" if approximate in ("tanh", "none") else approximate
    return ops.gelu(x, flag)


def one_hot(x: Tensor, num_classes: int = -1, *, name: str | None = None) -> Tensor:
    """A float32 row for each class number. By default the largest of them sets the width."""
    return ops.one_hot(x, int(x.max()) + 1 if num_classes == -1 else num_classes)


@paddles_order(4, bool, "inplace mode name")
def dropout(
    x: Tensor,
    p: float = 0.5,
    axis: Ints = None,
    training: bool = True,
    mode: str = "upscale_in_train",
    *,
    inplace: bool = False,
    name: str | None = None,
) -> Tensor:
    """Zero each element with probability p; with axis, each slice along those axes."""
    if p == 0 or (not training and mode == "upscale_in_train" and 0 <= p <= 1):
        return x
    if inplace:
        return x.copy_(dropout(x, p, axis, training, mode))
    if isinstance(axis, bool):
        warn(f"dropout: axis={axis} is taken as the axis {int(axis)}; pass training by keyword")
    if axis is None:
        return ops.dropout(x, None, p, not training, mode, 0, False)
    dims = normalize_axes(as_ints(axis), x.ndim)
    shape = [size if dim in dims else 1 for dim, size in enumerate(x.shape)]
    return x * dropout(ops.ones(shape, x.dtype), p, None, training, mode)


def layer_norm(
    x: Tensor,
    normalized_shape: Ints,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    *,
    name: str | None = None,
) -> Tensor:
    """x with mean 0 and variance 1 over its last dims, then scaled and shifted."""
    return ops.layer_norm(x, weight, bias, epsilon, _first_normalized(x, normalized_shape))


def rms_norm(
    input: Tensor,
    normalized_shape: Ints,
    weight: Tensor | None = None,
    eps: float = 1e-5,
    *,
    name: str | None = None,
) -> Tensor:
    """input divided by the root mean square of its last dim, then scaled."""
    if _first_normalized(input, normalized_shape) != input.ndim - 1:
        raise ValueError(f"rms_norm works on the last dim alone, not on {normalized_shape}")
    return ops.rms_norm(input, weight, eps)


def _first_normalized(x: Tensor, normalized_shape: Ints) -> int:
    shape = as_ints(normalized_shape)
    if type_of(x).shape[-len(shape) :] != shape:
        raise ValueError(f"the shape of {show(x)} must end in normalized_shape, {list(shape)}")
    return x.ndim - len(shape)


def _image_format(data_format: str) -> str:
    if data_format not in ("NC", "NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC"):
        raise ValueError(f"data_format must be like 'NCHW' or 'NHWC', not {data_format!r}")
    return "NCHW" if data_format[1] == "C" else "NHWC"


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """x normalized for each channel. Training uses the whole batch and updates the statistics."""
    frozen = not training if use_global_stats is None else use_global_stats
    # The grad node may save the statistics, so it gets copies of those that are about to change.
    old = [s if frozen else ops.assign(s) for s in (running_mean, running_var)]
    order = _image_format(data_format)
    out, mean, variance, *_ = ops.batch_norm(
        x, old[0], old[1], weight, bias, frozen, momentum, epsilon, order, frozen, False
    )
    if not frozen:
        running_mean.set_value(mean)
        running_var.set_value(variance)
    return out


def group_norm(
    x: Tensor,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    data_format: str = "NCHW",
    *,
    name: str | None = None,
) -> Tensor:
    """x normalized over each group of channels of each sample."""
    return ops.group_norm(x, weight, bias, epsilon, num_groups, _image_format(data_format))


def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    *,
    name: str | None = None,
) -> Tensor:
    """x normalized over each channel of each sample. As in Paddle, no statistics are kept."""
    if not use_input_stats or _image_format(data_format) != "NCHW":
        raise ValueError("instance_norm needs use_input_stats, and the channels in dim 1")
    return ops.instance_norm(x, weight, bias, eps)


def local_response_norm(
    x: Tensor,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    *,
    name: str | None = None,
) -> Tensor:
    """x / (k + alpha * m) ** beta, where m is the mean square of `size` channels around."""
    if x.ndim < 3 or size < 1:
        raise ValueError(f"expected 3 dims or more and a size above 0, not {show(x)} and {size}")
    dim = 1 if _image_format(data_format) == "NCHW" else x.ndim - 1
    margins = (*(0, 0) * dim, size // 2, (size - 1) // 2, *(0, 0) * (x.ndim - dim - 1))
    squares = ops.pad(x * x, margins, 0)
    near = [squares[(*[slice(None)] * dim, slice(at, at + x.shape[dim]))] for at in range(size)]
    return x / ops.pow(ops.add_n(near) * (alpha / size) + k, beta)


def zeropad2d(
    x: Tensor, padding: Ints, data_format: str = "NCHW", *, name: str | None = None
) -> Tensor:
    """Images with zeros at the left, right, top and bottom."""
    return pad(x, padding, "constant", 0.0, data_format)


def pad(
    x: Tensor,
    pad: Ints,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str = "NCHW",
    pad_from_left_axis: bool = True,
    *,
    name: str | None = None,
) -> Tensor:
    """Pad every dim, first dim first, with a constant; or the spatial dims, last dim first.

    With a constant, any other number of sizes pads the last dims, last dim first.
    """
    sizes = as_ints(pad)
    pairs, is_odd = divmod(len(sizes), 2)
    is_spatial = 3 <= x.ndim <= 5 and pairs == x.ndim - 2
    is_from_last = 0 < pairs < x.ndim + (not pad_from_left_axis)
    if mode == "constant" and is_from_last and not (is_odd or is_spatial):
        last = [size for at in range(pairs)[::-1] for size in sizes[2 * at : 2 * at + 2]]
        sizes = (*(0, 0) * (x.ndim - pairs), *last)
    if mode == "constant" and len(sizes) == 2 * x.ndim:
        return ops.pad(x, sizes, value)
    if is_odd or not is_spatial:
        raise ValueError(
            f"pad {list(sizes)} must hold two sizes for each (spatial) dim of {show(x)}"
        )
    channels_first = _image_format(data_format) == "NCHW"
    added = range(1 + channels_first, 1 + channels_first + 5 - x.ndim)
    volume = ops.unsqueeze(x, added) if added else x
    order = "NCDHW" if channels_first else "NDHWC"
    out = ops.pad3d(volume, sizes + (0, 0) * len(added), mode, value, order)
    return ops.squeeze(out, added) if added else out
