"""The table of keys. The parser and the JSON Schema both come from it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..diagnostics import Report
from . import calls, domain, formula, python, rules, signature, torch_call, words
from .nodes import Node, Text

UNARY_OPERATORS = ("neg", "abs", "invert")
OPERATORS = (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"),
    *("lshift", "rshift"),
    *("eq", "ne", "lt", "le", "gt", "ge", *UNARY_OPERATORS),
)
AMP_LISTS = ("white", "black", "extra_black")


class Form(NamedTuple):
    """How a value is read, and the name of its definition in the schema."""

    read: Callable[[Node, Report], Any]
    schema: str


class Key(NamedTuple):
    field: str | None  # of the Draft; None for a key without effect
    form: Form | None  # None for a mapping of further keys
    help: str


def _form(read: Callable[[Node], Any], schema: str) -> Form:
    return Form(lambda node, _: read(node), schema)


def _line(node: Node) -> str:
    if isinstance(node, Text) and node.is_empty:
        return ""
    return " ".join(words.text_of(node, "a line of text").value.split())


_OP = _form(words.parse_op_name, "name")
_NAME = _form(words.parse_name, "name")
_FUNCTION = _form(words.parse_function_name, "name")
_NAMES = _form(words.parse_names, "list")
_PAIRS = _form(words.parse_pairs, "list")
_PARAMS = _form(calls.parse_params, "params")
_CANDIDATES = _form(calls.parse_candidates, "list")
_FACTORS = _form(rules.parse_factors, "list")
_IGNORED = Key(None, _form(lambda node: None, "anything"), "Accepted, without effect.")
RULE = "infer_meta.spmd_rule"

KEYS: dict[str, Key] = {
    "op": Key(None, _OP, "The op's name. With a trailing _ it has only an in-place form."),
    "backward_op": Key(None, _OP, "The backward entry's name."),
    "description": Key("description", _form(_line, "text"), "One line for the docstring."),
    "args": Key("args", Form(signature.parse_args, "list"), "(Tensor x, float factor = 1.0)"),
    "output": Key("outputs", Form(signature.parse_outputs, "list"), "Tensor(a), Tensor[](b)"),
    "forward": Key(
        "forward",
        Form(signature.parse_clause, "text"),
        "The entry that this one differentiates: its name, or its restated signature.",
    ),
    "backward": Key("backward", _OP, "The entry that differentiates this one."),
    "formula": Key(
        "formula", Form(formula.parse_formula, "text"), "The outputs as assignments over ops."
    ),
    "merge": Key(
        "merge",
        Form(formula.parse_formula, "text"),
        "The outputs from NAME_pieces, the kernel's results on the pieces of a merged factor.",
    ),
    "flops": Key(
        "flops",
        _form(formula.parse_expression, "number"),
        "The kernel's floating-point operations, from shapes and attributes.",
    ),
    "torch": Key(
        "torch",
        _form(torch_call.parse_torch, "text"),
        "The PyTorch call that stands for the op with --target torch, as torch.exp(x).",
    ),
    "invoke": Key("invoke", _form(formula.parse_invoke, "text"), "A formula of one call."),
    "composite": Key(
        "composite",
        _form(calls.parse_composite, "text"),
        "A function over tensors that takes the entry's args.",
    ),
    "kernel": Key(None, None, "The function over NumPy arrays."),
    "kernel.func": Key("kernel", _form(calls.parse_kernel, "list"), "The kernel's name."),
    "kernel.param": Key("kernel_params", _PARAMS, "Its arguments. Default: all of args."),
    "kernel.data_type": Key("data_type", _CANDIDATES, "What picks its dtype, as in dtype > x."),
    "kernel.backend": Key("backend", _CANDIDATES, _IGNORED.help),
    "kernel.layout": Key("layout", _CANDIDATES, _IGNORED.help),
    "kernel.force_backend": _IGNORED,
    "infer_meta": Key(None, None, "Shapes, dtypes and sharding."),
    "infer_meta.func": Key("infer_meta", _FUNCTION, "The shape and dtype function."),
    "infer_meta.param": Key("infer_meta_params", _PARAMS, "Its arguments. Default: all of args."),
    "infer_meta.local_shape": Key(
        "local_shape", _NAME, "The output whose shape on each rank reaches the kernel."
    ),
    "infer_meta.global_shape": Key(
        "global_shape", _NAME, "The output whose shape the in-place form gives its target."
    ),
    RULE: Key(None, None, "The sharding rule: a function's name, or an inline rule."),
    f"{RULE}.func": Key("rule", _FUNCTION, "A named rule, instead of dims."),
    f"{RULE}.dims": Key(
        "dims", _form(rules.parse_dims, "text"), 'A term for each tensor: "nk, nk -> n".'
    ),
    f"{RULE}.sum": Key("sum", _FACTORS, "Factors that are summed away."),
    f"{RULE}.max": Key("max", _FACTORS, "Factors that are reduced to their maximum."),
    f"{RULE}.min": Key("min", _FACTORS, "Factors that are reduced to their minimum."),
    f"{RULE}.whole": Key("whole", _FACTORS, "Factors that are never sharded."),
    f"{RULE}.merge": Key("merged", _FACTORS, "Factors whose pieces the entry's merge joins."),
    f"{RULE}.offsets": Key(
        "offsets", _FACTORS, "The only factors along which the op's kernels read their `shard`."
    ),
    f"{RULE}.rows": Key(
        "rows", _form(rules.parse_rows, "list"), 'Rows, written out: ["S1, S0, P -> P"].'
    ),
    f"{RULE}.each": Key("each", _NAMES, "Tensor[] inputs whose members are planned one by one."),
    f"{RULE}.linear": Key(
        "linear",
        _form(rules.parse_linear, "groups"),
        "Inputs through which a Partial passes: each alone, [x, y], or jointly, [[x, y]].",
    ),
    "optional": Key("optional", _NAMES, "Inputs and outputs that may be None."),
    "intermediate": Key("intermediate", _NAMES, "Outputs that the caller does not see."),
    "inplace": Key("inplace", _PAIRS, "(input -> output) pairs of the in-place form."),
    "view": Key("view", _PAIRS, "(input -> output) pairs that share storage."),
    "no_need_buffer": Key("no_need_buffer", _NAMES, "Tensors whose values are never read."),
    "no_gradient": Key("no_gradient", _NAMES, "Inputs that get no gradient, on purpose."),
    "promote": Key("promote", _NAMES, "Inputs that are converted to their common dtype."),
    "floating": Key("floating", _NAMES, "Inputs that become float32 if integer or bool."),
    "data_transform": Key(None, None, "Which inputs are converted."),
    "data_transform.skip_transform": Key(
        "skip_transform", _NAMES, "Inputs that are never converted."
    ),
    "data_transform.support_trans_dtype": Key(
        "support_trans_dtype", _NAMES, "Inputs that are converted to the kernel's dtype."
    ),
    "amp": Key(None, None, "What auto_cast does with the op: a list's name, or further keys."),
    "amp.list": Key(
        "amp",
        _form(words.parse_name, "amp"),
        "white runs in half precision, black in float32 at O1, and extra_black at O2 too.",
    ),
    "amp.keeps": Key("amp_keeps", _NAMES, "Inputs that auto_cast leaves as they are."),
    "amp.names": Key("amp_names", _NAMES, "Further names for the op in auto_cast's custom lists."),
    "method": Key("methods", _NAMES, "Further names for the op as a Tensor method."),
    "operator": Key(
        "operator",
        _form(words.parse_function_name, "operator"),
        "The Python operator that calls the op.",
    ),
    "python": Key(
        "python",
        Form(python.parse_python, "python"),
        "Python functions for the op: names, signatures or defs, alone or under their namespaces.",
    ),
    "samples": Key("samples", _form(lambda node: node, "samples"), "Inputs for gradsmith verify."),
    "domain": Key(
        "domain",
        _form(domain.parse_domain, "list"),
        "Bounds on the inputs, which gradsmith verify keeps to: x > 0, -1 <= y <= 1, z != 0.",
    ),
    "reference": Key(
        "reference", _FUNCTION, "A function over arrays that gradsmith verify takes as the truth."
    ),
    **dict.fromkeys(("traits", "interfaces", "support_dygraph_mode", "support_tensor"), _IGNORED),
}


def _by_parent() -> dict[str, dict[str, str]]:
    parents: dict[str, dict[str, str]] = {}
    for path in KEYS:
        parent, _, name = path.rpartition(".")
        parents.setdefault(parent, {})[name] = path
    return parents


CHILDREN = _by_parent()  # for the entry ("") and each mapping in it: key -> its path in KEYS
