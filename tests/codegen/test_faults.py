"""One mistake gives one message.

Each case in faults/ is a piece of the sound registry (-), what replaces it (+), and the message.
"""

import json
from pathlib import Path

import pytest
from checking import FUNCTIONS, REGISTRY, edited, load, messages, sound


def planted():
    for path in sorted(Path(__file__).with_name("faults").glob("*.txt")):
        for number, case in enumerate(path.read_text().strip().split("\n\n"), 1):
            old, new, message = case.split("\n")
            yield pytest.param(
                json.loads(old[2:]), json.loads(new[2:]), message, id=f"{path.stem}-{number}"
            )


def op(name, extra=""):
    body = "args: (Tensor x), output: Tensor, formula: out = -x"
    return f"- {{op: {name}, {body}{extra}}}\n"


def test_the_registry_is_sound(tmp_path):
    assert list(sound(tmp_path, REGISTRY).entries) == ["blend", "blend_grad", "fit", "fit_grad"]


@pytest.mark.parametrize(("old", "new", "message"), list(planted()))
def test_one_mistake_gives_one_message(tmp_path, old, new, message):
    assert messages(tmp_path, edited(old, new)) == [message]


def test_every_fault_is_reported_in_one_run(tmp_path):
    text = REGISTRY
    for old, new in [
        ("alpha = 0.5", "alpha = half"),
        ("param: [x, y]", "param: [x, z]"),
        ("  output: Tensor(x_grad)", "\toutput: Tensor(x_grad)"),
        ("{func: fit}", "{func: fit"),
        ("spread = out_grad", "spread = {out_grad}"),
    ]:
        text = edited(old, new, text)
    found = messages(tmp_path, text, op("other", ", backward: nothing"))
    places = [message.partition(": ")[0] for message in found]
    assert places == ["2:44", "6:16", "17:1", "24:11", "31:14", "b.yaml:1:78"]


def test_a_misspelt_argument_is_reported_once_however_many_keys_name_it(tmp_path):
    assert messages(tmp_path, edited("Tensor like", "Tensor liek")) == [
        "25:19: error: 'like' is not a tensor argument of 'fit'; did you mean 'liek'?"
    ]


