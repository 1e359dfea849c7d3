"""Cut a program into what each task runs for a microbatch, and what a step runs once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence, Set

from gradsmith._scopes import NO_CHUNK
from gradsmith.runtime.layout.mesh import ProcessMesh

from ._dist_attr import ranks_of
from ._graph import Graph
from ._ir import Operation, Value
from ._last import once_a_step

_Ranks = frozenset[int]


class Cut:
    """`work` and `sends` have the ops of each position that a microbatch passes.

    An op goes to the earliest position on its stage that its chunk id and its operands allow.
    """

    def __init__(self, program: Graph, hooked: Set[Value]) -> None:
        self.meshes = _stage_meshes(program._ops)
        self.stages = max(len(self.meshes), 1)
        self._stage = {ranks_of(mesh): stage for stage, mesh in enumerate(self.meshes)}
        self.work: dict[int, list[Operation]] = defaultdict(list)
        self.sends: dict[int, list[Operation]] = defaultdict(list)
        self._made: dict[int, int] = {}  # by value: the position that makes it
        self._ready: dict[int, int] = {}  # and the first that may read it
        self.last = once_a_step(program, hooked)
        self._place_forward([op for op in program._ops if not op.is_backward])
        self.chunks = 1 + max([0, *self.work]) // self.stages
        deferred = set(map(id, self.last))
        self._place_backward([o for o in program._ops if o.is_backward and id(o) not in deferred])
        self.writes = self._check_writes(program)

    def _stage_of(self, op: Operation) -> int | None:
        return self._stage.get(ranks_of(op._meshes[-1])) if op._meshes else None

    def _place_forward(self, ops: Sequence[Operation]) -> None:
        ids: dict[int | None, set[int]] = defaultdict(set)
        for op in ops:
            if op.chunk_id != NO_CHUNK and op.name != "reshard":
                ids[self._stage_of(op)].add(op.chunk_id)
        for op in ops:
            if not self._sent(op):
                stage, at = self._stage_of(op), self._earliest(op)
                if stage is not None:
                    chunk = sum(id < op.chunk_id for id in ids[stage])
                    at = max(at, chunk * self.stages if op.chunk_id in ids[stage] else 0)
                    at += (stage - at) % self.stages
                self._put(op, at)

    def _place_backward(self, ops: Sequence[Operation]) -> None:
        end = 2 * self.stages * self.chunks - 1
        turn = end // 2 + 1
        for op in ops:
            if self._sent(op):
                continue
            stage, at = self._stage_of(op), max(self._earliest(op), turn)
            if stage is not None:
                forward = None if op._serves is None else self._made.get(op._serves)
                if forward is not None and forward % self.stages == stage:
                    at = max(at, end - forward)
                at += (end - stage - at) % self.stages
            if at > end:
                raise ValueError(
                    f"cannot pipeline `{op}`: it needs a gradient from an earlier stage, which "
                    "runs its backward later; move the forward op to that stage"
                )
            self._put(op, at)

    def _earliest(self, op: Operation) -> int:
        return max([self._ready.get(id, 0) for id in op._reads], default=0)

    def _put(self, op: Operation, at: int) -> None:
        self.work[at].append(op)
        for id in op._defines:
            self._made[id] = self._ready[id] = at

    def _sent(self, op: Operation) -> bool:
        """A move between stages follows the task that made its operand, so no sender idles."""
        stages = {self._stage.get(ranks_of(mesh)) for mesh in op._meshes}
        if len(stages) < 2 or None in stages or op._reads[0] not in self._made:
            return False
        at = self._made[op._reads[0]]
        self.sends[at].append(op)
        self._made[op._defines[0]], self._ready[op._defines[0]] = at, at + 1
        return True

    def _check_writes(self, program: Graph) -> bool:
        """Whether the program writes the caller's tensors. One task must own each of them."""
        written = {value.id: value for value in program._written}
        if not written:
            return False
        roots, users = {id: id for id in written}, defaultdict(set)
        places = {id(op): at for at, ops in (*self.work.items(), *self.sends.items()) for op in ops}
        for op in program._ops:
            for root in {roots[id] for id in op._reads if id in roots}:
                users[root].add(places.get(id(op)))
                if (
                    op._op is not None
                    and op.name != "reshard"
                    and (op._op.view or not op._op.kernel)
                ):
                    roots.update(dict.fromkeys(op._defines, root))
        for root, places_used in users.items():
            if len(places_used) > 1:
                raise ValueError(
                    f"cannot pipeline this program: it writes {written[root]} in place and uses it "
                    "in another task too, so the result would depend on the schedule; keep its "
                    "uses in one chunk's forward, or update it after the step"
                )
        return True


def _stage_meshes(ops: Sequence[Operation]) -> list[ProcessMesh]:
    """The meshes that compute, in the order of the longest path that data takes through them."""
    meshes: dict[_Ranks, ProcessMesh] = {}
    paths: dict[int, tuple[_Ranks, ...]] = {}
    for op in ops:
        if op.is_backward:
            break
        path = max((paths.get(id, ()) for id in op._reads), key=len, default=())
        if op._meshes and op.name != "reshard":
            ranks = ranks_of(op._meshes[0])
            meshes.setdefault(ranks, op._meshes[0])
            path = path if path[-1:] == (ranks,) else (*path, ranks)
        paths.update(dict.fromkeys(op._defines, path))
    longest = max(reversed(paths.values()), key=len, default=())
    return [meshes[ranks] for ranks in dict.fromkeys([*longest, *meshes])]
