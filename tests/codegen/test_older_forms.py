"""Several outputs without names, and a size that names an input of the forward."""

import pytest
from checking import edited, load, messages, sound

FORWARD = """\
- op: mix
  args: (Tensor[] x, str equation)
  output: Tensor, Tensor[]{x.size()}, Tensor[]{x.size()}
  infer_meta: {func: fit_shape}
  kernel: {func: anything}
"""
CLAUSE = "mix (Tensor[] x, str equation) -> Tensor(mixed), Tensor[](cache), Tensor[](x_shape)"
BOTH = f"""{FORWARD}\
  optional: cache
  intermediate: cache, x_shape
  view: (x -> x_shape)
  backward: mix_grad
- backward_op: mix_grad
  forward: {CLAUSE}
  args: (Tensor[] x_shape, Tensor[] cache, Tensor mixed_grad, str equation)
  output: Tensor[](x_grad){{x.size()}}
  optional: cache
  infer_meta: {{func: fit_shape}}
  kernel: {{func: anything}}
"""
NAMED = [("mixed", False, False), ("cache", True, True), ("x_shape", False, True)]


def outputs(entry):
    return [(out.name, out.optional, out.intermediate) for out in entry.outputs]


def names(entry):
    return [out.name for out in entry.outputs]


def test_the_backward_entry_names_the_outputs_for_every_key(tmp_path):
    entry = sound(tmp_path, BOTH).entries["mix"]
    assert outputs(entry) == NAMED and entry.view == (("x", "x_shape"),)
    assert "x" not in entry.gradient.names  # so it is not saved for its size


def test_the_stored_form_reads_back_with_those_names(tmp_path):
    text = "- {op: a, args: '(Tensor[] x)', output: Tensor, formula: \"out = mix(x, 'i')\"}"
    registry = sound(tmp_path, text, builtins=sound(tmp_path, BOTH))
    assert outputs(registry.builtins["mix"]) == NAMED


@pytest.mark.parametrize(
    "clause", [None, "mix", CLAUSE.split("->")[0] + "-> Tensor, Tensor[], Tensor[]"]
)
def test_without_names_in_a_clause_they_are_numbered(tmp_path, clause):
    text = FORWARD + "  intermediate: out_2\n"
    if clause:
        text += f"  backward: g\n- backward_op: g\n  forward: {clause}\n  formula: x_grad = out_1\n"
    entry = sound(tmp_path, text).entries["mix"]
    assert names(entry) == ["out", "out_1", "out_2"] and entry.outputs[2].intermediate


def test_an_absent_backward_entry_that_is_allowed_leaves_them_numbered(tmp_path):
    registry, _ = load(tmp_path, FORWARD + "  backward: lost\n", allow_missing=True)
    assert names(registry.entries["mix"]) == ["out", "out_1", "out_2"]


def test_an_output_keeps_its_own_name_and_a_single_one_stays_out(tmp_path):
    text = edited("output: Tensor,", "output: Tensor(own),", BOTH)
    assert names(sound(tmp_path, text).entries["mix"]) == ["own", "cache", "x_shape"]
    text = edited("[]{x.size()}, Tensor[]{", "[](cache), Tensor[](x_shape){", BOTH)
    assert names(sound(tmp_path, text).entries["mix"]) == ["out", "cache", "x_shape"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("optional: cache", "optional: cahce", "6:13: error: 'cahce' is not a tensor of 'mix'"),
        ("backward: mix_grad", "backward: mix_gard", "9:13: error: no backward entry named"),
        ("forward: mix", "forward: mxi", "11:12: error: no op named 'mxi'"),
        ("Tensor(mixed)", "Tensr(mixed)", "11:46: error: unknown type 'Tensr'"),
        ("Tensor(mixed)", "Tensor[](mixed)", "11:55: error: 'mixed' is Tensor[] here and Tensor"),
        ("(x_grad){x.", "(x_grad){xs.", "13:28: error: 'xs' is not an argument of 'mix_grad' or"),
    ],
)
def test_one_mistake_gives_one_message(tmp_path, old, new, message):
    (found,) = messages(tmp_path, edited(old, new, BOTH))
    assert found.startswith(message)
