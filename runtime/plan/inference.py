"""What follows from the metadata of a call, whatever the layouts: dtype conversions and outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..base import dtypes
from ..base.errors import explain
from ..base.meta import UNKNOWN, DType, Meta, ShardInfo
from ..core.arguments import show, typed
from ..core.op import Op
from ..core.state import State
from ..core.tensor import Tensor, wrap
from ..layout.spec import NoData, Spec, each, members, pack, spec_of


class Inference:
    """`key` has the inputs' specs, and then the attributes that metadata depends on."""

    def __init__(self, op: Op, key: Any) -> None:
        self.op, self.key = op, key
        self.values = _decode(op, key)
        self.inputs = tuple(self.values[name] for name in op.inputs)
        self.layouts = [spec.layout for spec in members(self.inputs) if spec and spec.layout]
        self.casts = _conversions(op, self.values)
        self.outputs = self._infer_outputs()
        self.is_dynamic = any(spec and UNKNOWN in spec.shape for spec in members(self.outputs))

    def params(self, names: Iterable[Any], attributes: dict[str, Any]) -> list[Any]:
        """The arguments of an `infer_meta` function or a rule."""

        def param(name: Any) -> Any:
            if not isinstance(name, str):
                return name.value
            if name not in self.op.inputs:
                return attributes[name]
            return each(lambda s: Meta(s.shape, self.casts.get(name, s.dtype)), self.values[name])

        return [param(name) for name in names]

    def fault(self, error: Exception, attributes: dict[str, Any]) -> Exception:
        """`error` again, with the op's name and arguments."""
        values = self.values | attributes
        shown = (f"{name}={_show(values[name])}" for name in self.op.args if name in values)
        return explain(error, f"{self.op.name}({', '.join(shown)})")

    def _infer_outputs(self) -> tuple[Any, ...]:
        op = self.op
        assert op.infer_meta is not None
        try:
            result = op.infer_meta(*self.params(op.infer_meta_params, self.values))
            results = [result] if len(op.outputs) == 1 else result
            if isinstance(results, Meta) or len(results) != len(op.outputs):
                raise RuntimeError(f"infer_meta must return {len(op.outputs)} outputs: {result}")
            return tuple(each(_dense_spec, value) for value in results)
        except Exception as error:
            raise self.fault(error, {}) from error

    def shard_info(self, block: Callable[[Spec], Any], inputs: Any, outputs: Any) -> ShardInfo:
        by_name = dict(zip(self.op.inputs, inputs, strict=True))
        taken = [by_name[name] for name in self.op.kernel_params if name in by_name]
        return ShardInfo(*(tuple(each(block, v) for v in side) for side in (taken, outputs)))

    def without_data(self, state: State, outputs: Sequence[Any]) -> Any:
        def tensor(spec: Spec) -> Tensor:
            if self.is_dynamic:
                if state.dry:
                    error = RuntimeError("its shape depends on data, and a dry run has none")
                    raise self.fault(error, {})
                # A rank outside a local tensor's mesh only keeps the graph connected.
                spec = spec_of(tuple(map(abs, spec.shape)), spec.dtype, spec.layout)
            return wrap(NoData(), spec)

        return pack([each(tensor, value) for value in outputs])


def _show(value: Any) -> str:
    if type(value) is tuple and value and isinstance(value[0], Spec):
        return str(list(value))
    return repr(value) if isinstance(value, Spec) else show(value)


def _dense_spec(meta: Any) -> Spec:
    if not isinstance(meta, Meta):
        raise RuntimeError(f"infer_meta must return Meta(shape, dtype), not {meta!r}")
    return spec_of(tuple(map(int, meta.shape)), dtypes.as_dtype(meta.dtype))


def key_of(op: Op, inputs: Iterable[Any], attributes: Sequence[Any]) -> Any:
    """What generated code spells out for its op. `inputs` has a spec, a tuple of them, or None."""
    key = list(inputs)
    for name in op.keyed:
        value = attributes[op.attributes.index(name)]
        key.append(typed(value) if op.args[name].startswith("scalar") else value)
    return key[0] if len(key) == 1 else tuple(key)


def _decode(op: Op, key: Any) -> dict[str, Any]:
    names = (*op.inputs, *op.keyed)
    values = zip(names, (key,) if len(names) == 1 else key, strict=True)
    return {name: v[0] if op.args[name].startswith("scalar") else v for name, v in values}


def _conversions(op: Op, values: dict[str, Any]) -> dict[str, DType]:
    """The dtype that each input must be converted to, for those that lack it."""

    def found(names: Iterable[str]) -> list[DType]:
        given = members(values[name] for name in names if name not in op.skip_transform)
        return [spec.dtype for spec in given if spec is not None]

    wanted: dict[str, DType] = {}
    if common := found(op.promote):
        wanted = dict.fromkeys(op.promote, dtypes.promote(*common))
    for name in op.floating:
        if own := found([name]):
            dtype = wanted.get(name) or dtypes.promote(*own)
            wanted[name] = dtype if dtypes.is_inexact(dtype) else dtypes.float32
    if found(op.support_trans_dtype):
        picks = [pick for name in op.data_type for pick in _picked(op, name, values, wanted)]
        others = found(name for name in op.inputs if name not in op.support_trans_dtype)
        dtype = picks[0] if picks else dtypes.promote(*(others or found(op.inputs)))
        wanted |= dict.fromkeys(op.support_trans_dtype, dtype)
    return {name: dtype for name, dtype in wanted.items() if set(found([name])) - {dtype}}


def _picked(op: Op, name: Any, values: dict[str, Any], wanted: dict[str, DType]) -> list[DType]:
    """The dtype that one candidate of `data_type` gives, if it was given."""
    if not isinstance(name, str):
        return [dtypes.as_dtype(name.value)]
    if name in op.inputs:
        return [wanted.get(name, s.dtype) for s in members([values[name]]) if s is not None]
    return [values[name]] if isinstance(values[name], np.dtype) else []


def gradient_metas(*inputs: Any) -> Any:
    """The `infer_meta` of a backward entry that names none: each gradient is like its input."""
    return pack(inputs)
