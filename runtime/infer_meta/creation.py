"""Shapes and dtypes of ops that make new tensors, constant or random."""

from __future__ import annotations

from .. import dtypes
from ..meta import UNKNOWN, Dims, DType, Meta
from .elementwise import require_float, require_integer, require_real

__all__ = [
    "arange_tensor_infer_meta",
    "bernoulli_infer_meta",
    "create_infer_meta",
    "create_like_infer_meta",
    "dropout_infer_meta",
    "eye_infer_meta",
    "gaussian_infer_meta",
    "linspace_infer_meta",
    "randint_infer_meta",
    "uniform_random_infer_meta",
]


def _require_single(**tensors: Meta) -> None:
    for name, x in tensors.items():
        require_real(x)
        if x.size != 1:
            raise ValueError(f"{name} must hold one number, but its shape is {list(x.shape)}")


def create_infer_meta(shape: Dims, dtype: DType | None) -> Meta:
    if any(not isinstance(size, int) or size < 0 for size in shape):
        raise ValueError(f"the sizes {list(shape)} must be integers, none of them negative")
    return Meta(shape, dtypes.float32 if dtype is None else dtype)


def create_like_infer_meta(x: Meta, dtype: DType | None) -> Meta:
    return x if dtype is None else Meta(x.shape, dtype)


def eye_infer_meta(num_rows: int, num_columns: int, dtype: DType | None) -> Meta:
    return create_infer_meta((num_rows, num_rows if num_columns == -1 else num_columns), dtype)


def arange_tensor_infer_meta(
    start: Meta, end: Meta, step: Meta, dtype: DType | None = None
) -> Meta:
    _require_single(start=start, end=end, step=step)
    common = dtypes.promote(start.dtype, end.dtype, step.dtype)
    return Meta((UNKNOWN,), common if dtype is None else dtype)


def linspace_infer_meta(start: Meta, stop: Meta, number: Meta, dtype: DType | None) -> Meta:
    _require_single(start=start, stop=stop, number=number)
    require_integer(number, "number")
    return Meta((UNKNOWN,), dtypes.float32 if dtype is None else dtype)


def uniform_random_infer_meta(shape: Dims, dtype: DType | None) -> Meta:
    out = create_infer_meta(shape, dtype)
    if dtypes.category(out.dtype) != dtypes.FLOAT:
        raise TypeError(f"cannot draw {out.dtype} values; use a float dtype, or randint")
    return out


def gaussian_infer_meta(
    shape: Dims, mean: float, std: float, seed: int, dtype: DType | None
) -> Meta:
    if std < 0:
        raise ValueError(f"std is {std}, and must not be negative")
    return uniform_random_infer_meta(shape, dtype)


def randint_infer_meta(low: int, high: int, shape: Dims, dtype: DType | None) -> Meta:
    out = create_infer_meta(shape, dtypes.int64 if dtype is None else dtype)
    require_integer(out, "the result")
    if low >= high:
        raise ValueError(f"no integer lies in [{low}, {high}); high must be above low")
    count = 1 << 8 * out.dtype.itemsize
    least = 0 if out.dtype.kind == "u" else -count // 2
    if low < least or high > least + count:
        raise ValueError(f"[{low}, {high}) does not fit {out.dtype}; use a wider dtype")
    return out


def bernoulli_infer_meta(x: Meta) -> Meta:
    require_float(x)
    return x


def dropout_factor(p: float, is_test: bool, mode: str) -> float:
    """What the elements that dropout keeps are multiplied by."""
    if not 0 <= p <= 1:
        raise ValueError(f"p is {p}, and must lie between 0 and 1")
    if mode in ("downgrade_in_infer", "downscale_in_infer"):
        return 1.0 - p if is_test else 1.0
    if mode != "upscale_in_train":
        raise ValueError(
            f"mode {mode!r} is unknown; use 'upscale_in_train' or 'downscale_in_infer'"
        )
    return 1.0 if is_test or p == 1 else 1 / (1 - p)


def dropout_infer_meta(
    x: Meta, seed_tensor: Meta | None, p: float, is_test: bool, mode: str, seed: int, fix_seed: bool
) -> tuple[Meta, Meta]:
    require_float(x)
    dropout_factor(p, is_test, mode)
    if seed_tensor is not None:
        _require_single(seed_tensor=seed_tensor)
        require_integer(seed_tensor, "seed_tensor")
    return x, Meta(x.shape, dtypes.bool_)
