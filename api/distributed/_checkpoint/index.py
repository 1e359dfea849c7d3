"""The index of a checkpoint, and its JSON form. docs/checkpoints.md gives the format."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradsmith.runtime.base.dtypes import as_dtype
from gradsmith.runtime.base.meta import Array, Dims, DType

from . import values

NAME = "index.json"
FORMAT = "gradsmith-checkpoint"
VERSION = 2
_BAND_BYTES = 1 << 20


class Piece(NamedTuple):
    """A box of a tensor, stored in `file` under the tensor's key."""

    file: str
    offset: Dims
    shape: Dims
    checksums: Dims | None = None  # of its bands; version 1 and plain files have none


class Entry(NamedTuple):
    shape: Dims
    dtype: DType
    pieces: list[Piece]


class Index(NamedTuple):
    tensors: dict[str, Entry]
    values: dict[str, Any]
    random: tuple[int, int] | None
    tree: Any = None
    optimizers: Mapping[str, Sequence[Mapping[str, Any]]] = {}


def band_rows(shape: Dims, dtype: DType) -> int:
    """A piece is checked in *bands* of this many rows, so that a part of it can be read alone."""
    return max(1, _BAND_BYTES // max(1, prod(shape[1:]) * dtype.itemsize))


def checksums(array: Array) -> Dims:
    """For a piece, or for some of its bands."""
    rows, step = np.atleast_1d(array), band_rows(array.shape, array.dtype)
    bands = (np.ascontiguousarray(rows[at : at + step]) for at in range(0, len(rows), step))
    return tuple(zlib.crc32(band.view(np.uint8).data) for band in bands)


def stored_form(shape: Dims, dtype: DType) -> tuple[Dims, DType]:
    """safetensors has no complex128, so complex numbers lie as pairs along an added last dim."""
    return (
        ((*shape, 2), np.dtype(f"f{dtype.itemsize // 2}")) if dtype.kind == "c" else (shape, dtype)
    )


def to_json(index: Index) -> str:
    tensors = {
        key: {"shape": shape, "dtype": dtype.name, "pieces": [p._asdict() for p in pieces]}
        for key, (shape, dtype, pieces) in index.tensors.items()
    }
    plain = {key: values.encoded(value) for key, value in index.values.items()}
    fields = {"format": FORMAT, "version": VERSION, **index._asdict()}
    fields |= {"tensors": tensors, "values": plain}
    return json.dumps(fields | {"checksum": _checksum(fields)}) + "\n"


def _checksum(fields: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps({k: v for k, v in fields.items() if k != "checksum"}).encode())


def is_ours(path: Path) -> bool:
    """Whether the file starts as an index of a known version does, however short it is."""
    starts = [json.dumps({"format": FORMAT, "version": n + 1})[:-1] + "," for n in range(VERSION)]
    with path.open("rb") as file:
        found = file.read(len(starts[0]))
    return any(start.encode().startswith(found) for start in starts)


def parse(text: bytes, path: Path) -> Index:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f"{path} is not the index of a gradsmith checkpoint; use another folder")
    if fields.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"{path} has format version {fields.get('version')!r}, and this gradsmith reads "
            f"versions up to {VERSION}; upgrade gradsmith"
        )
    try:
        return _index(fields)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks the field {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _index(fields: dict[str, Any]) -> Index:
    tensors = {key: _entry(key, value) for key, value in fields["tensors"].items()}
    plain = {key: values.decoded(value) for key, value in fields["values"].items()}
    seed, draws = _naturals(fields["random"], 2)
    if fields["version"] == 1 and "checksum" not in fields:
        return Index(tensors, plain, (seed, draws))
    if fields["checksum"] != _checksum(fields):
        raise ValueError("it does not match its checksum")
    return Index(tensors, plain, (seed, draws), fields["tree"], fields["optimizers"])


def _naturals(given: Any, count: int) -> Dims:
    if len(given) != count or not all(type(n) is int and 0 <= n < 1 << 64 for n in given):
        raise ValueError(f"{given} is not a list of {count} natural numbers")
    return tuple(given)


def _entry(key: str, fields: Any) -> Entry:
    ndim = len(fields["shape"])
    pieces = [
        Piece(
            piece["file"],
            _naturals(piece["offset"], ndim),
            _naturals(piece["shape"], ndim),
            tuple(piece["checksums"]) if "checksums" in piece else None,
        )
        for piece in fields["pieces"]
    ]
    entry = Entry(_naturals(fields["shape"], ndim), as_dtype(fields["dtype"]), pieces)
    for piece in pieces:
        if Path(piece.file).name != piece.file:
            raise ValueError(f"{key!r} names the file {piece.file!r}, outside the folder")
    if not _is_tiled(entry):
        raise ValueError(f"the pieces of {key!r} do not cover its shape {list(entry.shape)} once")
    return entry


def _is_tiled(entry: Entry) -> bool:
    """Whether the pieces form a grid without gaps or overlaps, as the shards of any layout do."""
    boxes = [tuple(zip(piece.offset, piece.shape, strict=True)) for piece in entry.pieces]
    if 0 in entry.shape:
        return not boxes
    cuts = [sorted({box[dim] for box in boxes}) for dim in range(len(entry.shape))]
    for spans, extent in zip(cuts, entry.shape, strict=True):
        if [*(start for start, _ in spans), extent] != [0, *map(sum, spans)]:
            return False
    return len(boxes) == len(set(boxes)) == prod(map(len, cuts))
