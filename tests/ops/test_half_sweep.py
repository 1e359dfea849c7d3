"""Every op and its gradient in half precision, against float64 on the same values.

`verify` finds what is not finite or far off in any op. The built-in ones are held to two roundings.
"""

import numpy as np
import pytest
from ml_dtypes import finfo

import gradsmith as gs
from gradsmith.generated import _package
from gradsmith.runtime import dtypes
from gradsmith.runtime.comm import seeds
from gradsmith.runtime.layout.spec import members
from gradsmith.verify._samples import Literal, tensor_of

MAGNITUDES = {"small": 2.0**-9, "ordinary": 1.0, "large": 300.0}
# The least size that an error is measured against, where float32 or PyTorch's is no smaller.
FLOORS = {
    ("sigmoid", "gradient"): 1,  # these come from the saved output, which saturates
    ("softmax", "gradient"): 1,
    ("gumbel_softmax", "gradient"): 1,
    ("recurrence", "gradient"): 1e-4,  # its gates saturate in float32
    ("tanh_shrink", "output"): 1e-6,  # x - tanh(x) cancels in float32 too
}


def records():
    names = (name for name, module in _package.modules.items() if name == module)
    return [op for op in map(_package.op, names) if op.samples]


def drawn(value, dtype, magnitude, rng):
    """An array for a tensor of a sample. Float ones become `dtype`, and drawn ones are scaled."""
    tensor = tensor_of(value)
    array = tensor.draw(rng)
    if isinstance(tensor, Literal):
        magnitude = 1
    elif tensor.high <= 1:  # probabilities, and the like
        magnitude = min(magnitude, 1)
    is_float = dtypes.category(array.dtype) == dtypes.FLOAT
    return np.asarray(array * magnitude).astype(dtype) if is_float else array


def arguments(op, sample, dtype, magnitude):
    rng, found = np.random.default_rng(0), dict(sample)
    for name in op.inputs:
        value = sample.get(name)
        if op.args[name] == "tensors" and value is not None:
            found[name] = [drawn(member, dtype, magnitude, rng) for member in value]
        elif isinstance(value, (list, dict)):
            found[name] = drawn(value, dtype, magnitude, rng)
        elif name in op.optional:
            found[name] = value
    return found


def results(op, arrays, dtype, stored):
    """The outputs, and then the gradients, of a call in `dtype`."""
    leaves = []

    def tensor(value):
        if type(value) is list:
            return list(map(tensor, value))
        if not isinstance(value, np.ndarray) or value.dtype != stored:
            return gs.to_tensor(value) if isinstance(value, np.ndarray) else value
        leaves.append(gs.to_tensor(value.astype(dtype), stop_gradient=bool(op.writes)))
        return leaves[-1]

    given = {name: tensor(value) if name in op.inputs else value for name, value in arrays.items()}
    with seeds.stream(0):
        outputs = [out for out in members(op.results(op.function(**given))) if out is not None]
    ends, rng = [out for out in outputs if not out.stop_gradient], np.random.default_rng(1)
    pulls = [np.asarray(rng.uniform(-2, 2, out.shape)).astype(stored) for out in ends]
    pulls = [gs.to_tensor(p.astype(out.dtype)) for p, out in zip(pulls, ends, strict=True)]
    grads = gs.grad(ends, leaves, pulls, allow_unused=True) if ends and leaves else []
    named = {f"output {at}": out for at, out in enumerate(outputs)}
    return named | {f"gradient {at}": g for at, g in enumerate(grads) if g is not None}


def error(got, want, dtype, is_gradient, least):
    """In roundings of `dtype`: of each element of an output, and of a gradient's largest."""
    info, largest = finfo(dtype), float(finfo(dtype if got.itemsize == 2 else "float32").max)
    got, want = got.astype("complex128"), want.astype("complex128")
    with np.errstate(all="ignore"):
        fits = np.abs(want) < 0.99 * largest
        if np.isfinite(got[~fits & ~(np.abs(want) < 1.01 * largest)]).any():
            return np.inf
        got, want = got[fits], want[fits]
        sizes = np.abs(want)
        floor = max(sizes.max(initial=0) * (1 if is_gradient else 2**-8), least)
        units = np.maximum(np.maximum(sizes, floor), float(info.smallest_normal)) * float(info.eps)
        return np.nan_to_num(np.abs(got - want) / units, nan=np.inf).max(initial=0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("op", records(), ids=lambda op: op.name)
def test_half_precision_is_float64_rounded(op, dtype):
    dtype, faults = dtypes.as_dtype(dtype), []
    for sample in op.samples:
        for size, magnitude in MAGNITUDES.items():
            arrays = arguments(op, sample, dtype, magnitude)
            exact, overflowed = results(op, arrays, dtypes.float64, dtype), False
            for name, got in results(op, arrays, dtype, dtype).items():
                got, want, kind = got.numpy(), exact[name].numpy(), name.split()[0]
                assert got.dtype in (dtype, dtypes.float32, dtypes.complex64, want.dtype)
                if kind == "gradient" and overflowed:
                    continue  # it may be computed from the output
                overflowed |= kind == "output" and (np.isinf(got) & np.isfinite(want)).any()
                least = FLOORS.get((op.name, kind), 0)
                found = error(got, want, dtype, kind == "gradient", least)
                if found > 2:
                    faults.append(f"{size} {name}: {found:.3g}")
    assert not faults, sorted(set(faults))
