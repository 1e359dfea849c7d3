"""The index of a checkpoint, and its JSON form. docs/checkpoints.md gives the format."""

from __future__ import annotations

import json
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradsmith.runtime.base.dtypes import as_dtype
from gradsmith.runtime.base.meta import Dims, DType

NAME = "index.json"
FORMAT = "gradsmith-checkpoint"
VERSION = 1


class Piece(NamedTuple):
    """A box of a tensor, stored in `file` under the tensor's key."""

    file: str
    offset: Dims
    shape: Dims


class Entry(NamedTuple):
    shape: Dims
    dtype: DType
    pieces: list[Piece]


class Index(NamedTuple):
    tensors: dict[str, Entry]
    values: dict[str, Any]
    random: tuple[int, int] | None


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
    fields = {"format": FORMAT, "version": VERSION, **index._asdict(), "tensors": tensors}
    return json.dumps(fields, default=lambda number: number.item()) + "\n"


def is_ours(path: Path) -> bool:
    """Whether the file starts as an index of this version does, however short it is."""
    start = json.dumps({"format": FORMAT, "version": VERSION})[:-1].encode() + b","
    with path.open("rb") as file:
        return start.startswith(file.read(len(start)))


def read(path: Path) -> Index:
    try:
        fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f"{path} is not the index of a gradsmith checkpoint; use another folder")
    if fields.get("version") != VERSION:
        raise ValueError(
            f"{path} has format version {fields.get('version')!r}, and this gradsmith reads "
            f"version {VERSION}; upgrade gradsmith"
        )
    try:
        tensors = {key: _entry(key, value) for key, value in fields["tensors"].items()}
        seed, draws = _naturals(fields["random"], 2)
        return Index(tensors, dict(fields["values"]), (seed, draws))
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks the field {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _naturals(values: Any, count: int) -> Dims:
    if len(values) != count or not all(type(n) is int and 0 <= n < 1 << 64 for n in values):
        raise ValueError(f"{values} is not a list of {count} natural numbers")
    return tuple(values)


def _entry(key: str, fields: Any) -> Entry:
    ndim = len(fields["shape"])
    pieces = [
        Piece(piece["file"], _naturals(piece["offset"], ndim), _naturals(piece["shape"], ndim))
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
