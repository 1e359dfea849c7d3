"""Whole objects in one file, as pickles."""

from __future__ import annotations

import os
import pickle
from pathlib import Path
from typing import Any
from uuid import uuid4

from . import paddle, weights


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Pickle an object, such as a state dict. With DistTensors in it, every rank must call this."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.name}.{uuid4().hex}")
    try:
        with temporary.open("wb") as file:
            pickle.dump(obj, file)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], *, weights_only: bool = False) -> Any:
    """What `save` or Paddle's `save` wrote. Paddle's tensors come as arrays.

    A pickle can run code. With `weights_only` none runs, and the file may hold only tensors,
    arrays, numbers, strings and Python's containers.
    """
    with open(path, "rb") as file:
        reader = weights.Reader(file) if weights_only else paddle.Reader(file)
        try:
            loaded = reader.load()
        except weights.Refused as error:
            raise ValueError(
                f"{path} holds {error}, which weights_only=True does not load; save a "
                "state_dict() instead, or pass weights_only=False if you trust the file"
            ) from None
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(f"{path} is cut short, or was not written by save: {error}") from None
    return paddle.unpacked(loaded, reader.calls_tuple)
