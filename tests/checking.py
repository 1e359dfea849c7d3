"""A small sound registry for the front end's tests, which plant faults in it."""

import json
import sys
from contextlib import chdir
from unittest import mock

from gradsmith.codegen import bind, frontend

REGISTRY = """\
- op: blend
  args: (Tensor x, Tensor y, float alpha = 0.5, float beta = 1.0)
  output: Tensor(out)
  infer_meta:
    func: BlendInferMeta
    param: [x, y]
    spmd_rule: {dims: "nk, nk -> n", sum: k, linear: [x, y]}
  kernel:
    func: blend
  backward: blend_grad
  samples:
    - {x: [5, 7], y: [5, 7], alpha: 1e-6}

- backward_op: blend_grad
  forward: blend (Tensor x, Tensor y, float alpha, float beta) -> Tensor(out)
  args: (Tensor x, Tensor y, Tensor out_grad, float alpha)
  output: Tensor(x_grad), Tensor(y_grad)
  kernel: {func: blend_grad}

- op: fit
  args: (Tensor value, Tensor like, int axis = -1)
  output: Tensor(out)
  infer_meta: {func: fit_shape}
  kernel: {func: fit}
  no_need_buffer: like
  backward: fit_grad

- backward_op: fit_grad
  forward: fit
  formula: |
    spread = out_grad * like.size
    value_grad = fit(spread, value, axis)
"""

FUNCTIONS = """\
def blend(x, y, alpha, beta): ...
def blend_infer_meta(x, y): ...
def blend_grad(x, y, out_grad, alpha): ...
def fit(value, like, axis): ...
def fit_shape(*args): ...
def anything(*args): ...
def anything_impl(*args): ...
"""


def edited(old, new, text=REGISTRY):
    assert old in text
    return text.replace(old, new, 1)


def load(folder, *texts, functions=FUNCTIONS, allow_missing=False, builtins=None):
    """Loads the texts as a.yaml, b.yaml and so on, with `functions` as the bound module.

    Nothing is built in, unless `builtins` is a Registry. Then it is, and so are FUNCTIONS.
    """
    names = [f"{letter}.yaml" for letter, _ in zip("abcdef", texts, strict=False)]
    for name, text in zip(names, texts, strict=True):
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    (folder / "bound.py").write_text(functions)
    stored = folder / "package" / "generated" / "registry.json"
    shelf, namespace = bind._Shelf(), {}
    if builtins is not None:
        store(builtins, stored)
        exec(FUNCTIONS, namespace)
    for name, value in namespace.items():
        shelf.add(bind.Found("builtin", name, value, True))
    with (
        chdir(folder),
        mock.patch.object(bind, "_builtins", lambda purpose: shelf),
        mock.patch.object(frontend, "stored_path", lambda: stored),
        mock.patch.object(sys, "dont_write_bytecode", True),
    ):
        try:
            return frontend.load_registry(names, ["bound"], allow_missing)
        finally:
            sys.modules.pop("bound", None)


def store(registry, path):
    entries = [
        {"name": name, "source": f"ops.yaml:{entry.position.line}", "entry": entry.data}
        for name, entry in registry.entries.items()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"version": 1, "entries": entries}))


def sound(folder, *texts, **options):
    """The registry, which must load without a word."""
    registry, diagnostics = load(folder, *texts, **options)
    assert [str(found) for found in diagnostics] == []
    return registry


def messages(folder, *texts, **options):
    registry, diagnostics = load(folder, *texts, **options)
    assert (registry is None) == any(found.severity == "error" for found in diagnostics)
    return [str(found).removeprefix("a.yaml:") for found in diagnostics]
