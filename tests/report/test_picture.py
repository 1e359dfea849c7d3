import re
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest
from meshes import S0, S1, S2, P, R, mesh

import gradsmith as gs
import gradsmith.distributed as dist


def rows(tensor):
    lines = str(dist.visualize(tensor, show=False)).splitlines()
    return [[cell.strip() for cell in line.split("│")[1:-1]] for line in lines if "│" in line]


def texts(picture):
    return [item.text for item in ElementTree.fromstring(picture._repr_svg_()) if item.text]


@pytest.mark.parametrize("placements", list(product([R, S0, S1], repeat=2)), ids=str)
def test_each_rank_is_drawn_on_the_block_that_it_holds(placements):
    array = np.arange(15).reshape(5, 3)
    tensor = dist.shard_tensor(array, mesh([[3, 0], [1, 6]]), list(placements))
    (_, *columns), *body = rows(tensor)
    drawn = {}
    for label, *cells in body:
        for column, cell in zip(columns, cells, strict=True):
            block = tuple(slice(*map(int, span.split(":"))) for span in (label, column))
            drawn |= {int(rank): array[block].tolist() for rank in re.findall(r"\d+", cell)}
    assert drawn == {rank: shard.tolist() for rank, shard in tensor.local_shards().items()}


def test_pending_sums_local_and_dense_tensors():
    grid = mesh([[0, 1], [2, 3]])
    pending = dist.shard_tensor(np.ones(4), grid, [P, S0])
    assert rows(pending) == [["0:2", "2:4"], ["rank 0", "rank 1"], ["+ rank 2", "+ rank 3"]]
    local = dist.per_rank(mesh([0, 1]), lambda rank: np.ones(rank + 1))
    assert rows(local) == [["rank 0", "rank 1"], ["[1]", "[2]"]]
    assert rows(gs.to_tensor(1.0)) == [["every rank"]]


def test_a_third_sharded_dim_gives_several_grids():
    cube = dist.shard_tensor(np.ones((2, 2, 4)), mesh(np.arange(8).reshape(2, 2, 2)), [S0, S1, S2])
    words = texts(dist.visualize(cube, show=False))
    assert words.index("dim 2 0:2") < words.index("rank 6") < words.index("dim 2 2:4")
    assert words.index("dim 2 2:4") < words.index("rank 1")


def test_a_large_mesh_without_data_stays_small(capsys):
    with dist.dry_run() as report:
        grid = mesh(np.arange(1024).reshape(128, 8))
        picture = dist.visualize(dist.shard_tensor(gs.ops.zeros([1024, 64]), grid, [S0, S1]))
    assert len(capsys.readouterr().out.splitlines()) < 45
    assert "rank 1023" in texts(picture) and not report.events


def test_names_stay_text(tmp_path):
    tensor = dist.shard_tensor(np.ones(2), mesh([0, 1], ["<b>[/x]\x1b&"]), [S0])
    picture = dist.visualize(tensor, show=False)
    picture.export_svg(tmp_path / "picture.svg")
    title = r"float64[2]: S0 on <b>[/x]\x1b& (2)"
    assert ElementTree.parse(tmp_path / "picture.svg").getroot()[0].text == title
    assert str(picture).startswith(title)


def test_only_tensors_are_drawn():
    with pytest.raises(TypeError, match="takes a Tensor"):
        dist.visualize(np.ones(2))