def test_a_fault_in_an_anchored_value_is_reported_once(tmp_path):
    text = op("a", ", kernel: &k {fnc: anything}") + op("b", ", kernel: *k")
    assert messages(tmp_path, text) == [
        "1:76: error: unknown key 'fnc' in 'kernel'; did you mean 'func'?"
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (op("_a"), "1:8: error: an op's name cannot start with an underscore"),
        (f"{op('a')}```\n", "2:1: error: this Markdown fence is not YAML; remove the line"),
        (op("methods"), "1:8: error: the name 'methods' is reserved; choose another"),
        (
            op("a") + op("A"),
            "2:8: error: 'A' differs only in case from 'a' at a.yaml:1, "
            "and their files would clash",
        ),
        (
            op("a", ", inplace: (x -> out)") + op("a_", ", inplace: (x -> out)"),
            "2:8: error: 'a_' is also the in-place form of 'a' at a.yaml:1",
        ),
        (
            op("a_"),
            "1:8: error: 'a_' needs 'inplace', because a name that ends in '_' is an in-place op",
        ),
        (
            op("a", ", operator: neg") + op("b", ", operator: neg"),
            "2:74: error: the operator 'neg' belongs to 'a' at a.yaml:1",
        ),
        (
            "- {backward_op: a, forward: b, backward: b, formula: x_grad = 1}\n"
            "- {backward_op: b, forward: a, backward: a, formula: x_grad = 1}\n",
            "2:29: error: 'b' differentiates itself, through a cycle of entries",
        ),
        (
            "op: a\nargs: (Tensor x)\n",
            "1:1: error: a registry is a list of entries that start with '- ', not a mapping",
        ),
        (
            "# caf\xe9\n".encode("cp1252") + b"- op: a",
            "1:6: error: byte 0xe9 is not UTF-8; save the file as UTF-8",
        ),
        (
            "#\n# caf".encode("utf-8-sig") + b"\xe9\n",
            "2:6: error: byte 0xe9 is not UTF-8; save the file as UTF-8",
        ),
        (
            "#\n# a".encode("utf-16") + b"\x00\xd8a\x00",
            "2:4: error: byte 0x00 is not UTF-16-LE; save the file as UTF-8",
        ),
    ],
)
def test_faults_of_a_whole_registry(tmp_path, text, message):
    assert messages(tmp_path, text) == [message]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("  no_need_buffer: like\n", "  no_need_buffer: like\n" * 2),
        ("axis = -1", "axis = true"),
        ("backward: fit_grad", "backward: lost_grad"),
        ("forward: blend (", "forward: lost ("),
        ("Tensor(y_grad)", "Tensor(workspace)"),
        ("{func: blend_grad}", "{func: blend_grad}\n  composite: anything(x, axis)"),
        ("  backward: blend_grad", "  backward: blend_grad\n  optional: y"),
        ("  kernel: {func: blend_grad}", "  invoke: lost(x, y)"),
        ("func: blend\n", "func: lost\n"),
        ("param: [x, y]", "param: [x]"),
    ],
)
def test_allow_missing_makes_warnings_of_the_defects_that_paddle_has(tmp_path, old, new):
    (strict,) = messages(tmp_path, edited(old, new))
    (lenient,) = messages(tmp_path, edited(old, new), allow_missing=True)
    assert strict.split(": ")[:2] == [lenient.split(": ")[0], "error"]
    assert lenient.split(": ")[1] == "warning"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("param: [x, y]", "param: [x, z]"),
        ("forward: fit\n", "forward: lost\n"),
        ("  no_need_buffer: like\n", "  no_need_buffer: like\n  no_need_buffer: value\n"),
        ("float alpha, float beta)", "float beta, float alpha)"),
    ],
)
def test_allow_missing_leaves_other_faults_errors(tmp_path, old, new):
    (message,) = messages(tmp_path, edited(old, new), allow_missing=True)
    assert ": error: " in message


def test_many_missing_functions_get_one_note(tmp_path):
    text = "".join(
        op(f"a{n}", f", kernel: {{func: k{n}}}, infer_meta: {{func: m}}") for n in range(12)
    )
    assert messages(tmp_path, text, allow_missing=True) == [
        "1:80: note: 12 kernels, 1 infer_meta function are missing, starting here; "
        "without --allow-missing each is listed"
    ]


def test_a_bound_module_that_fails_is_reported_at_its_line_and_nowhere_else(tmp_path):
    assert messages(tmp_path, REGISTRY, functions="a = 1\nb = a / 0\n") == [
        "bound.py:2:5: error: importing 'bound' failed: ZeroDivisionError: division by zero"
    ]


def test_a_function_that_wants_a_tensor_cannot_get_an_attribute(tmp_path):
    functions = FUNCTIONS + "def fit(value, like, other: 'np.ndarray'): ...\n"
    assert messages(tmp_path, REGISTRY, functions=functions) == [
        "24:18: error: kernel bound.fit(value, like, other) takes 'other: np.ndarray' "
        "where it would get the attribute 'axis'"
    ]


def test_the_caret_stands_under_the_fault_after_wide_characters(tmp_path):
    _, (found,) = load(tmp_path, edited("like.size", 'anything("\u5f20\u91cf", lost)'))
    line, caret = found.excerpt().split("\n")
    assert caret.index("^") == line.index("lost") + 2


def test_an_excerpt_of_a_long_line_is_a_window_around_the_fault(tmp_path):
    _, (found,) = load(tmp_path, edited("like.size", f'anything("{"a" * 5000}", lost)'))
    line, caret = found.excerpt().split("\n")
    assert len(line) < 200
    assert caret.index("^") == line.index("lost")
