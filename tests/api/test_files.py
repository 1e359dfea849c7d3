"""`load` reads Paddle's files, and with `weights_only` runs nothing."""

import pickle
import random
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
from meshes import S1, leaf, mesh

import gradsmith as gs
from gradsmith import nn

VALUES = np.array([[0.5, -1.0]], "float32")
BITS = (VALUES.view("uint32") >> 16).astype("uint16")


class Calls:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


class Scaled(nn.Parameter):
    pass


@pytest.fixture
def loaded(tmp_path):
    def load(value, protocol=4, weights_only=True):
        (tmp_path / "file").write_bytes(pickle.dumps(value, protocol))
        return gs.load(tmp_path / "file", weights_only=weights_only)

    return load


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_state_loads_without_code(loaded, protocol):
    weight = Scaled(leaf(VALUES, mesh([0, 1]), [S1]).astype("bfloat16"), name="w")
    cube = np.arange(24).reshape(2, 3, 4)
    arrays = [cube, cube.T, cube.swapaxes(0, 1), cube[:0], BITS, cube.astype(">f4"), np.array("é")]
    plain = [random.getstate(), {1, 2}, 1j, np.float32(0.1), None, b"", OrderedDict(a=(1, [2]))]
    optimizer = gs.optimizer.Adam(parameters=[weight]).state_dict()
    state = {"w": weight, "tied": weight, "arrays": arrays, "plain": plain, "optimizer": optimizer}
    state = loaded(state | {"pair": ("label", BITS)}, protocol)
    w = state["w"]
    assert w is state["tied"] and isinstance(w, nn.Parameter) and not w.stop_gradient
    assert (w.name, w.dtype, w.placements, w.tolist()) == ("w", gs.bfloat16, [S1], VALUES.tolist())
    assert state["plain"] == plain and state["pair"][0] == "label"
    assert list(state["optimizer"]) == list(optimizer)
    for got, array in zip(state["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(got, array, strict=True)
        assert got.flags.writeable


def test_a_released_state_loads_without_code():
    path = Path(__file__).parents[1] / "released/1/state.pdparams"
    safe, usual = (gs.load(path, weights_only=only)["model"]["0.weight"] for only in (True, False))
    assert (safe.tolist(), safe.placements) == (usual.tolist(), usual.placements)


def test_what_is_no_data_is_refused_and_not_run(loaded, tmp_path):
    marked = gs.ones([1])
    marked.extra = makes_a_file = Calls(open, (str(tmp_path / "made"), "w"))
    for value in (makes_a_file, marked, nn.ReLU(), np.array([None]), print):
        with pytest.raises(ValueError, match="weights_only"):
            loaded({"value": value})
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("weights_only", [False, True])
@pytest.mark.parametrize("protocol", [2, 4])
def test_the_forms_that_paddle_writes(loaded, protocol, weights_only):
    names = {"StructuredToParameterName@@": {"weight": "linear_0.w_0"}}
    cuts = {"weight": {"OriginShape": (1, 2), "slices": ["weight@@.0", "weight@@.1"]}}
    sliced = {"weight@@.0": BITS[0, :1], "weight@@.1": BITS[0, 1:], "UnpackBigParamInfor@@": cuts}
    nested = {"model": OrderedDict(weight=Calls(tuple, (("linear_0.w_0", BITS),))), "epoch": 3}
    for saved in ({"weight": BITS} | names, sliced | names, nested):
        state, layer = loaded(saved, protocol, weights_only), nn.Linear(1, 2, bias_attr=False)
        assert layer.set_state_dict(state.get("model", state)) == ([], [])
        assert layer.weight.tolist() == VALUES.tolist()


@pytest.mark.parametrize("value", [BITS, ("linear_0.w_0", BITS)])
def test_what_pickle_itself_reads_from_such_a_file(value):
    layer = nn.Linear(1, 2, bias_attr=False).astype("bfloat16")
    layer.set_state_dict({"weight": value})
    assert layer.weight.tolist() == VALUES.tolist()
