"""Ring attention: queries stay where they are, and keys and values pass from rank to rank.

Make the op with `gradsmith generate ops.yaml --bind ring --out ring_ops`.
"""

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import Tensor


class _Ring:
    """The ranks among which the queries' time is cut. Other axes may cut the batch dims."""

    def __init__(self, q: Tensor, k: Tensor, v: Tensor, causal: bool) -> None:
        if q.ndim < 2 or q.shape != k.shape or q.shape[:-1] != v.shape[:-1]:
            raise ValueError("q, k and v must be [..., t, d], [..., t, d] and [..., t, e]")
        self.mesh, time = q.process_mesh, dist.Shard(q.ndim - 2)
        given = q.placements or []
        self.axis = given.index(time) if time in given else None
        self.size = 1 if self.axis is None else self.mesh.shape[self.axis]
        batches = [dist.Shard(dim) for dim in range(q.ndim - 2)]
        self.placements = [
            placement if axis == self.axis or placement in batches else dist.Replicate()
            for axis, placement in enumerate(given)
        ]
        self.scale = q.shape[-1] ** -0.5
        self.times = gs.ops.positions(q, [-2]) if causal else None
        if causal and self.mesh is not None:
            cut = [p if p == time else dist.Replicate() for p in self.placements]
            self.times = dist.dtensor_to_local(dist.reshard(self.times, self.mesh, cut))

    def local(self, x: Tensor) -> Tensor:
        if self.mesh is None:
            return dist.unshard_dtensor(x)
        return dist.dtensor_to_local(dist.reshard(x, self.mesh, self.placements))

    def whole(self, local: Tensor, shape: list[int]) -> Tensor:
        if self.mesh is None:
            return local
        return dist.dtensor_from_local(local, self.mesh, self.placements, shape)

    def passed(self, *blocks: Tensor | None) -> list[Tensor | None]:
        return [x if x is None or self.size == 1 else dist.shift(x, self.axis) for x in blocks]

    def scores(self, q: Tensor, k: Tensor, key_times: Tensor | None) -> Tensor:
        scores = gs.matmul(q, k, transpose_y=True) * self.scale
        if key_times is None:
            return scores
        return gs.where(self.times >= key_times.swapaxes(-1, -2), scores, float("-inf"))


def ring_attention_impl(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> tuple[Tensor, Tensor]:
    ring, shape = _Ring(q, k, v, causal), v.shape
    (q, k, v), times = map(ring.local, (q, k, v)), ring.times
    # A rank starts with its own block, in which every query may see a key, so `lse` is finite.
    scores = ring.scores(q, k, times)
    lse = gs.logsumexp(scores, -1, True)
    out = (scores - lse).exp() @ v
    for _ in range(1, ring.size):
        k, v, times = ring.passed(k, v, times)
        scores, earlier = ring.scores(q, k, times), lse
        lse = gs.logsumexp(gs.concat([earlier, scores], -1), -1, True)
        out = out * (earlier - lse).exp() + (scores - lse).exp() @ v
    return ring.whole(out, shape), ring.whole(lse, [*shape[:-1], 1])


def ring_attention_grad_impl(
    q: Tensor, k: Tensor, v: Tensor, lse: Tensor, level: Tensor, out_grad: Tensor, causal: bool
) -> list[Tensor]:
    """A block's gradients travel with it, and one more step brings them home."""
    ring, shapes = _Ring(q, k, v, causal), (q.shape, k.shape, v.shape)
    q, k, v, lse, level, out_grad = map(ring.local, (q, k, v, lse, level, out_grad))
    times, q_grad, k_grad, v_grad = ring.times, 0, 0, 0
    for turn in range(ring.size):
        if turn:
            k, v, times = ring.passed(k, v, times)
        weights = (ring.scores(q, k, times) - lse).exp()
        scores_grad = weights * (gs.matmul(out_grad, v, transpose_y=True) - level) * ring.scale
        q_grad = q_grad + scores_grad @ k
        k_grad = k_grad + gs.matmul(scores_grad, q, transpose_x=True)
        v_grad = v_grad + gs.matmul(weights, out_grad, transpose_x=True)
        k_grad, v_grad = ring.passed(k_grad, v_grad)
    return list(map(ring.whole, (q_grad, k_grad, v_grad), shapes))
