import re

import numpy as np
import pytest
from meshes import S0, S1, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith.debug import to_dot


def edges(text):
    names = dict(re.findall(r'^  (\w+) \[label="(\w+)', text, re.M))
    found = re.findall(r'^  (\w+) -> (\w+) \[label="(.*)"\]', text, re.M)
    return [(names[start], names[end], label) for start, end, label in found]


def test_edges_carry_layouts(tmp_path):
    line = mesh([0, 1], ["mp"])
    w = leaf(np.ones((4, 4)), line, [S0])
    first, second = gs.ops.split_with_num(dist.reshard(w, line, [S1]), 2, 0)
    text = to_dot(first * second, tmp_path / "graph.dot", names={"w": w})
    assert (tmp_path / "graph.dot").read_text() == text
    half = r"float64[2, 4]\n[S1] over mp"
    assert edges(text) == [
        ("w", "reshard_grad", r"float64[4, 4]\n[S0] over mp"),
        ("reshard_grad", "split_with_num_grad", r"float64[4, 4]\n[S1] over mp"),
        ("split_with_num_grad", "multiply_grad", half),
        ("split_with_num_grad", "multiply_grad", half),
        ("multiply_grad", "output", half),
    ]


def test_names_stay_text_and_several_meshes_are_told_apart():
    w = leaf([1, 2], mesh([0, 1]), [S0])
    text = to_dot(dist.reshard(w, mesh([2, 3]), [S0]), names={'"]; x [\\N\n&lt;': w})
    assert r'label="\"]; x [\\N\\n&amp;lt;"' in text
    assert "ProcessMesh([2, 3]" in text


def test_a_deep_graph_needs_no_recursion():
    y = leaf([1.0])
    for _ in range(3000):
        y = -y
    assert to_dot(y).count("->") == 3001


def test_bad_input():
    with pytest.raises(RuntimeError, match="stop_gradient=False"):
        to_dot(gs.to_tensor([1.0]))
    with pytest.raises(TypeError, match="takes a Tensor"):
        to_dot("loss")
