"""Read boxes of tensors from a checkpoint's folder, or from one plain safetensors file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (teaches NumPy the name bfloat16, which safetensors looks up)
import numpy as np
from safetensors import SafetensorError, safe_open

from gradsmith.runtime.base.dtypes import as_dtype
from gradsmith.runtime.base.meta import Array, Block, Dims, DType

from . import index
from .index import Entry, Index, Piece

_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def _opened(path: Path) -> Any:
    """A file stays open only briefly: the pages that were read count as memory until it closes."""
    if not path.is_file():
        raise FileNotFoundError(f"the checkpoint's file {path} is missing")
    try:
        return safe_open(path, framework="numpy")
    except SafetensorError as error:
        raise ValueError(
            f"{path} is truncated, damaged or not a safetensors file: {error}"
        ) from None


def _header(path: Path) -> dict[str, tuple[Dims, str]]:
    with _opened(path) as file:
        slices = {key: file.get_slice(key) for key in file.keys()}  # noqa: SIM118 (not a dict)
        return {
            key: (tuple(part.get_shape()), _DTYPES.get(part.get_dtype(), part.get_dtype()))
            for key, part in slices.items()
        }


class Source:
    def __init__(self, path: Path) -> None:
        self.path, self._is_plain = path, path.is_file()
        self._headers: dict[str, dict[str, tuple[Dims, str]]] = {}
        self._folder = path.parent if self._is_plain else path
        if self._is_plain:
            header = self._headers[path.name] = _header(path)
            entries = {
                key: Entry(shape, as_dtype(dtype), [Piece(path.name, (0,) * len(shape), shape)])
                for key, (shape, dtype) in header.items()
                if dtype in _DTYPES.values()
            }
            self.index = Index(entries, {}, None)
        elif (path / index.NAME).is_file():
            self.index = index.read(path / index.NAME)
        elif path.is_dir():
            raise FileNotFoundError(
                f"{path / index.NAME} is missing, so no save to that folder has finished; "
                "for a plain .safetensors file, give the path of the file"
            )
        else:
            raise FileNotFoundError(f"there is no checkpoint at {path}")

    def unsupported_dtype(self, key: str) -> str | None:
        """The dtype of a tensor that a plain file has, if the index had to leave it out."""
        header = self._headers[self.path.name] if self._is_plain else {}
        return header[key][1] if key in header and key not in self.index.tensors else None

    def check(self, key: str) -> None:
        """Raise unless all pieces of the tensor are there, as the index describes them."""
        entry = self.index.tensors[key]
        for piece in [] if self._is_plain else entry.pieces:
            path = self._folder / piece.file
            if piece.file not in self._headers:
                self._headers[piece.file] = _header(path)
            shape, dtype = index.stored_form(piece.shape, entry.dtype)
            if self._headers[piece.file].get(key) != (shape, dtype.name):
                raise ValueError(
                    f"{path} does not hold {key!r} as {dtype}{list(shape)}, as the index says; "
                    "the folder mixes files of different saves, or one was edited"
                )

    def read(self, key: str, block: Block, dtype: DType) -> Array:
        entry, result = self.index.tensors[key], np.empty(block.shape, dtype)
        for piece in entry.pieces:
            spans = [
                (max(at, want.start), min(at + size, want.stop))
                for at, size, want in zip(piece.offset, piece.shape, block.slices, strict=True)
            ]
            if all(start < stop for start, stop in spans):
                with _opened(self._folder / piece.file) as file:
                    part = file.get_slice(key)[_within(spans, piece.offset)]
                shape = [stop - start for start, stop in spans]
                result[_within(spans, block.offset)] = part.view(entry.dtype).reshape(shape)
        return result


def _within(spans: list[tuple[int, int]], origin: Dims) -> tuple[slice, ...]:
    pairs = zip(spans, origin, strict=True)
    return tuple(slice(start - at, stop - at) for (start, stop), at in pairs)
