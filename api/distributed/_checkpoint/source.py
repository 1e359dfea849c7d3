"""Read boxes of tensors from a checkpoint's folder, or from one plain safetensors file."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (teaches NumPy the name bfloat16, which safetensors looks up)
import numpy as np
from safetensors import SafetensorError, safe_open

from gradsmith.runtime.base.dtypes import as_dtype
from gradsmith.runtime.base.meta import Array, Block, Dims

from . import index
from .index import Entry, Index, Piece

_Spans = list[tuple[int, int]]
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def _opened(path: Path) -> Any:
    """A file stays open only for its turn: pages that were read count as memory until it closes."""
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
        self._header: dict[str, tuple[Dims, str]] = {}  # of a plain file
        self.identity = 0  # tells one save to a folder from the next
        self._folder = path.parent if self._is_plain else path
        if self._is_plain:
            header = self._header = _header(path)
            entries = {
                key: Entry(shape, as_dtype(dtype), [Piece(path.name, (0,) * len(shape), shape)])
                for key, (shape, dtype) in header.items()
                if dtype in _DTYPES.values()
            }
            self.index = Index(entries, {}, None)
        elif (path / index.NAME).is_file():
            text = (path / index.NAME).read_bytes()
            self.index, self.identity = index.parse(text, path / index.NAME), zlib.crc32(text)
        elif path.is_dir():
            raise FileNotFoundError(
                f"{path / index.NAME} is missing, so no save to that folder has finished; "
                "for a plain .safetensors file, give the path of the file"
            )
        else:
            raise FileNotFoundError(f"there is no checkpoint at {path}")

    def unsupported_dtype(self, key: str) -> str | None:
        """The dtype of a tensor that a plain file has, if the index had to leave it out."""
        header = self._header
        return header[key][1] if key in header and key not in self.index.tensors else None

    def is_replaced(self) -> bool:
        """Whether another save has finished since the index was read."""
        path = self.path / index.NAME
        return path.is_file() and zlib.crc32(path.read_bytes()) != self.identity

    def read(self, blocks: Mapping[str, Block]) -> dict[str, Array]:
        """A block of each of these tensors. Each file that has a part of one is opened once."""
        arrays: dict[str, Array] = {}
        parts: dict[str, list[tuple[str, Piece, _Spans]]] = defaultdict(list)
        for key, block in blocks.items():
            entry = self.index.tensors[key]
            arrays[key] = np.empty(block.shape, entry.dtype)
            for piece in entry.pieces:
                spans = [
                    (max(at, want.start), min(at + size, want.stop))
                    for at, size, want in zip(piece.offset, piece.shape, block.slices, strict=True)
                ]
                if all(start < stop for start, stop in spans):
                    parts[piece.file].append((key, piece, spans))
        for name, wanted in parts.items():
            with _opened(self._folder / name) as file:
                for key, piece, spans in wanted:
                    part = self._part(self._stored(file, key, piece), key, piece, spans)
                    arrays[key][_within(spans, blocks[key].offset)] = part
        return arrays

    def _stored(self, file: Any, key: str, piece: Piece) -> Any:
        """The piece in its file, if it is there as the index describes it."""
        shape, dtype = piece.shape, self.index.tensors[key].dtype
        if not self._is_plain:
            shape, dtype = index.stored_form(shape, dtype)
        with suppress(SafetensorError):
            stored = file.get_slice(key)
            if (tuple(stored.get_shape()), _DTYPES.get(stored.get_dtype())) == (shape, dtype.name):
                return stored
        raise ValueError(
            f"{self._folder / piece.file} does not hold {key!r} as {dtype}{list(shape)}, as the "
            "index says; the folder mixes files of different saves, or one was edited"
        )

    def _part(self, stored: Any, key: str, piece: Piece, spans: _Spans) -> Array:
        dtype, box = self.index.tensors[key].dtype, _within(spans, piece.offset)
        if piece.checksums is None or not box:
            part: Array = stored[box].view(dtype).reshape([stop - start for start, stop in spans])
            self._verify(part, piece.checksums, key, piece)
            return part
        step = index.band_rows(piece.shape, dtype)
        first, last = box[0].start // step, -(-box[0].stop // step)
        start, stop = first * step, min(last * step, piece.shape[0])
        part = stored[start:stop].view(dtype).reshape(stop - start, *piece.shape[1:])
        self._verify(part, piece.checksums[first:last], key, piece)
        return part[(slice(box[0].start - start, box[0].stop - start), *box[1:])]

    def _verify(self, bands: Array, expected: Dims | None, key: str, piece: Piece) -> None:
        if expected is not None and index.checksums(bands) != expected:
            raise ValueError(
                f"{key!r} is damaged in {self._folder / piece.file}: its bytes do not match the "
                "checksum of the save; load another copy of the checkpoint"
            )


def _within(spans: _Spans, origin: Dims) -> tuple[slice, ...]:
    pairs = zip(spans, origin, strict=True)
    return tuple(slice(start - at, stop - at) for (start, stop), at in pairs)
