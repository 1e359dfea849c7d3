"""A mistake in rows, products, each, merge or flops is reported at its place."""

import pytest
from checking import edited, messages

DIMS = '"nk, nk -> n"'
KERNEL = "  backward: blend_grad\n"


def rows(*texts):
    return f"{DIMS}, rows: {list(texts)}"


@pytest.mark.parametrize(
    ("old", "new", "place", "message"),
    [
        (DIMS, rows("S1 -> P"), "S1 ->", "places 1 input, and the kernel has 2: x, y"),
        (DIMS, rows("S1, S1 -> P, R"), "P, R", "places 2 outputs"),
        (DIMS, rows("S1, Q -> P"), "Q", "'Q' is no placement"),
        (DIMS, rows("S1, S1"), "S1, S1", "needs one '->'"),
        (DIMS, f"{DIMS}, rows: [S1 -> P -> P]", "S1", "quote it"),
        (DIMS, rows("P(max), R -> P"), "P(max)", "only an output"),
        (DIMS, rows("R, R -> P"), "'R, R", "each rank would give the whole result"),
        (DIMS, rows("S0, S0 -> R"), "R'", "splits nothing"),
        (DIMS, rows("P, S0 -> S0"), "'P, S0", "an output must be P"),
        (DIMS, '"n(k, nk -> n"', "(k", "two or more factors in brackets"),
        (DIMS, '"n(kk), nk -> n"', "kk", "repeats a factor"),
        (DIMS, '"n(kg), n(kg) -> n"', "kg", "no dim tells the size of 'k'"),
        (DIMS, f"{DIMS}, each: [y]", "y]", "'y' is not a Tensor[]"),
        (KERNEL, f"{KERNEL}  flops: 2 * z.size\n", "z.size", "unknown name 'z'"),
        (KERNEL, f"{KERNEL}  flops: 2 * y\n", "y\n", "use y.size or y.shape"),
        (KERNEL, f"{KERNEL}  flops: f = 2\n", "f = 2", "expected one expression"),
        (KERNEL, f"{KERNEL}  flops: fit(x, y).size\n", "flops", "cannot call 'fit'"),
        (
            KERNEL,
            f"{KERNEL}  merge: out = out_pieces\n",
            "merge",
            "needs the factors that it joins",
        ),
        (DIMS, f"{DIMS}, merge: n", "merge", "need a 'merge' formula"),
    ],
)
def test_one_mistake_gives_one_message_at_its_place(tmp_path, old, new, place, message):
    text = edited(old, new)
    [found] = messages(tmp_path, text)
    line, column = map(int, found.split(":")[:2])
    assert message in found
    assert text.splitlines(keepends=True)[line - 1][column - 1 :].startswith(place), found
