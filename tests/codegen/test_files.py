"""A file as people save or type it gives the model of the clean one. Too much is refused."""

import ast
import json
from collections.abc import Mapping

import pytest
import yaml
from checking import REGISTRY, edited, messages, sound

from gradsmith.codegen.model import Constant
from gradsmith.codegen.parse import document, limits


def meaning(value):
    """The model without its positions and its record of the spelling."""
    if hasattr(value, "_fields") and isinstance(value, tuple):
        names = (name for name in value._fields if name not in ("position", "data"))
        return {name: meaning(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {key: meaning(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [meaning(item) for item in value]
    return ast.unparse(value) if isinstance(value, ast.AST) else value


def data(registry):
    return json.dumps([entry.data for entry in registry.entries.values()])


ENTRIES = REGISTRY.split("\n\n")
COMMENTS = "# \u5f20\u91cf\uff1a \u0442\u0435\u043d\u0437\u043e\u0440 \U0001f600 \u2028 x: \x85 y\n"
SAVED = {
    "crlf": [REGISTRY.replace("\n", "\r\n")],
    "cr": [REGISTRY.replace("\n", "\r")],
    "bom": [REGISTRY.encode("utf-8-sig")],
    "utf-16": [REGISTRY.replace("\n", "\r\n").encode("utf-16")],
    "utf-16-be": [("\ufeff" + REGISTRY).encode("utf-16-be")],
    "utf-16 without a mark": [REGISTRY.encode("utf-16-le")],
    "utf-32": [REGISTRY.encode("utf-32")],
    "utf-32 without a mark": [REGISTRY.encode("utf-32-be")],
    "joined files": [b"\n".join(entry.encode("utf-8-sig") for entry in ENTRIES)],
    "comments": [COMMENTS + edited("  kernel:\n", "  kernel: " + COMMENTS)],
    "markers": [f"%YAML 1.1\n---\n{REGISTRY}...\n"],
    "documents": ["\n---\n".join(ENTRIES) + "---\n"],
    "no last newline": [REGISTRY.rstrip()],
    "indented": ["".join(f"  {line}\n" for line in REGISTRY.splitlines())],
    "spaced colons": [REGISTRY.replace("  args:", "  args :")],
    "files in any order": ENTRIES[::-1],
    "empty files": ["", REGISTRY, "# nothing yet\n", "[]"],
    "sorted keys": [yaml.dump(yaml.load(REGISTRY, yaml.BaseLoader), width=1000)],
    "json": [json.dumps(yaml.safe_load(REGISTRY))],
    "anchors": [
        edited("param: [x, y]", "param: &both [x, y]").replace("linear: [x, y]", "linear: *both")
    ],
    "merges": [edited("{func: fit}", "{<<: {func: lost}, func: fit}")],
}
TYPED = {
    "folded lines": [REGISTRY.replace(", Tensor y", ",\n      Tensor y")],
    "flow style": [yaml.dump(yaml.safe_load(REGISTRY), default_flow_style=True, width=30)],
    "yaml lists": [edited("no_need_buffer: like", "no_need_buffer:\n    - like")],
    "text lists": [REGISTRY.replace("[x, y]\n", "x ,y\n")],
    "spacing": [REGISTRY.replace("Tensor(", "Tensor ( ").replace("alpha = 0.5", "alpha=.5f")],
    "kernel kinds": [
        edited("func: blend\n", "func: a {sparse_coo -> dense}\n      blend {dense -> dense},\n")
    ],
    "ignored keys": [edited("  kernel:\n", "  traits: a::B, c\n  optional:\n  kernel:\n")],
}


@pytest.mark.parametrize("name", [*SAVED, *TYPED])
def test_a_variant_means_the_same(tmp_path, name):
    clean, variant = sound(tmp_path, REGISTRY), sound(tmp_path, *(SAVED | TYPED)[name])
    assert meaning(variant) == meaning(clean)
    assert name in TYPED or data(variant) == data(clean)


def test_the_parser_in_python_serves_where_libyaml_is_absent(tmp_path, monkeypatch):
    clean, faulty = sound(tmp_path, REGISTRY), edited("  output", "\toutput").replace("(spr", "(s")
    expected = messages(tmp_path, faulty)
    monkeypatch.setattr(document, "_Parser", yaml.BaseLoader)
    assert meaning(sound(tmp_path, REGISTRY)) == meaning(clean)
    assert messages(tmp_path, faulty) == expected


def test_an_empty_file_is_an_empty_registry(tmp_path):
    assert sound(tmp_path, "").entries == {}


def test_names_that_yaml_reads_as_booleans_stay_names(tmp_path):
    text = """
    - op: on
      args: (Tensor y, Tensor no, Tensor null, str off = "n")
      output: Tensor(yes)
      optional: no
      infer_meta: {func: fit_shape, param: [y, no, null, true]}
      kernel: {func: anything}
      samples: [{y: [1], no: ~, null: [2], off: no}]
    """
    entry = sound(tmp_path, text).entries["on"]
    assert meaning(entry.infer_meta.params) == ["y", "no", "null", Constant(True)]
    assert entry.data["samples"] == [{"y": [1], "no": None, "null": [2], "off": "no"}]


@pytest.mark.parametrize("null", ["null", "NULL", "~"])
def test_a_null_value_leaves_its_key_out(tmp_path, null):
    text = "- op: a\n  args: (Tensor x)\n  output: Tensor\n  formula: out = -x\n"
    keys = "method optional backward description operator python kernel inplace samples reference"
    nulls = "".join(f"  {key}: {null}\n" for key in keys.split())
    entry = sound(tmp_path, text + nulls).entries["a"]
    assert entry.data == sound(tmp_path, text).entries["a"].data
    assert not entry.methods and not entry.description


def test_null_is_a_name_where_it_can_mean_nothing_else(tmp_path):
    text = """
    - op: null
      args: (Tensor x, Tensor null)
      output: Tensor
      optional: null
      method: "Null"
      formula: out = -x
    """
    data = sound(tmp_path, text).entries["null"].data
    assert (data["optional"], data["method"]) == ("null", "Null")


def test_python_keywords_are_respelled_everywhere(tmp_path):
    text = """
    - op: lambda
      args: (Tensor in, float lambda = 1)
      output: Tensor(from)
      promote: in
      infer_meta: {func: fit_shape, param: [in]}
      kernel: {func: anything}
      backward: back
      samples: [{in: [1], lambda: 2}]
    - backward_op: back
      forward: lambda
      output: Tensor(in__grad)
      invoke: lambda_op(from__grad, lambda)
    """
    entry = sound(tmp_path, text).entries["lambda_op"]
    assert entry.kernel.params == ("in_", "lambda_")
    assert (entry.outputs[0].name, entry.promote) == ("from_", ("in_",))
    assert entry.data["samples"] == [{"in_": [1], "lambda_": 2}]
    call = entry.gradient.entry.formula.assignments[0].value
    assert ast.unparse(call) == "lambda_op(from__grad, lambda_)"


def laughs():
    rows = [f"- &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 20)]
    return "\n".join(["- &a0 [lol]", *rows])


def chain(length):
    rows = ["- {op: g0, args: (Tensor x), output: Tensor, formula: out = x, backward: g1}"]
    for n in range(1, length + 1):
        onward = f", backward: g{n + 1}" * (n < length)
        clause = f"forward: g{n - 1} (Tensor x) -> Tensor(out)"
        rows.append(f"- {{backward_op: g{n}, {clause}, formula: x_grad = out_grad{onward}}}")
    return "\n".join(rows)


TOO_DEEP = "this expression nests beyond the limit of 64 levels; give its parts names"
TOO_NESTED = "lists and mappings nest beyond the limit of 32 levels"
BEYOND = {
    "size": (
        lambda: b"#" * (limits.FILE_BYTES + 1),
        "the file is over the limit of 8 MiB; split it",
    ),
    "flow": (lambda: "[" * 200_000, TOO_NESTED),
    "block": (lambda: "- " * 200_000, TOO_NESTED),
    "aliased depth": (
        lambda: "- &a0 []\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(99)),
        TOO_NESTED,
    ),
    "aliases": (
        laughs,
        "the aliases of this file expand to over the limit of 4,000,000 characters",
    ),
    "own alias": (lambda: "- &a [*a]", "no anchor '&a' is complete before this alias"),
    "value": (
        lambda: edited("like.size", "1" * 30_000),
        "this value is over the limit of 20,000 characters",
    ),
    "name": (
        lambda: edited("op: fit\n", f"op: {'a' * 101}\n"),
        "this name is over the limit of 100 characters",
    ),
    "sum": (lambda: edited("like.size", "1" + "+1" * 70), TOO_DEEP),
    "long sum": (lambda: edited("like.size", "1" + "+1" * 9000), TOO_DEEP),
    "signs": (lambda: edited("like.size", "-" * 19_000 + "1"), TOO_DEEP),
    "brackets": (lambda: edited("like.size", "(" * 9000 + "1" + ")" * 9000), TOO_DEEP),
    "order": (lambda: chain(1500), "this chain is over the limit of 16 backward entries"),
}


@pytest.mark.parametrize("name", BEYOND)
def test_input_beyond_a_limit_is_refused(tmp_path, name):
    make, expected = BEYOND[name]
    assert [m.partition(" error: ")[2] for m in messages(tmp_path, make())] == [expected]


def test_input_at_a_limit_is_accepted(tmp_path):
    assert len(sound(tmp_path, chain(limits.GRADIENT_ORDER)).entries) == 17
    assert sound(tmp_path, edited("like.size", "-" * (limits.FORMULA_DEPTH - 2) + "1")).entries
