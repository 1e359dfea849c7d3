"""Write an export whole or not at all."""

from __future__ import annotations

import os
from pathlib import Path
from uuid import uuid4


def write_text(path: str | os.PathLike[str], text: str) -> None:
    target = Path(path)
    draft = target.parent / f".{uuid4().hex}.tmp"
    try:
        draft.write_text(text, "utf-8", "backslashreplace")
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(target)) from None
    finally:
        if draft.exists():
            draft.unlink()
