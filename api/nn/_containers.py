"""Layers that only hold others."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, ValuesView
from typing import Any, Self

from ._layer import Layer
from ._parameter import Parameter


class _Layers(Layer):
    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Layer]:
        return self.children()

    def _key(self, index: int | str) -> str:
        if isinstance(index, str):
            return index
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} layers")
        return list(self._sub_layers)[index]

    def __setitem__(self, index: int | str, layer: Layer) -> None:
        self.add_sublayer(self._key(index), layer)

    def append(self, sublayer: Layer) -> Self:
        self.add_sublayer(str(len(self)), sublayer)
        return self

    def insert(self, index: int, sublayer: Layer) -> None:
        """Add a layer before that position. All are then named by their positions."""
        layers = list(self)
        layers.insert(index, sublayer)
        self._renumber(layers)

    def __delitem__(self, index: int | slice) -> None:
        layers = list(self)
        del layers[index]
        self._renumber(layers)

    def _renumber(self, layers: list[Layer]) -> None:
        for name in list(self._sub_layers):
            vars(self).pop(name, None)
        self._sub_layers.clear()
        self.extend(layers)

    def extend(self, sublayers: Iterable[Layer]) -> Self:
        for layer in list(sublayers):
            self.append(layer)
        return self


class Sequential(_Layers):
    """Calls its layers in turn. Each is given alone, or as a pair of a name and a layer."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        for layer in layers[0].items() if layers and isinstance(layers[0], dict) else layers:
            if isinstance(layer, (tuple, list)) and len(layer) == 2 and isinstance(layer[0], str):
                self.add_sublayer(*layer)
            else:
                self.append(layer)

    def __getitem__(self, index: int | str | slice) -> Layer:
        if isinstance(index, slice):
            return Sequential(*list(self.named_children())[index])
        return self._sub_layers[self._key(index)]

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input


class LayerList(_Layers):
    """A list of layers that belong to its owner."""

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(sublayers or ())

    def _name_scope(self, name: str) -> None:
        # A list is never called, so its members carry its name.
        super()._name_scope(name)
        for key, layer in self.named_children():
            layer._name_scope(f"{name}.{key}")

    def add_sublayer(self, name: str, sublayer: Layer) -> Layer:
        super().add_sublayer(name, sublayer)
        if self._scope.name:
            sublayer._name_scope(f"{self._scope.name}.{name}")
        return sublayer

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self._sub_layers[self._key(index)]
        part = LayerList()
        # Not through `append`, which would rename the members.
        part._sub_layers.update({str(i): layer for i, layer in enumerate(list(self)[index])})
        return part


class ParameterList(Layer):
    """A list of parameters that belong to its owner."""

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        for parameter in () if parameters is None else parameters:
            self.append(parameter)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._parameters.values())

    def __getitem__(self, index: int) -> Parameter:
        return list(self)[index]

    def __setitem__(self, index: int, parameter: Parameter) -> None:
        self.add_parameter(list(self._parameters)[index], parameter)

    def append(self, parameter: Parameter) -> Self:
        self.add_parameter(str(len(self)), parameter)
        return self


class _Dict(Layer):
    """What the two dicts share. Members are attributes, so a key must not hide one of Layer's."""

    def _held(self) -> dict[str, Any]:
        raise NotImplementedError

    def _checked(self, key: str) -> str:
        if key not in self and hasattr(self, key):
            raise KeyError(f"{key!r} is an attribute of {type(self).__name__}; use another key")
        return key

    def __setitem__(self, key: str, member: Any) -> None:
        raise NotImplementedError

    def __getitem__(self, key: str) -> Any:
        return self._held()[key]

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __len__(self) -> int:
        return len(self._held())

    def __iter__(self) -> Iterator[str]:
        return iter(self._held())

    def __contains__(self, key: object) -> bool:
        return key in self._held()

    def keys(self) -> KeysView[str]:
        return self._held().keys()

    def values(self) -> ValuesView[Any]:
        return self._held().values()

    def items(self) -> ItemsView[str, Any]:
        return self._held().items()

    def pop(self, key: str) -> Any:
        member = self[key]
        delattr(self, key)
        return member

    def clear(self) -> None:
        for key in list(self):
            self.pop(key)

    def update(self, members: Any) -> None:
        for key, member in dict(members).items():
            self[key] = member


class LayerDict(_Dict):
    """A dict of layers that belong to its owner."""

    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        self.update(sublayers or ())

    def _held(self) -> dict[str, Any]:
        return self._sub_layers

    def __setitem__(self, key: str, member: Layer) -> None:
        self.add_sublayer(self._checked(key), member)


class ParameterDict(_Dict):
    """A dict of parameters that belong to its owner."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or ())

    def _held(self) -> dict[str, Any]:
        return self._parameters

    def __setitem__(self, key: str, member: Parameter) -> None:
        self.add_parameter(self._checked(key), member)
