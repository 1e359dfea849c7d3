"""Plant the faults of tests/verify/planted.txt in copies of built-in entries, and verify those.

`python tests/planted_faults.py` runs them all.
"""

import copy
import json
import sys
import tempfile
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from gradsmith import verify
from gradsmith.runtime import Meta

# The check that has to catch each kind.
CHECKS = {
    "gradient": "gradient",
    "grad_kernel": "gradient",
    "rule": "sharding",
    "linear": "sharding",
    "infer_meta": "kernel",
}


class Planted(NamedTuple):
    kind: str
    op: str
    value: str


def listed():
    lines = (Path(__file__).parent / "verify/planted.txt").read_text("utf-8").splitlines()
    return [Planted(*line.split(" | ")) for line in lines if line and not line.startswith("#")]


@cache
def _builtins():
    stored = json.loads(files("gradsmith.generated").joinpath("registry.json").read_bytes())
    return {listing["name"]: listing["entry"] for listing in stored["entries"]}


def entries_of(op):
    """Copies of a built-in entry and of its chain of backward entries."""
    entries = [copy.deepcopy(_builtins()[op])]
    while "backward" in entries[-1]:
        entries.append(copy.deepcopy(_builtins()[entries[-1]["backward"]]))
    return entries


def plant(fault):
    entries = entries_of(fault.op)
    infer_meta = entries[0]["infer_meta"]
    if fault.kind == "gradient":
        entries[1]["formula"] = fault.value.replace("; ", "\n")
    elif fault.kind == "grad_kernel":
        entries[1]["kernel"]["func"] = fault.value
    elif fault.kind == "rule":
        infer_meta["spmd_rule"] = yaml.safe_load(fault.value)
        entries[0].pop("merge", None)  # it belongs to the rule that was replaced
    elif fault.kind == "linear":
        rule = infer_meta["spmd_rule"]
        rule = {"func": rule} if isinstance(rule, str) else rule
        infer_meta["spmd_rule"] = rule | {"linear": yaml.safe_load(fault.value)}
    else:
        infer_meta["func"] = fault.value
    return entries


def report_on(entries, folder):
    path = Path(folder, "planted.yaml")
    path.write_text(yaml.safe_dump(entries, sort_keys=False), "utf-8")
    return verify.run(path, bind="planted_faults", ops=entries[0]["op"])


def catches(fault, folder):
    """The errors of the check that should find this fault."""
    errors = report_on(plant(fault), folder).errors
    return [error for error in errors if error.check == CHECKS[fault.kind]]


def main():
    faults, missed = listed(), 0
    with tempfile.TemporaryDirectory() as folder:
        for fault in faults:
            errors = catches(fault, folder)
            missed += not errors
            print(f"{fault.kind} of {fault.op}: {errors[0].message if errors else 'MISSED'}")
    print(f"Caught {len(faults) - missed} of {len(faults)} planted faults.")
    return 1 if missed else 0


# The wrong functions that the list names.


def softmax_grad_of_the_diagonal(out, out_grad, axis):
    return out_grad * out * (1 - out)


def sigmoid_grad_that_overwrites(out, out_grad):
    out_grad *= out * (1 - out)
    return out_grad


def gather_grad_that_drops_repeats(x, index, out_grad, axis):
    x_grad = np.zeros(x.shape, out_grad.dtype)
    rows = index.reshape(-1) if index.ndim else index
    x_grad[(slice(None),) * (axis % x.ndim) + (rows,)] += out_grad
    return x_grad


def always_float32(x):
    return Meta(x.shape, np.dtype("float32"))


def always_float64(x):
    return Meta(x.shape, np.dtype("float64"))


def like_the_first(x, *_):
    return x


def like_the_first_member(x, *_):
    return x[0]


def keeps_the_last_dim(x, *_):
    return Meta(x.shape[:-1] if x.ndim > 2 else (*x.shape[:-1], 1), x.dtype)


def one_element(x):
    return Meta((1,), x.dtype)


def int32_indices(x, axis, *_):
    return Meta(tuple(np.delete(x.shape, axis)), np.dtype("int32"))


def stacked_in_front(x, axis):
    return Meta((len(x), *x[0].shape), x[0].dtype)


if __name__ == "__main__":
    sys.exit(main())
