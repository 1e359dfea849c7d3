"""An entry as it was written. Linking fills in what it leaves out."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ..diagnostics import Report
from ..model import Argument, Bound, Constant, Link, Output, Position
from .calls import Composite
from .formula import Script
from .nodes import Node, Word
from .python import Definition
from .rules import Dims, WrittenRow
from .signature import Clause

Words = tuple[Word, ...]
Params = tuple[Word | Constant, ...]


@dataclass(slots=True, eq=False)
class Draft:
    """A field is None or empty when its key is absent, and also when its value is faulty."""

    name: Word
    is_backward: bool
    keys: dict[str, Position] = field(default_factory=dict)  # those given, such as `kernel.func`
    faulty: set[str] = field(default_factory=set)  # keys whose values could not be read
    has_stray_key: bool = False  # so a key that seems to be missing may just be misplaced
    unknown_names: set[str] = field(default_factory=set)
    null_names: set[str] = field(default_factory=set)  # its arguments that are spelled as null
    data: dict[str, Any] = field(default_factory=dict)

    description: str = ""
    args: tuple[Argument, ...] | None = None
    outputs: tuple[Output, ...] | None = None
    size_names: Words = ()
    unnamed: tuple[int, ...] = ()  # the positions of the outputs without a name
    forward: Clause | None = None
    backward: Word | None = None
    formula: Script | None = None
    invoke: Script | None = None
    merge: Script | None = None
    flops: Script | None = None
    torch: Script | None = None
    composite: Composite | None = None
    reference: Word | None = None
    domain: tuple[tuple[Word, Bound], ...] = ()
    kernel: Word | None = None
    kernel_params: Params | None = None
    data_type: Params = ()
    backend: Params = ()
    layout: Params = ()
    infer_meta: Word | None = None
    infer_meta_params: Params | None = None
    local_shape: Word | None = None
    global_shape: Word | None = None
    rule: Word | None = None
    dims: Dims | None = None
    sum: Words = ()
    max: Words = ()
    min: Words = ()
    whole: Words = ()
    merged: Words = ()
    offsets: Words | None = None
    rows: tuple[WrittenRow, ...] = ()
    each: Words = ()
    linear: tuple[Words, ...] = ()
    optional: Words = ()
    intermediate: Words = ()
    no_need_buffer: Words = ()
    no_gradient: Words = ()
    promote: Words = ()
    floating: Words = ()
    skip_transform: Words = ()
    support_trans_dtype: Words = ()
    inplace: tuple[tuple[Word, Word], ...] = ()
    view: tuple[tuple[Word, Word], ...] = ()
    amp: Word | None = None
    amp_keeps: Words = ()
    amp_names: Words = ()
    methods: Words = ()
    operator: Word | None = None
    python: tuple[Definition, ...] = ()
    samples: Node | None = None

    # For a backward entry that has been laid over its forward.
    scope: dict[str, Argument] | None = None  # every name of the forward that it may use
    gradients: dict[str, int] = field(default_factory=dict)  # each one that it may return
    unsaved: dict[str, str] = field(default_factory=dict)  # name -> the op that says no_need_buffer
    links: dict[str, Link] = field(default_factory=dict)
    results: dict[str, int] = field(default_factory=dict)

    @property
    def script(self) -> Script | None:
        return self.invoke or self.formula

    @property
    def is_callable(self) -> bool:
        """Whether it is an op that a formula may name."""
        return not self.is_backward or ("kernel" in self.keys and "invoke" not in self.keys)

    def params(self, given: Params | None) -> tuple[str | Constant, ...]:
        """What a function is called with: the `param` list, or else all of `args`."""
        if given is None:
            return tuple(arg.name for arg in self.args or ())
        return tuple(item.text if isinstance(item, Word) else item for item in given)

    def unknown(
        self,
        report: Report,
        name: Word,
        message: str,
        valid: Collection[str],
        tolerable: bool = False,
    ) -> None:
        """Reports a name once, however many keys repeat it."""
        if name.text in self.unknown_names:
            return
        report.unknown(name.position, message, name.text, valid, tolerable=tolerable)
        if not (tolerable and report.lenient):
            self.unknown_names.add(name.text)


def texts(names: Words) -> tuple[str, ...]:
    """Each name once."""
    return tuple({name.text: None for name in names}) if names else ()
