"""Checkpoints between simulation and real processes, both ways."""

import json
import runpy
from pathlib import Path

import pytest
from launching import launch

import gradsmith.distributed as dist

SCRIPT = Path(__file__).with_name("resuming.py")


def test_training_saved_on_2x2_processes_resumes_on_3_simulated_ranks(tmp_path):
    script, three = runpy.run_path(str(SCRIPT)), dist.ProcessMesh([0, 1, 2])
    fused = dist.shard_tensor(script["FUSED"], three, [dist.Shard(0)])
    dist.save_state_dict({"w": fused}, tmp_path / "fused")
    status, output = launch(4, SCRIPT, tmp_path)
    assert status == 0, output
    assert len(list((tmp_path / "run").glob("rank*.safetensors"))) == 4
    losses = script["Training"](three, seed=2).resume(tmp_path / "run").losses(4)
    assert losses == pytest.approx(json.loads((tmp_path / "losses.json").read_text()), rel=1e-5)
