"""Writes the files of a folder here. Run it in that folder, with the release that it is named for.

`1/` holds what commit 8344c36 wrote. Its files are never made again.
"""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

import gradsmith as gs
import gradsmith.distributed as dist


def training():
    gs.seed(5)
    mesh = dist.ProcessMesh([0, 1])
    x = dist.shard_tensor(gs.randn([5, 3]), mesh, [dist.Shard(0)])
    model = gs.nn.Sequential(gs.nn.Linear(3, 4), gs.nn.LayerNorm(4), gs.nn.Linear(4, 2))
    model = dist.shard_layer(model, mesh)
    optimizer = gs.optimizer.AdamW(0.1, parameters=model.parameters())

    def step():
        loss = (model(x) ** 2).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss.item()

    return model, optimizer, step


def sharded():
    data = np.linspace(-1, 2, 15).reshape(5, 3)
    return dist.shard_tensor(data, dist.ProcessMesh([0, 1]), [dist.Shard(0)], stop_gradient=False)


def main():
    generate = ["generate", "ops.yaml", "--bind", "old_kernels", "--out", "old_ops"]
    subprocess.run([sys.executable, "-m", "gradsmith.cli", *generate], check=True)
    sys.path.insert(0, "")
    import old_ops

    model, optimizer, step = training()
    step()
    dist.save_state_dict({"model": model.state_dict(), "opt": optimizer.state_dict()}, "checkpoint")
    gs.save({"model": model.state_dict(), "opt": optimizer.state_dict()}, "state.pdparams")
    Path("objects.pickle").write_bytes(pickle.dumps((model, sharded())))
    program = gs.program.trace(lambda x: old_ops.cubed(x.tanh()).sum(), sharded(), grad=True)
    Path("program.json").write_text(program.to_json())
    output = model(sharded().astype("float32")).tolist()
    Path("results.json").write_text(json.dumps({"output": output, "losses": [step(), step()]}))


if __name__ == "__main__":
    main()
