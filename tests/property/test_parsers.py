"""Whatever a registry holds, the front end answers with a sound model or with placed messages."""

import ast
import json
import keyword
import re

import pytest
import yaml
from checking import REGISTRY, edited, load, sound
from hypothesis import given, settings
from hypothesis import strategies as st

from gradsmith.codegen.names import python_name

seeded = settings(max_examples=80, derandomize=True, database=None, deadline=None)

TOKENS = re.findall(r"\w+|\s+|.", REGISTRY)
ODD = [*"()[]{},:'\"\\#&*!|>-=.?@%\t\n", "->", "...", "\n- ", "<<: ", "lambda", "\uff0c", "\u00e9"]
pieces = st.sampled_from(sorted(set(TOKENS)) + ODD * 3 + [""] * 30)
names = st.text("abefisLT", min_size=1, max_size=5) | st.sampled_from(
    [*keyword.kwlist, "on", "no", "null", "Tensor"]
)
spaces = st.sampled_from(["", " ", "   "])
texts = st.text("ab #:,(){}'\"\\\n\r\t\0\x1b\x85\xe9\u2028\u5f20\uff0c\U0001f600", max_size=20)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("registry")


def entry(**keys):
    return [{"op": "a", "args": "(Tensor x)", "output": "Tensor", "formula": "out = x", **keys}]


def assert_answers(folder, text, allow_missing=False):
    registry, found = load(folder, text, allow_missing=allow_missing)
    assert (registry is None) == any(each.severity == "error" for each in found)
    for each in found:
        assert each.position.line >= 1
        assert each.position.column >= 1
        assert str(each).isprintable()
    for each in registry.entries.values() if registry else ():
        for name in (each.name, *(item.name for item in (*each.args, *each.outputs))):
            assert name.isascii()
            assert name.isidentifier()
            assert not keyword.iskeyword(name)
    return registry, found


@settings(seeded, max_examples=200)
@given(
    st.dictionaries(st.integers(0, len(TOKENS) - 1), pieces, min_size=1, max_size=3), st.booleans()
)
def test_a_mutated_registry_gets_an_answer(folder, edits, allow_missing):
    text = "".join(edits.get(index, token) for index, token in enumerate(TOKENS))
    assert_answers(folder, text, allow_missing)


@seeded
@given(st.binary(max_size=40))
def test_any_bytes_get_an_answer(folder, data):
    assert_answers(folder, data)


@seeded
@given(
    st.sampled_from(["op", "args", "output", "forward", "formula", "invoke", "composite", "view"]),
    st.lists(pieces, max_size=10).map("".join) | texts,
)
def test_any_value_gets_an_answer(folder, key, value):
    assert_answers(folder, yaml.dump(entry(**{key: value})))


DEFAULTS = st.one_of(
    st.booleans().map(lambda v: ("bool", json.dumps(v), v)),
    st.integers(-(2**63), 2**63).map(lambda v: ("int64_t", f"{v}L", v)),
    st.floats(allow_nan=False, allow_infinity=False).map(lambda v: ("float", f"{v!r}f", v)),
    texts.map(lambda v: ("str", json.dumps(v), v)),
    st.lists(st.integers(-99, 99)).map(lambda v: ("int[]", f"{{{str(v)[1:-1]}}}", tuple(v))),
    st.lists(texts, max_size=3).map(lambda v: ("str[]", f"{{{json.dumps(v)[1:-1]}}}", tuple(v))),
)


@seeded
@given(st.dictionaries(names.filter(lambda n: n not in ("x", "out")), DEFAULTS, max_size=4), spaces)
def test_a_printed_signature_is_read_back(folder, attributes, gap):
    printed = [
        f"{kind} {gap}{name}{gap}={gap}{text}" for name, (kind, text, _) in attributes.items()
    ]
    args = f"({gap}{f'{gap},{gap}'.join(['Tensor x', *printed])}{gap})"
    found = sound(folder, yaml.dump(entry(args=args))).entries["a"].attributes
    expected = {python_name(name): value for name, (_, _, value) in attributes.items()}
    assert {arg.name: arg.default.value for arg in found} == expected


@seeded
@given(
    st.integers(0, 8),
    st.sampled_from([None, "'", '"', "|", ">"]),
    st.integers(10, 80),
    st.booleans(),
    texts,
)
def test_a_fault_is_placed_whatever_the_style(folder, before, style, width, flow, default):
    earlier = "".join(f", str s{n} = {json.dumps(default)}" for n in range(before))
    value = entry(args=f"(Tensor x{earlier}, Wrong n = 1)")
    text = yaml.dump(value, default_style=style, width=width, default_flow_style=flow)
    _, (found,) = load(folder, text)
    assert text.split("\n")[found.position.line - 1][found.position.column - 1 :].startswith(
        "Wrong"
    )


EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "1", "None", "'x'", "__import__", "open", "b'x'"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                *("({} + {})", "[{}, *{}]", "anything({}, {})", "({} if 1 else {})", "({})({})"),
                *("({}).shape[{}]", "({}).__class__[{}]", "[{} for t in {}]", "(lambda: {})"),
                *("(t := {})", "{{{}: {}}}", 'f"{{{}}}"', "eval({})", "(yield {})", "(await {})"),
                *("anything(**{})", "[1 for x.shape in {}]", "({} for t in {})"),
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=4,
)
UNSAFE = (
    ast.Lambda,
    ast.NamedExpr,
    ast.JoinedStr,
    ast.Yield,
    ast.Await,
    ast.GeneratorExp,
    ast.Dict,
)


@settings(seeded, max_examples=150)
@given(EXPRESSIONS)
def test_a_formula_reaches_only_its_arguments_and_known_functions(folder, expression):
    registry, _ = assert_answers(folder, yaml.dump(entry(formula=f"out = {expression}")))
    for node in ast.walk(registry.entries["a"].formula.assignments[0].value) if registry else ():
        assert not isinstance(node, UNSAFE)
        assert not isinstance(node, ast.Name) or node.id in ("x", "t", "anything")
        assert not isinstance(node, ast.Attribute) or (node.attr, type(node.ctx)) == (
            "shape",
            ast.Load,
        )


@seeded
@given(texts.filter(str.split))
def test_a_description_is_one_line_of_its_words(folder, text):
    registry = sound(
        folder,
        edited(
            "  args", f"  description: {yaml.dump(text, default_style=chr(34), width=999)}  args"
        ),
    )
    assert registry.entries["blend"].description == " ".join(text.split())
