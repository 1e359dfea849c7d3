"""Write a checkpoint. New files get new names, and one rename of the index switches to them."""

from __future__ import annotations

import errno
import os
import re
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from math import prod
from pathlib import Path
from secrets import token_hex
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file

from gradsmith.runtime import Tensor
from gradsmith.runtime.base.meta import Array, Block
from gradsmith.runtime.comm.backend import communicator
from gradsmith.runtime.comm.seeds import get_rng_state
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.state import no_grad
from gradsmith.runtime.primitives.reshard import in_layout

from . import index
from .index import Entry, Index, Piece
from .state import check_group, flatten, rosters, together
from .values import tree_of

# The only names that a save ever deletes.
_OURS = re.compile(r"rank\d+-[0-9a-f]{12}\.safetensors|\.saving-[0-9a-f]{12}")
_REFUSALS = {
    *(errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS),
    *(errno.EACCES, errno.EPERM, errno.EBADF, errno.EISDIR, errno.EROFS),
}
_Files = dict[str, dict[str, Array]]


def save_state_dict(
    state_dict: Mapping[Any, Any],
    path: str | os.PathLike[str],
    process_group: None = None,
    coordinator_rank: int = 0,
    *,
    async_save: bool = False,
) -> None:
    """Save a nested dict of tensors and plain values, and the random state, in the folder `path`.

    Every rank must call it. Until it has succeeded, an earlier checkpoint there stays whole.
    It returns when all is on disk, also with Paddle's `async_save`.
    """
    check_group(process_group, coordinator_rank)
    folder, is_first = Path(path), communicator().rank == coordinator_rank
    flat = together(lambda: flatten(state_dict))
    values = {key: slot.owner[slot.name] for key, slot in flat.values.items()}
    token = _agreed_token(flat.tensors, values, folder)
    entries, files = _divided({key: _summed(t) for key, t in flat.tensors.items()}, token)
    _add_checksums(entries, files)
    contents = Index(entries, values, get_rng_state(), tree_of(state_dict), rosters(flat))
    text = together(lambda: index.to_json(contents))
    staging = folder / f".saving-{token}"
    with ExitStack() as stack:
        together(lambda: _prepare(staging, text, stack) if is_first else None)
        together(lambda: _write(files, staging))
        together(lambda: _commit(staging, stack) if is_first else None)


def _agreed_token(tensors: Mapping[str, Tensor], values: Mapping[str, Any], folder: Path) -> str:
    """A name for this save, once the ranks are known to save the same thing."""
    own = {key: f"{type_of(t)} on {t.process_mesh}" for key, t in tensors.items()}
    own |= {key: repr(value) for key, value in values.items()}
    told = communicator().gather_objects((token_hex(6), own, str(folder)))
    token, first, first_folder = told[0]
    for rank, (_, other, other_folder) in enumerate(told):
        if other_folder != first_folder:
            raise ValueError(
                f"rank 0 saves to {first_folder} and rank {rank} to {other_folder}; "
                "give every rank the same path"
            )
        for key in sorted({*first, *other}):
            if first.get(key) != other.get(key):
                raise ValueError(
                    f"{key!r} is {first.get(key, 'absent')} for rank 0 but "
                    f"{other.get(key, 'absent')} for rank {rank}; every rank must pass the same "
                    "values and all tensors, also those of meshes that it is not in"
                )
    if "__metadata__" in tensors:
        raise ValueError("safetensors reserves the key '__metadata__'; rename that tensor")
    return str(token)


def _summed(tensor: Tensor) -> Tensor:
    with no_grad():
        return in_layout(tensor, type_of(tensor).without_partial().layout, "save_state_dict")


def _holders(tensor: Tensor) -> dict[Block, list[int]]:
    """Each distinct block, with the ranks that hold it."""
    spec, layout = type_of(tensor), type_of(tensor).layout
    if layout is None:
        return {spec.whole: list(range(communicator().world_size))}
    holders = defaultdict(list)
    for rank, coordinate in layout.mesh._coordinates.items():
        holders[layout.block(spec.shape, coordinate)].append(rank)
    return holders


