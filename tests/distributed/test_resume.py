"""A load gives the run that was saved, or changes nothing."""

import copy
import errno
import os
import random
import stat

import numpy as np
import pytest
from meshes import S0, S1, leaf

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import nn
from gradsmith.distributed._checkpoint import index, source
from gradsmith.optimizer import SGD, Adam, Momentum

M2, M3 = dist.ProcessMesh([0, 1]), dist.ProcessMesh([0, 1, 2])


def named_layers(names):
    model = nn.Layer()
    for name in names:
        model.add_sublayer(name, nn.Linear(1, 1, bias_attr=False))
    model = copy.deepcopy(model)
    return {name: getattr(model, name).weight for name in names}, model


def stepped(names):
    """The velocity of each weight is the code of its letter."""
    weights, model = named_layers(names)
    optimizer = Momentum(0.1, parameters=weights.values())
    sum(ord(name) * weight.sum() for name, weight in weights.items()).backward()
    optimizer.step()
    return optimizer, model


def by_checkpoint(old, new, path):
    dist.save_state_dict({"o": old.state_dict()}, path)
    dist.load_state_dict(state := {"o": new.state_dict()}, path)
    new.set_state_dict(state["o"])


def by_file(old, new, path):
    gs.save(old.state_dict(), path / "file")
    new.set_state_dict(gs.load(path / "file", weights_only=True))


ROUTES = pytest.mark.parametrize("route", [by_checkpoint, by_file])


def velocities(optimizer):
    return "".join(chr(int(tensor)) for tensor in optimizer.state_dict().values())


@ROUTES
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frozen", ["", "a", "abc"])
@pytest.mark.parametrize(("names", "expected"), [("cab", "cab"), ("xyz", "abc")])
def test_state_finds_its_parameter(route, frozen, names, expected, tmp_path):
    (old, _old_model), (weights, _model) = stepped("abc"), named_layers(names)
    for name in weights.keys() & set(frozen):
        weights[name].stop_gradient = True
    route(old, new := Momentum(0.1, parameters=weights.values()), tmp_path)
    assert velocities(new) == expected


@ROUTES
def test_a_doubtful_match_is_reported(route, tmp_path):
    (old, _old_model), (weights, _model) = stepped("ab"), named_layers("bx")
    with pytest.warns(UserWarning, match="'b.weight', which was saved as parameter 1"):
        route(old, Momentum(0.1, parameters=weights.values()), tmp_path)


def test_bare_tensors_are_known_by_their_keys(tmp_path):
    weights = {"a": leaf([0]), "b": leaf([0])}
    old, new = (Momentum(0.1, parameters=map(weights.get, order)) for order in ("ab", "ba"))
    (97 * weights["a"] + 98 * weights["b"]).backward()
    old.step()
    dist.save_state_dict(weights | old.state_dict(), tmp_path)
    dist.load_state_dict(weights | new.state_dict(), tmp_path)
    assert velocities(new) == "ba"


@ROUTES
def test_state_that_would_be_dropped_is_reported(route, tmp_path):
    with pytest.warns(UserWarning, match="moment2_max"):
        route(*(Adam(parameters=[leaf([1])], amsgrad=on) for on in (True, False)), tmp_path)


@ROUTES
def test_only_a_rate_that_was_set_replaces_the_new_one(route, tmp_path):
    old, new = SGD(0.1, [leaf([1])]), SGD(0.2, [leaf([1])])
    route(old, new, tmp_path)
    assert new.get_lr() == 0.2
    for rate in (0.3, 0.4):
        old.set_lr(rate)
        route(old, new, tmp_path)
        assert new.get_lr() == rate


