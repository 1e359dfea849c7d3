"""What an audit returns."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field

import torch
from torch.distributed.tensor import Placement

from ._script import script
from ._trial import Fault, Kind


@dataclass(frozen=True)
class Finding:
    """A small call that goes wrong under DTensor.

    `placements` has a tuple for each of the `inputs`, with a placement for each axis of `mesh`.
    `script` shows the fault with PyTorch alone, on real processes, and fails while it is there.
    """

    kind: Kind
    mesh: tuple[int, ...]
    placements: tuple[tuple[Placement, ...], ...]
    inputs: dict[str, torch.Tensor] = field(repr=False, compare=False)
    message: str
    script: str = field(repr=False)

    def __str__(self) -> str:
        inputs = [
            f"{name} {list(tensor.shape)} {', '.join(map(_word, row))}"
            for (name, tensor), row in zip(self.inputs.items(), self.placements, strict=True)
            if len(self.inputs) <= 4 or not all(p.is_replicate() for p in row)
        ]
        inputs += ["the other inputs R" if inputs else "all inputs R"] * (
            len(inputs) < len(self.inputs)
        )
        head = f"{self.kind} on {' x '.join(map(str, self.mesh))} ranks, with {'; '.join(inputs)}"
        return f"{head}\n{textwrap.indent(self.message, '  ')}"


@dataclass(frozen=True)
class Report:
    """`cases` were run, and `refused` of them raised. `notes` say what was not compared."""

    cases: int
    refused: int
    findings: list[Finding]
    notes: list[str]

    @property
    def ok(self) -> bool:
        """Whether nothing differs in silence. A refusal leaves this true."""
        return all(finding.kind == "raises" for finding in self.findings)

    def __str__(self) -> str:
        verdict = "no silent difference" if self.ok else "DTensor differs from plain PyTorch"
        head = f"{verdict}: {self.cases} cases, {self.refused} refused, PyTorch {torch.__version__}"
        return "\n".join([head, *map(str, self.findings), *(f"note: {n}" for n in self.notes)])


def finding(fault: Fault) -> Finding:
    case = fault.case
    inputs = dict(zip(case.dense.subject.names, case.dense.tensors, strict=True))
    return Finding(fault.kind, case.mesh, case.placements, inputs, _message(fault), script(fault))


def _message(fault: Fault) -> str:
    error = textwrap.shorten(str(fault.error), 240)
    if fault.kind == "raises":
        return f"{'backward' if fault.in_backward else 'forward'}, {error}"
    got, want = fault.got, fault.want
    if got is None:
        reason = f"has shards that make no tensor ({error})" if fault.error else "is missing"
        return f"{fault.label} {reason}"
    if not fault.is_numeric:
        return (
            f"{fault.label} is {got.dtype} {list(got.shape)}, not {want.dtype} {list(want.shape)}"
        )
    if want.numel() <= 8:
        return f"{fault.label} is {_numbers(got)}, not {_numbers(want)}"
    distance = (got.to(torch.complex128) - want.to(torch.complex128)).abs()
    worst = distance.masked_fill(got == want, 0).nan_to_num(torch.inf).argmax()
    place = tuple(map(int, torch.unravel_index(worst, want.shape)))
    return f"{fault.label}{list(place)} is {_numbers(got[place])}, not {_numbers(want[place])}"


def _numbers(tensor: torch.Tensor) -> str:
    if tensor.ndim:
        return f"[{', '.join(map(_numbers, tensor))}]"
    value = tensor.item()
    return str(value) if isinstance(value, int) else f"{value:.6g}"


def _word(placement: Placement) -> str:
    return f"S{placement.dim}" if placement.is_shard() else "P" if placement.is_partial() else "R"
