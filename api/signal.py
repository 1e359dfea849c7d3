"""Frames and short-time Fourier transforms, under Paddle's names."""

from __future__ import annotations

from typing import TYPE_CHECKING

import gradsmith.generated as ops
from gradsmith._names import serve
from gradsmith.oplib.fourier import paddings_to
from gradsmith.oplib.spectral import part_dtype
from gradsmith.runtime import Tensor

if TYPE_CHECKING:
    from gradsmith.generated.python_signal import *  # noqa: F403

__getattr__, __dir__ = serve(__name__, "signal", "generated.python_signal")


def _centered(x: Tensor, size: int) -> Tensor:
    """With zeros around its last dim."""
    return ops.pad(x, paddings_to(x.shape, [size], [-1], (size - x.shape[-1]) // 2), 0)


def _window(
    function: str, x: Tensor, n_fft: int, length: int | None, window: Tensor | None
) -> Tensor:
    length = n_fft if length is None else length
    if not 0 < length <= n_fft:
        raise ValueError(f"{function}: win_length must be from 1 to n_fft, {n_fft}, not {length}")
    window = ops.ones([length], part_dtype(x.dtype)) if window is None else window
    if tuple(window.shape) != (length,):
        raise ValueError(
            f"{function}: window must have shape [{length}], not {list(window.shape)}; "
            "give its length as win_length"
        )
    return _centered(window, n_fft)


def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """The spectra of windows of a signal, as [..., frequencies, frames]."""
    window, half = _window("stft", x, n_fft, win_length, window), n_fft // 2
    if center and pad_mode == "constant":
        x = _centered(x, x.shape[-1] + 2 * half)
    elif center and pad_mode != "reflect":
        raise ValueError(f"stft: pad_mode {pad_mode!r} is unknown; use 'reflect' or 'constant'")
    elif center and x.shape[-1] <= half:
        raise ValueError(
            f"stft: {x.shape[-1]} samples are too few to reflect {half} of them; "
            "use a smaller n_fft, or pad_mode='constant'"
        )
    elif center:
        x = ops.concat([x[..., half:0:-1], x, x[..., -2 : -2 - half : -1]], -1)
    if onesided is None:
        onesided = "c" not in (x.dtype.kind, window.dtype.kind)
    hop_length = n_fft // 4 if hop_length is None else hop_length
    return ops.stft(x, window, n_fft, hop_length, normalized, onesided)


def istft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: int | None = None,
    return_complex: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """The signal whose `stft` is nearest to x."""
    window = _window("istft", x, n_fft, win_length, window)
    frequencies = n_fft // 2 + 1 if onesided else n_fft
    if x.ndim < 2 or x.shape[-2] != frequencies:
        raise ValueError(f"istft: x must be [..., {frequencies}, frames], not {list(x.shape)}")
    if onesided if return_complex else window.dtype.kind == "c":
        raise ValueError("istft: a complex signal needs onesided=False and return_complex=True")
    norm, kind = "ortho" if normalized else "backward", "c2c" if return_complex else "c2r"
    frames = ops.fourier(x, [n_fft], [-2], norm, False, kind) * ops.conj(window)[:, None]
    energy = ops.expand(ops.square(ops.abs(window))[:, None], frames.shape[-2:])
    hop_length = n_fft // 4 if hop_length is None else hop_length
    start = n_fft // 2 if center else 0
    kept = slice(start, (-start or None) if length is None else start + length)
    envelope = ops.overlap_add(energy, hop_length)[kept]
    if ops.any(envelope < 1e-11):
        raise ValueError(
            "istft: some samples lie under no window, so they are lost; "
            "use a shorter hop_length, or a window without zeros"
        )
    return ops.overlap_add(frames, hop_length)[..., kept] / envelope
