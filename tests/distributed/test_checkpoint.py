"""Checkpoints in simulation. tests/mpi/ has them on real processes."""

import json
import os
import signal
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from meshes import S0, S1, P, R, spread
from safetensors.numpy import load_file, save_file

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith.distributed._checkpoint import source
from gradsmith.runtime.base.dtypes import as_dtype

M2, M4, M22 = map(dist.ProcessMesh, ([0, 1], [0, 1, 2, 3], [[0, 1], [2, 3]]))
LAYOUTS = [None, (M4, [S0]), (M4, [S1]), (M22, [S0, S0]), (M22, [S1, R]), (M22, [P, S0])]
DATA = np.arange(15.0).reshape(5, 3)


def placed(array, layout):
    return gs.to_tensor(array) if layout is None else spread(array, *layout)


def example(scale):
    return {"a": placed(DATA * scale, None), "w": placed(DATA * scale, (M2, [S0])), "step": scale}


def assert_is_example(state, scale):
    assert state["step"] == scale
    assert state["a"].tolist() == state["w"].tolist() == (DATA * scale).tolist()


def assert_holds_example(folder, scale):
    dist.load_state_dict(state := example(0), folder)
    assert_is_example(state, scale)


@pytest.fixture
def saved(tmp_path):
    dist.save_state_dict(example(1), tmp_path)
    return tmp_path


def test_any_layout_loads_into_any_other(tmp_path):
    pairs = {str(n): pair for n, pair in enumerate(product(LAYOUTS, repeat=2))}
    dist.save_state_dict({key: placed(DATA, old) for key, (old, _) in pairs.items()}, tmp_path)
    state = {key: placed(-DATA, new) for key, (_, new) in pairs.items()}
    dist.load_state_dict(state, tmp_path)
    for key, (_, new) in pairs.items():
        assert state[key].tolist() == DATA.tolist()
        assert state[key].placements == (new and new[1])
    stored = [array for path in tmp_path.glob("rank*") for array in load_file(path).values()]
    assert sum(array.size for array in stored) == len(pairs) * DATA.size  # replicas once


@pytest.mark.parametrize(
    "dtype", ["bool", "uint16", "int64", "float16", "bfloat16", "complex64", "complex128"]
)
def test_dtypes_and_odd_shapes(tmp_path, dtype):
    data = (DATA * (1 + 2j) if "complex" in dtype else DATA).astype(as_dtype(dtype))
    arrays = {"whole": data, "scalar": np.array(data[1, 1]), "empty": data[:0], "turned": data.T}
    state = {key: gs.to_tensor(array) for key, array in arrays.items()}
    state["turned"] = gs.transpose(placed(data, (M4, [S1])), [1, 0])
    dist.save_state_dict(state, tmp_path)
    state = {k: placed(np.zeros_like(a), (M2, [S1 if a.ndim else R])) for k, a in arrays.items()}
    dist.load_state_dict(state, tmp_path)
    for key, array in arrays.items():
        assert state[key].numpy().tobytes() == array.tobytes()


def test_nested_values_and_arrays(tmp_path):
    plain = {"rate": 0.1, "best": np.inf, "big": 2**70, "name": "é", "no": None, "betas": (0.9, 1)}
    dist.save_state_dict({"o": {**plain, 3: [DATA, np.int32(4)]}}, tmp_path / "new" / "folder")
    state = {"o": {**dict.fromkeys(plain, 0), "betas": (), 3: [np.zeros((5, 3)), 0]}}
    dist.load_state_dict(state, str(tmp_path / "new" / "folder"))
    array, number = state["o"].pop(3)
    assert (state["o"], array.tolist(), number) == (plain, DATA.tolist(), 4)


def test_the_random_numbers_go_on(tmp_path):
    def draw():
        return gs.ops.bernoulli(gs.full([64], 0.5)).tolist()

    draw()
    dist.save_state_dict({}, tmp_path)
    expected = draw()
    dist.load_state_dict({}, tmp_path, restore_random=False)
    assert draw() != expected
    dist.load_state_dict({}, tmp_path)
    assert draw() == expected


def test_a_plain_file_loads_and_floats_are_converted(tmp_path):
    save_file({"w": DATA.astype("float16"), "unused": DATA}, tmp_path / "m.safetensors")
    w = dist.shard_tensor(np.zeros((5, 3)), M22, [S1, S0], stop_gradient=False)
    stale = (w * w).sum()
    dist.load_state_dict({"w": w}, tmp_path / "m.safetensors")
    assert (w.tolist(), w.dtype, w.is_leaf) == (DATA.tolist(), "float64", True)
    with pytest.raises(RuntimeError):  # a load is a write, which older graphs must notice
        stale.backward()


def test_a_shard_reads_only_the_pieces_that_it_overlaps(tmp_path, monkeypatch):
    dist.save_state_dict({"w": placed(DATA, (M4, [S0]))}, tmp_path)
    opened, real = [], source._opened
    monkeypatch.setattr(source, "_opened", lambda path: opened.append(path.name[:5]) or real(path))
    block = placed(DATA, (M2, [S0]))._spec.layout.block(DATA.shape, (1,))
    assert source.Source(tmp_path).read({"w": block})["w"].tolist() == DATA[3:].tolist()
    assert opened == ["rank2", "rank3"]