def test_plain_values_and_empty_containers_come_back_as_saved(tmp_path):
    plain = {"shuffle": random.getstate(), "rate": np.float32(0.1), "pairs": [(1, [2])]}
    best = {3: {"a.b": (0.5,)}, "none": {}}
    dist.save_state_dict(
        plain | {"best": best, "log": [{"n": 1}, {"n": 2}], "ema": {"w": leaf([1, 2], M2, [S0])}},
        tmp_path,
    )
    state = dict.fromkeys(plain) | {"best": {}, "log": [], "ema": {}}
    dist.load_state_dict(state, tmp_path)
    assert state.pop("ema")["w"].tolist() == [1, 2] and type(state["rate"]) is np.float32
    assert state == plain | {"best": best, "log": [{"n": 1}, {"n": 2}]}
    with pytest.warns(UserWarning, match="2 items"):
        dist.load_state_dict({"log": [{"n": 0}]}, tmp_path)


def test_no_flipped_bit_loads_as_another_value(tmp_path):
    dist.save_state_dict({"w": leaf([1, 2, 3], M2, [S0]), "step": 4}, tmp_path)
    for path in list(tmp_path.iterdir()):
        whole = path.read_bytes()
        for at in range(len(whole)):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 7]) + whole[at + 1 :])
            state = {"w": np.zeros(3), "step": 0}
            try:
                dist.load_state_dict(state, tmp_path)
                assert (state["w"].tolist(), state["step"]) == ([1, 2, 3], 4)
            except ValueError as error:
                assert not state["w"].any() and not state["step"]
                is_data = path.name != index.NAME and at >= len(whole) - 8
                assert not is_data or "'w' is damaged" in str(error)
        path.write_bytes(whole)


def test_a_block_is_checked_by_the_bands_that_it_touches(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "_BAND_BYTES", 2 * 3 * 8)
    data = np.arange(21.0).reshape(7, 3)
    dist.save_state_dict({"w": data}, tmp_path)
    file = next(tmp_path.glob("rank*"))
    file.write_bytes(file.read_bytes()[:-1] + b"\1")
    layout = leaf(data, dist.ProcessMesh([[0, 1], [2, 3], [4, 5]]), [S0, S1])._spec.layout
    middle, last = (layout.block(data.shape, (row, 1)) for row in (1, 2))
    assert source.Source(tmp_path).read({"w": middle})["w"].tolist() == data[3:5, 2:].tolist()
    with pytest.raises(ValueError, match="'w' is damaged"):
        source.Source(tmp_path).read({"w": last})


@pytest.mark.parametrize("saves", [1, 100])
def test_a_load_that_saves_overtake_starts_again_or_gives_up(tmp_path, monkeypatch, saves):
    def state(value):
        return {name: leaf([value] * 3, M3, [S0]) for name in "ab"}

    def opened(path, real=source._opened):
        if path.name.startswith("rank1") and next(left, None):
            dist.save_state_dict(state(2), tmp_path)
        return real(path)

    dist.save_state_dict(state(1), tmp_path)
    left, target = iter([True] * saves), state(0)
    monkeypatch.setattr(source, "_opened", opened)
    if saves == 1:
        dist.load_state_dict(target, tmp_path)
    else:
        with pytest.raises(OSError, match="nothing was loaded"):
            dist.load_state_dict(target, tmp_path)
    assert [t.tolist() for t in target.values()] == [[2 if saves == 1 else 0] * 3] * 2


def test_a_value_that_would_overflow_loads_nothing(tmp_path):
    dist.save_state_dict({"a": np.array([1, np.inf]), "b": np.array([1e5, 0])}, tmp_path)
    state = {name: np.zeros(2, "float16") for name in "ab"}
    with pytest.raises(ValueError, match=r"'b'.*float16"):
        dist.load_state_dict(state, tmp_path)
    assert not state["a"].any()


@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOTSUP, errno.EIO])
def test_a_file_system_may_refuse_to_sync_folders_and_set_modes(tmp_path, monkeypatch, code):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "chmod", refuse)
    monkeypatch.setattr(os, "fsync", lambda fd: stat.S_ISDIR(os.fstat(fd).st_mode) and refuse())
    if code == errno.EIO:
        with pytest.raises(OSError, match="Input/output"):
            dist.save_state_dict({"w": np.ones(2)}, tmp_path)
    else:
        dist.save_state_dict({"w": np.ones(2)}, tmp_path)
        dist.load_state_dict(state := {"w": np.zeros(2)}, tmp_path)
        assert state["w"].tolist() == [1, 1]
