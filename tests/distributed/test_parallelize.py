"""Paddle's plans on other models than the Llama, and mistakes in a config."""

import copy
import pickle

import numpy as np
import pytest
from gpt import GPT
from meshes import S0, S1, R, assert_close, mesh

import gradsmith as gs
import gradsmith.distributed as dist

IDS = np.arange(24).reshape(4, 6)
COLUMNS, ROWS = dist.ColWiseParallel(), dist.RowWiseParallel()


def made():
    gs.seed(0)
    return GPT(30, 6, 8, 2, 3).astype("float64")


def gradients(model):
    ids = gs.to_tensor(IDS)
    model.loss(ids, ids + 1).backward()
    return [param.grad for param in model.parameters()]


def tensors(plan):
    return {"mp_config": {"parallelize_plan": plan}}


@pytest.mark.parametrize(
    "config",
    [
        tensors({"tokens": COLUMNS, "blocks.*.up": dist.ColWiseParallel(gather_output=True)}),
        tensors({"blocks.*.up.weight": COLUMNS, ".*down": dist.RowWiseParallel(False)}),
        tensors({".*norm.?": dist.SequenceParallelEnable()}),
        tensors(
            {
                "blocks.0": dist.SequenceParallelBegin(),
                r"blocks.[12].attention": dist.SequenceParallelDisable(),
                ".*[qkv]": COLUMNS,
                ".*out": ROWS,
                "norm": dist.SequenceParallelEnd(),
            }
        ),
        {"pp_config": {"split_spec": "blocks"}, "dp_config": {"sharding_level": "3"}},
        {"pp_config": {"split_spec": {"blocks.2": dist.SplitPoint.BEGINNING}}},
    ],
)
def test_gradients_are_the_dense_ones_also_after_a_copy(config):
    grid = mesh(np.arange(8).reshape(2, 2, 2).tolist(), ["dp", "pp", "mp"])
    model, _ = dist.parallelize(made(), mesh=grid, config=config)
    for version in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model):
        for got, want in zip(gradients(version), gradients(made()), strict=True):
            assert_close(got, want)


def test_parameters_go_to_their_stages_and_hooks_get_the_mesh():
    grid, seen = mesh([[0, 1], [2, 3]], ["pp", "mp"]), []

    def noting(process_mesh):
        return lambda *_: seen.append(process_mesh.process_ids)

    plan = {".*up": COLUMNS, "blocks.0": dist.PrepareLayerInput(noting)}
    plan["blocks.2"] = dist.PrepareLayerOutput(noting)
    dist.set_mesh(grid)
    model, _ = dist.parallelize(
        made(), config=tensors(plan) | {"pp_config": {"split_spec": "blocks"}}
    )
    model(gs.to_tensor(IDS))
    assert [block.up.weight.process_mesh.process_ids[0] for block in model.blocks] == [0, 0, 2]
    up, down = model.blocks[2].up, model.blocks[2].down
    assert [p.placements for p in (up.weight, up.bias, down.weight)] == [[S1], [S0], [R]]
    assert seen == [[0, 1], [2, 3]] and dist.get_mesh() == grid


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (tensors({"tokens": ROWS, "blocks.*.upp": COLUMNS}), r"'blocks\.\*\.upp' matches no layer"),
        (tensors({"blocks.*.up.gain": COLUMNS}), "matches no layer"),
        (tensors({"blocks.0": COLUMNS}), "no layer with a weight"),
        (tensors({"blocks.(": COLUMNS}), "no regular expression"),
        (tensors({"tokens": dist.ColWiseParallel}), "must be like"),
        ({"tp_config": {"a": 1}}, "no key 'tp_config'"),
        ({"dp_config": {"sharding_level": 4}}, "0, 1, 2 or 3"),
        ({"cp_config": {"parallelize_plan": {"tokens": dist.PrepareContextParallel()}}}, "'sep'"),
        ({"pp_config": {"split_spec": "layers"}}, "'layers' matches no layer"),
        ({"pp_config": {"split_spec": "blocks", "virtual_stages": 2}}, "3 layers .* 4 chunks"),
        (
            {"pp_config": {"split_spec": {"norm": dist.SplitPoint.END}}},
            "leave the last one a layer",
        ),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(config, message):
    model, grid = made(), mesh([[[0], [1]]], ["dp", "pp", "mp"])
    with pytest.raises((TypeError, ValueError), match=message):
        dist.parallelize(model, mesh=grid, config=config)
    assert not any(param.is_dist() for param in model.parameters())
    assert not model(gs.to_tensor(IDS)).is_dist()


class Tied(gs.nn.Layer):
    def __init__(self):
        super().__init__()
        self.table = gs.nn.Embedding(24, 4)
        self.layers = gs.nn.Sequential(gs.nn.Linear(4, 4), gs.nn.Linear(4, 4))

    def forward(self, ids):
        return self.layers(self.table(ids)) @ self.table.weight.T


@pytest.mark.parametrize("casts", [False, True])
def test_a_view_or_an_automatic_cast_of_a_weight_goes_to_another_stage(casts):
    def gradient(config):
        gs.seed(0)
        model = Tied()
        if config:
            dist.parallelize(model, None, mesh([0, 1], ["pp"]), config)
        with gs.amp.auto_cast(casts):
            model(gs.to_tensor(IDS)).square().sum().backward()
        return model.table.weight.grad.numpy()

    np.testing.assert_allclose(gradient({"pp_config": {"split_spec": "layers"}}), gradient(None))


def test_arguments_of_the_wrong_kind_change_nothing():
    model, line = Tied(), mesh([0, 1], ["mp"])
    with pytest.raises(TypeError, match="Optimizer or None"):
        dist.parallelize(model, line, line, tensors({"table": ROWS}))
    with pytest.raises(TypeError, match="must be a dict"):
        dist.parallelize(model, None, line, tensors([ROWS]))
    with pytest.raises(TypeError, match="returns a hook"):
        dist.parallelize(model, None, line, tensors({"table": dist.PrepareLayerInput()}))
    assert not model.table.weight.is_dist()
