"""A small training run. As a script on 4 processes, it saves midway and checks failures."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from meshes import S0, S1, R
from property.test_training_runs import check_run

import gradsmith as gs
import gradsmith.distributed as dist

FUSED = np.arange(16.0).reshape(8, 2)


class Training:
    def __init__(self, mesh, seed):
        gs.seed(seed)
        nn, outer = gs.nn, [R] * (mesh.ndim - 1)
        self.model = nn.Sequential(nn.Linear(5, 7), nn.ReLU(), nn.Dropout(0.3), nn.Linear(7, 2))
        for layer, cut in (self.model[0], S1), (self.model[3], S0):
            layer.weight = dist.shard_tensor(layer.weight, mesh, [*outer, cut])
        self.schedule = gs.optimizer.lr.StepDecay(0.05, step_size=2, gamma=0.5)
        self.optimizer = gs.optimizer.AdamW(self.schedule, parameters=self.model.parameters())
        self.batch = mesh, [S0] * len(outer) + [R]

    def state(self):
        return {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}

    def resume(self, folder):
        dist.load_state_dict(state := self.state(), folder)
        self.optimizer.set_state_dict(state["optimizer"])
        return self

    def step(self):
        error = self.model(dist.shard_tensor(gs.randn([9, 5]), *self.batch)) - 1
        loss = (error * error).mean()
        loss.backward()
        self.optimizer.step()
        self.optimizer.clear_grad()
        self.schedule.step()
        return loss.item()

    def losses(self, steps):
        return [self.step() for _ in range(steps)]


def check_layouts(folder):
    """The folder holds FUSED, saved in simulation."""
    grid, pair = dist.ProcessMesh([[0, 1], [2, 3]]), dist.ProcessMesh([2, 3])
    for layout in (dist.ProcessMesh([0, 1, 2, 3]), [S0]), (pair, [S0]), (grid, [S0, S1]), None:
        w = dist.shard_tensor(-FUSED, *layout) if layout else gs.to_tensor(-FUSED)
        dist.load_state_dict({"w": w}, folder)
        assert [half.tolist() for half in gs.split(w, [4, 4], 0)] == FUSED.reshape(2, 4, 2).tolist()
        dist.save_state_dict({"w": w}, folder)


def check_a_fault_on_one_rank_raises_on_all(folder):
    from gradsmith.distributed._checkpoint import save

    def full_disk(*_):
        raise OSError("No space left on device")

    rank, mesh = dist.get_rank(), dist.ProcessMesh([0, 1, 2, 3])
    w = dist.shard_tensor(-FUSED, mesh, [S0])
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match=r"rank2.*No space"):
        if rank == 2:
            patch.setattr(save, "save_file", full_disk)
        dist.save_state_dict({"w": w}, folder)
    with pytest.raises(ValueError, match="absent for rank 0"):
        dist.save_state_dict({"w": w} if rank else {}, folder)
    with pytest.raises(ValueError, match="'extra'"):
        dist.load_state_dict({"w": w, "extra": 0} if rank == 3 else {"w": w}, folder)
    assert w.tolist() == (-FUSED).tolist()
    dist.load_state_dict({"w": w}, folder)
    assert w.tolist() == FUSED.tolist()


def check_that_ranks_load_one_whole_save(folder):
    """Rank 3 first sees an older save, and then a bit flips in the file that only it reads."""
    from gradsmith.distributed._checkpoint import load

    mesh = dist.ProcessMesh([0, 1, 2, 3])
    for name, scale in ("old", 2), ("new", 3):
        dist.save_state_dict({"w": dist.shard_tensor(FUSED * scale, mesh, [S0])}, folder / name)
    w = dist.shard_tensor(-FUSED, mesh, [S0])
    stale = [folder / "old"] * (dist.get_rank() == 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            load, "Source", lambda at, real=load.Source: real(stale.pop() if stale else at)
        )
        dist.load_state_dict({"w": w}, folder / "new")
    if dist.get_rank() == 3:
        file = next((folder / "old").glob("rank3*"))
        file.write_bytes(file.read_bytes()[:-1] + b"\x41")
    with pytest.raises(ValueError, match="'w' is damaged"):
        dist.load_state_dict({"w": w}, folder / "old")
    assert w.tolist() == (FUSED * 3).tolist()


def main(folder):
    check_layouts(folder / "fused")
    check_a_fault_on_one_rank_raises_on_all(folder / "fused")
    check_that_ranks_load_one_whole_save(folder)
    for seed in range(1, 5):
        check_run(seed, folder / "drawn")
    grid = dist.ProcessMesh([[0, 1], [2, 3]], ["dp", "mp"])
    training = Training(grid, seed=0)
    training.losses(3)
    dist.save_state_dict(training.state(), folder / "run")
    losses = training.losses(4)
    assert Training(grid, seed=1).resume(folder / "run").losses(4) == losses
    if dist.get_rank() == 0:
        (folder / "losses.json").write_text(json.dumps(losses))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
