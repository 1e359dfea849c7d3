"""Whole objects in one file, as pickles."""

from __future__ import annotations

import os
import pickle
from pathlib import Path
from typing import Any
from uuid import uuid4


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


def load(path: str | os.PathLike[str]) -> Any:
    """What `save` wrote. A pickle can run code, so load only files that you trust."""
    with open(path, "rb") as file:
        try:
            return pickle.load(file)
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(f"{path} is cut short, or was not written by save: {error}") from None
