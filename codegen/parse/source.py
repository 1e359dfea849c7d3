"""Reads a file as text, however it was saved, and names characters that only look right."""

from __future__ import annotations

import json
import re
import unicodedata

from ..diagnostics import Fault
from ..model import Position
from . import limits

# Editors show these inside a line, where YAML 1.1 would start a new one.
_FALSE_BREAKS = "\x0c\x85\u2028\u2029"
_CONTROL = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_LOOKALIKES = {
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d\u201e", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    "\u00d7": "*",
    "\u2192": "->",
    "\u3001": ",",
    "\u3002": ".",
    "\u3010": "[",
    "\u3011": "]",
}


def read_text(path: str) -> str:
    """The file's text with `\\n` for line ends. Raises OSError or Fault."""
    with open(path, "rb") as file:
        data = file.read(limits.FILE_BYTES + 1)
    if len(data) > limits.FILE_BYTES:
        size = limits.FILE_BYTES // 2**20
        raise Fault(Position(path, 1, 1), f"the file is over the limit of {size} MiB; split it")
    encoding = json.detect_encoding(data)  # YAML tells its encodings apart as JSON does
    try:
        text = _plain_lines(data.decode(encoding))
    except UnicodeDecodeError as error:
        before = _plain_lines(error.object[: error.start].decode(error.encoding, "replace"))
        byte = f"byte 0x{error.object[error.start]:02x}"
        message = f"{byte} is not {error.encoding.upper()}; save the file as UTF-8"
        raise Fault(_end_of(path, before), message) from None
    if control := _CONTROL.search(text):
        message = f"control character U+{ord(control[0]):04X} in the file; remove it"
        raise Fault(_end_of(path, text[: control.start()]), message)
    return text


def _plain_lines(text: str) -> str:
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined keep a byte order mark at the start of each part.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    for character in _FALSE_BREAKS:
        text = text.replace(character, " ")
    return text.removesuffix("\x1a")  # the end-of-file mark of old Windows tools


def _end_of(path: str, text: str) -> Position:
    return Position(path, text.count("\n") + 1, len(text) - text.rfind("\n"))


def stray_character(text: str) -> tuple[int, str] | None:
    """The offset of the first character that stands in for an ASCII one, and what to do."""
    if text.isascii():
        return None
    for offset, character in enumerate(text):
        if character.isascii():
            continue
        meant = _LOOKALIKES.get(character) or unicodedata.normalize("NFKC", character)
        name = f"{unicodedata.name(character, 'character').lower()} (U+{ord(character):04X})"
        name = name.replace("fullwidth", "full-width")
        if unicodedata.category(character) == "Cf":
            return offset, f"invisible {name}; remove it"
        if meant.isascii():
            return (
                offset,
                f"{name}; type {'a plain space' if meant == ' ' else repr(meant)} instead",
            )
    return None
