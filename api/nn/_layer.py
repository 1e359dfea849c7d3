"""The base of all layers."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from gradsmith._functions.settings import get_default_dtype
from gradsmith._scopes import name_struct
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import DTypeLike, show
from gradsmith.runtime.core.modes import active_modes
from gradsmith.runtime.core.node import HookHandle, tick
from gradsmith.runtime.primitives.identity import convert

from ._homes import assigned, note_home
from ._loading import cast_for_saving, load_into
from ._parameter import Parameter, create_parameter, unique_name


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Layer:
    """Subclass it and define `forward`. Parameters and layers that are attributes belong to it."""

    _save_dtype: DTypeLike = None  # set by `amp.decorate`

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike = None) -> None:
        # Members are plain attributes too, so reading one costs nothing extra.
        self._parameters: dict[str, Parameter] = {}
        self._sub_layers: dict[str, Layer] = {}
        self._buffers: dict[str, Tensor] = {}
        self._persistent: set[str] = set()
        self._pre_hooks: dict[int, Any] = {}
        self._post_hooks: dict[int, Any] = {}
        self._scope = name_struct("")
        kind = "".join(f"_{c}" if c.isupper() else c for c in type(self).__name__).lstrip("_")
        self._full_name = unique_name(name_scope or kind.lower().replace("2_d", "2d"))
        self._dtype = dtype or get_default_dtype()
        self.training = True

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        with self._scope:
            if not (self._pre_hooks or self._post_hooks):
                return self.forward(*inputs, **keywords)
            for hook in list(self._pre_hooks.values()):
                if (changed := hook(self, inputs)) is not None:
                    inputs = changed if isinstance(changed, tuple) else (changed,)
            out = self.forward(*inputs, **keywords)
            for hook in list(self._post_hooks.values()):
                if (changed := hook(self, inputs, out)) is not None:
                    out = changed
            return out

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(layer, inputs)` before `forward`. What it returns replaces the inputs."""
        self._pre_hooks[key := tick()] = hook
        return HookHandle(self._pre_hooks, key)

    def register_forward_post_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(layer, inputs, out)` after `forward`. What it returns replaces the output."""
        self._post_hooks[key := tick()] = hook
        return HookHandle(self._post_hooks, key)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_buffers" in vars(self):
            for mode in () if isinstance(value, (Parameter, Layer)) else active_modes():
                mode.on_assign(vars(self), name, value)
                mode.on_assign(self._buffers, name, value)
            if isinstance(value, Tensor):
                is_state = name in self._parameters or name in self._persistent
                value = assigned(vars(self).get(name) if is_state else None, value)
            self._register(name, value)
        elif isinstance(value, (Tensor, Layer)):
            raise ValueError(f"{type(self).__name__} must call super().__init__() to own {name!r}")
        object.__setattr__(self, name, value)

    def _register(self, name: str, value: Any) -> None:
        home: dict[str, Any] | None = None
        if isinstance(value, Parameter):
            home = self._parameters
        elif name in self._parameters and value is not None:
            raise TypeError(
                f"{name!r} is a parameter, and {show(value)} is not; "
                "call its set_value(), or assign a Parameter"
            )
        elif isinstance(value, Layer):
            home = self._sub_layers
            value._name_scope(name)
        elif isinstance(value, Tensor):
            home = self._buffers
        for members in (self._parameters, self._sub_layers, self._buffers):
            if members is not home:
                members.pop(name, None)
        if home is not None:
            home[name] = value
            if home is not self._buffers or name in self._persistent:
                note_home(value, self, name)

    def __setstate__(self, state: Any) -> None:
        fields, slots = state if isinstance(state, tuple) else (state, {})
        vars(self).update(fields)
        for name, value in slots.items():
            object.__setattr__(self, name, value)
        for members in (self._parameters, self._sub_layers, self._buffers):
            for name, member in members.items():
                note_home(member, self, name)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._register(name, None)

    if TYPE_CHECKING:  # members may be added by name

        def __getattr__(self, name: str) -> Any: ...

    def _name_scope(self, name: str) -> None:
        self._scope = name_struct(name)

    def full_name(self) -> str:
        return self._full_name

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: Any = None,
        dtype: DTypeLike = None,
        is_bias: bool = False,
        default_initializer: Callable[[Tensor], object] | None = None,
    ) -> Any:
        """A new parameter, or None if `attr` is False. Assign it to an attribute to own it."""
        if attr is False:
            return None
        name = unique_name(f"{self._full_name}.{'b' if is_bias else 'w'}")
        return create_parameter(
            shape, dtype or self._dtype, name, attr, is_bias, default_initializer
        )

    def add_parameter(self, name: str, parameter: Parameter | None) -> Parameter | None:
        if not isinstance(parameter, Parameter | None):
            raise TypeError(f"add_parameter takes a Parameter, not {show(parameter)}")
        setattr(self, name, parameter)
        return parameter

    def add_sublayer(self, name: str, sublayer: Layer) -> Layer:
        if not isinstance(sublayer, Layer):
            raise TypeError(f"a sublayer must be a Layer, not {show(sublayer)}")
        setattr(self, name, sublayer)
        return sublayer

    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Own a tensor that is not trained. If persistable, it is in the state dict."""
        if not isinstance(tensor, Tensor | None):
            raise TypeError(f"a buffer must be a Tensor, not {show(tensor)}")
        (self._persistent.add if persistable else self._persistent.discard)(name)
        setattr(self, name, tensor)

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        return iter(list(self._sub_layers.items()))

    def children(self) -> Iterator[Layer]:
        return (layer for _, layer in self.named_children())

    def _walk(self, prefix: str) -> Iterator[tuple[str, Layer]]:
        yield prefix, self
        for name, layer in self.named_children():
            yield from layer._walk(_joined(prefix, name))

    def _members(self, kind: str, prefix: str, deep: bool) -> Iterator[tuple[str, Any]]:
        for path, layer in self._walk(prefix) if deep else [(prefix, self)]:
            for name, member in list(getattr(layer, kind).items()):
                yield _joined(path, name), member

    def named_sublayers(
        self, prefix: str = "", include_self: bool = False, *, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Layer]]:
        found = _once(self._walk(prefix)) if remove_duplicate else self._walk(prefix)
        return (pair for pair in found if include_self or pair[1] is not self)

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        return [layer for _, layer in self.named_sublayers("", include_self)]

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return _once(self._members("_parameters", prefix, include_sublayers))

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """Each parameter once, however many layers share it."""
        return [parameter for _, parameter in self.named_parameters("", include_sublayers)]

    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return _once(self._members("_buffers", prefix, include_sublayers))

    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        return [buffer for _, buffer in self.named_buffers("", include_sublayers)]

    def apply(self, fn: Callable[[Layer], object]) -> Self:
        """Call `fn` on every layer, children first."""
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self

    def train(self) -> Self:
        return self.apply(lambda layer: setattr(layer, "training", True))

    def eval(self) -> Self:
        return self.apply(lambda layer: setattr(layer, "training", False))

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        for parameter in self.parameters():
            parameter.clear_grad(set_to_zero)

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert the float parameters and buffers. They stay the same objects."""
        goal = dtypes.as_dtype(dtype)
        for tensor in (*self.parameters(), *self.buffers()):
            if dtypes.is_inexact(tensor.dtype):
                convert(tensor, goal, type_of(tensor).layout, "astype")
        return self.apply(lambda layer: setattr(layer, "_dtype", dtype))

    def float(self) -> Self:
        return self.astype("float32")

    def float16(self) -> Self:
        return self.astype("float16")

    def bfloat16(self) -> Self:
        return self.astype("bfloat16")

    def to(self, device: str | None = None, dtype: DTypeLike = None) -> Self:
        if device not in (None, "cpu"):
            raise ValueError(f"the only device is 'cpu', not {device!r}; pass a dtype by keyword")
        return self if dtype is None else self.astype(dtype)

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and persistable buffers themselves, by their dotted attribute paths."""
        state = self._own_state()
        if self._save_dtype is None:
            return state
        # Ties stay ties.
        copies = {
            id(tensor): cast_for_saving(tensor, self._save_dtype) for tensor in state.values()
        }
        return {key: copies[id(tensor)] for key, tensor in state.items()}

    def _own_state(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for path, layer in self._walk(""):
            kept = {name: b for name, b in layer._buffers.items() if name in layer._persistent}
            state |= {_joined(path, name): t for name, t in (layer._parameters | kept).items()}
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> tuple[list[str], list[str]]:
        """Load tensors or arrays in place. Return the missing keys and the unexpected ones."""
        own = self.state_dict() if self._save_dtype is None else self._own_state()
        load_into(own, state_dict)
        missing = [key for key in own if key not in state_dict]
        if missing:
            warnings.warn(f"set_state_dict: the state lacks {', '.join(missing)}", stacklevel=2)
        return missing, [key for key in state_dict if key not in own]

    set_dict = load_dict = set_state_dict

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={list(p.shape)}" for name, p in self._parameters.items())

    def __repr__(self) -> str:
        lines = [f"\n({name}): {layer!r}" for name, layer in self.named_children()]
        inner = "".join(lines).replace("\n", "\n  ") + "\n" * bool(lines)
        return f"{type(self).__name__}({self.extra_repr()}{inner})"


def _once(pairs: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, member in pairs:
        if id(member) not in seen:
            seen.add(id(member))
            yield name, member