def last_file(folder):
    return next(folder.glob("rank1-*"))


def edit(change):
    def apply(folder):
        fields = json.loads((folder / "index.json").read_text())
        change(fields, fields["tensors"]["w"]["pieces"])
        (folder / "index.json").write_text(json.dumps(fields))

    return apply


DAMAGE = {
    r"rank1-\w+.safetensors is missing": lambda f: last_file(f).unlink(),
    r"rank1-\w+.safetensors is truncated": lambda f: os.truncate(last_file(f), 100),
    "does not hold 'w'": lambda f: save_file({"w": DATA}, last_file(f)),
    "index.json is missing": lambda f: (f / "index.json").unlink(),
    "index.json is truncated": lambda f: os.truncate(f / "index.json", 70),
    "format version 3": edit(lambda fields, _: fields.update(version=3)),
    "match its checksum": edit(lambda fields, _: fields["values"].update(step=5)),
    "lacks the field 'values'": edit(lambda fields, _: fields.pop("values")),
    "do not cover": edit(lambda _, pieces: pieces.pop()),
    "pieces of 'w'": edit(lambda _, pieces: pieces[1].update(offset=[2, 0])),
    "outside the folder": edit(lambda _, pieces: pieces[0].update(file="../x")),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_damage_is_named_before_anything_changes(saved, words):
    DAMAGE[words](saved)
    with pytest.raises((ValueError, FileNotFoundError), match=words):
        dist.load_state_dict(state := example(2), saved)
    assert_is_example(state, 2)


@pytest.mark.parametrize(
    ("extra", "error", "words"),
    [
        ({"ww": np.zeros(1)}, ValueError, r"no tensor for the key 'ww' \(it has 'w'\)"),
        ({"epoch": 0}, ValueError, "no plain value for the key 'epoch'"),
        ({"w": np.zeros((3, 5))}, ValueError, r"'w' has shape \[5, 3\] in .*, but \[3, 5\]"),
        ({"w": np.zeros((5, 3), int)}, TypeError, "'w' is float64 in .*, but int64"),
        ({"w": np.broadcast_to(0.0, (5, 3))}, ValueError, "'w' is a read-only view"),
    ],
)
def test_a_state_that_does_not_fit_is_left_alone(saved, extra, error, words):
    first = gs.to_tensor(-DATA)
    with pytest.raises(error, match=words):
        dist.load_state_dict({"a": first, **extra}, saved)
    assert first.tolist() == (-DATA).tolist()


@pytest.mark.parametrize(
    ("state", "error", "words"),
    [
        ([DATA], TypeError, "must be a dict"),
        ({"f": {"g": print}}, TypeError, "'f.g' is a builtin"),
        ({"a.b": 1, "a": {"b": 2}}, ValueError, "the key 'a.b'"),
        ({"t": dist.per_rank(M2, float)}, ValueError, "'t' is a local tensor"),
    ],
)
def test_what_cannot_be_saved(saved, state, error, words):
    with pytest.raises(error, match=words):
        dist.save_state_dict(state, saved)
    assert_holds_example(saved, 1)


def test_a_save_replaces_only_its_own_files(saved):
    (saved / "model.safetensors").write_text("the user's")
    os.truncate(saved / "index.json", 70)
    dist.save_state_dict(example(2), saved)
    assert_holds_example(saved, 2)
    assert sorted(path.name[:5] for path in saved.iterdir()) == ["index", "model", "rank0", "rank1"]
    (saved / "index.json").write_text('{"of": "another program"}')
    with pytest.raises(ValueError, match="not the index of a gradsmith checkpoint"):
        dist.save_state_dict(example(3), saved)


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))", 1, "OSError: cannot write"),
        (
            "os.replace = lambda a, b, move=os.replace: "
            "signal.raise_signal(signal.SIGKILL) if a.name == 'index.json' else move(a, b)",
            -signal.SIGKILL,
            "",
        ),
    ],
    ids=["no room", "killed"],
)
def test_a_failed_save_leaves_the_previous_one_whole(saved, fault, status, words):
    code = (
        "import os, resource, signal, sys, numpy, gradsmith.distributed as dist\n"
        f"save = dist.save_state_dict\n{fault}\nsave({{'w': numpy.ones(9999)}}, sys.argv[1])"
    )
    job = subprocess.run([sys.executable, "-c", code, saved], capture_output=True, text=True)
    assert job.returncode == status and words in job.stderr
    assert_holds_example(saved, 1)
    dist.save_state_dict(example(2), saved)
    assert len(list(saved.iterdir())) == 3


def test_tied_tensors_load_only_from_equal_values(tmp_path):
    ones, tied = gs.ones([3]), gs.zeros([3])
    dist.save_state_dict({"a": ones, "b": ones, "c": ones * 2}, tmp_path, None, 0)
    with pytest.raises(ValueError, match="'a' and 'c' are one tensor in the state"):
        dist.load_state_dict({"a": tied, "c": tied}, tmp_path)
    assert tied.tolist() == [0, 0, 0]
    dist.load_state_dict({"a": tied, "b": tied}, tmp_path, process_group=None)
    assert tied.tolist() == [1, 1, 1]
