"""Assign chunk ids from struct names."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from numbers import Integral

from ._dist_attr import ranks_of
from ._graph import checked_program
from ._program import Program


def assign_chunks(program: Program, pattern: str, chunks: int) -> Program:
    """A copy in which each stage's structs that match `pattern` form `chunks` equal chunks.

    `pattern` is a glob for the last names of a path, such as `block*` or `blocks.*`. An op outside
    those structs joins the chunk before it, and gradient ops follow their forward ops.
    """
    checked_program("assign_chunks", program)
    if not isinstance(pattern, str):
        raise TypeError(f"assign_chunks takes a pattern such as 'block*', not {pattern!r}")
    if isinstance(chunks, bool) or not isinstance(chunks, Integral):
        raise TypeError(f"the number of chunks must be an integer, not {chunks!r}")
    if chunks < 1:
        raise ValueError(f"the number of chunks must be at least 1, not {chunks}")
    chunk_of = _chunks_of_structs(program, pattern, chunks)
    ops, current = [], 0
    made: dict[int | None, int] = {}  # the chunk of each value
    for op in program._ops:
        if not op.is_backward:
            current = chunk_of.get(_struct(op.struct_name, pattern), current)
        else:
            current = made.get(op._serves, made.get(max(op._reads, default=None), current))
        made.update(dict.fromkeys(op._defines, current))
        ops.append(replace(op, chunk_id=current))
    return replace(program, _ops=tuple(ops))


@lru_cache(maxsize=4096)
def _struct(path: str, pattern: str) -> str | None:
    """The outermost struct on `path` that matches."""
    names, globs = path.split("/")[1:-1], pattern.strip("/").split("/")
    for end in range(len(globs), len(names) + 1):
        if all(map(fnmatchcase, names[end - len(globs) : end], globs)):
            return f"/{'/'.join(names[:end])}/"
    return None


def _chunks_of_structs(program: Program, pattern: str, chunks: int) -> dict[str | None, int]:
    stage_of: dict[str, frozenset[int]] = {}
    for op in program._ops:
        if not op.is_backward and (struct := _struct(op.struct_name, pattern)):
            stage_of.setdefault(struct, frozenset())
            if op._meshes and op.name != "reshard":
                stage_of[struct] = ranks_of(op._meshes[0])
    if not stage_of:
        names = list(dict.fromkeys(op.struct_name for op in program._ops))
        raise ValueError(
            f"no struct name matches {pattern!r}; the program has {', '.join(names[:8])}"
            + ", ..." * (len(names) > 8)
        )
    stages = defaultdict(list)
    for struct, ranks in stage_of.items():
        stages[ranks].append(struct)
    found: dict[str | None, int] = {}
    for structs in stages.values():
        if len(structs) % chunks:
            raise ValueError(
                f"cannot make {chunks} equal chunks of the {len(structs)} structs on one stage, "
                f"{', '.join(structs)}; choose a number that divides {len(structs)}"
            )
        found.update({name: index * chunks // len(structs) for index, name in enumerate(structs)})
    return found