def _divided(tensors: Mapping[str, Tensor], token: str) -> tuple[dict[str, Entry], _Files]:
    """The index entries, and what this process writes. Of replicas, the least busy rank writes."""
    entries: dict[str, Entry] = {}
    files: _Files = defaultdict(dict)
    written: Counter[int] = Counter()
    for key, tensor in sorted(tensors.items()):
        entries[key] = Entry(type_of(tensor).shape, tensor.dtype, [])
        held = tensor.local_shards()
        for block, ranks in _holders(tensor).items():
            if 0 not in block.shape:
                writer = min(ranks, key=written.__getitem__)
                written[writer] += prod(block.shape) * tensor.dtype.itemsize
                name = f"rank{writer}-{token}.safetensors"
                entries[key].pieces.append(Piece(name, block.offset, block.shape))
                if writer in held:
                    files[name][key] = held[writer]
    return entries, files


def _add_checksums(entries: Mapping[str, Entry], files: _Files) -> None:
    own = {(n, key): index.checksums(a) for n, arrays in files.items() for key, a in arrays.items()}
    sums = {at: told[at] for told in communicator().gather_objects(own) for at in told}
    for key, entry in entries.items():
        entry.pieces[:] = [p._replace(checksums=sums[p.file, key]) for p in entry.pieces]


def _prepare(staging: Path, text: str, stack: ExitStack) -> None:
    folder = staging.parent
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, but a checkpoint is a folder; give another")
    folder.mkdir(parents=True, exist_ok=True)
    _lock(folder, stack)
    _sweep(folder)  # what a killed save left may be what fills the disk
    stack.callback(_sweep, folder)
    try:
        staging.mkdir()
        (staging / index.NAME).write_text(text, "utf-8")
        _sync(staging / index.NAME)
    except OSError as error:
        raise _unwritten(folder / index.NAME, error) from error


def _lock(folder: Path, stack: ExitStack) -> None:
    """Another job's sweep would delete this one's files, so saves to one folder take turns."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # not every network file system has locks
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)


def _write(files: _Files, staging: Path) -> None:
    if not staging.is_dir():
        raise FileNotFoundError(
            f"rank {communicator().rank} does not see what rank 0 wrote in {staging.parent}; "
            "save to a file system that all ranks share"
        )
    for name, arrays in files.items():
        try:
            save_file({key: _stored(array) for key, array in arrays.items()}, staging / name)
            with suppress(OSError):  # the library ignores the umask, but some mounts have no modes
                shutil.copymode(staging / index.NAME, staging / name)
            _sync(staging / name)
            os.replace(staging / name, staging.parent / name)
        except (OSError, SafetensorError) as error:
            raise _unwritten(staging.parent / name, error) from error


def _unwritten(path: Path, error: Exception) -> OSError:
    return OSError(f"cannot write {path}: {error}; an earlier checkpoint there is unchanged")


def _stored(array: Array) -> Array:
    shape, dtype = index.stored_form(array.shape, array.dtype)
    return np.ascontiguousarray(array).view(dtype).reshape(shape)


def _commit(staging: Path, stack: ExitStack) -> None:
    folder = staging.parent
    _sync(folder)
    os.replace(staging / index.NAME, folder / index.NAME)
    _sync(folder)
    stack.close()  # so that the folder is tidy before any rank returns


def _sync(path: Path) -> None:
    """Flush a file or a folder, where the file system can. A failure to write still raises."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _REFUSALS:
            raise


def _sweep(folder: Path) -> None:
    """Delete the files of saves that the index does not name."""
    used = set()
    if (current := folder / index.NAME).exists():
        try:
            entries = index.parse(current.read_bytes(), current).tensors.values()
        except ValueError as error:
            if index.is_ours(current):
                return  # damaged, so it is no loss, but its files stay until the save is done
            raise ValueError(f"{error}; to save here anyway, delete that file first") from None
        used = {piece.file for entry in entries for piece in entry.pieces}
    for path in list(folder.iterdir()):
        if _OURS.fullmatch(path.name) and path.name not in used:
            with suppress(OSError):
                (shutil.rmtree if path.is_dir() else os.unlink)(path)
