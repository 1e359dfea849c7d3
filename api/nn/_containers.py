"""Layers that only hold others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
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

    def insert(self, index: int, sublayer: Layer) -> None:
        layers = list(self)
        layers.insert(index, sublayer)
        for position, layer in enumerate(layers):
            self.add_sublayer(str(position), layer)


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

    def append(self, parameter: Parameter) -> Self:
        self.add_parameter(str(len(self)), parameter)
        return self
