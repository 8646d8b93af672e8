"""The arguments of `load`, in the forms that the extension module takes."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from . import _native

_Step: TypeAlias = str | float | Iterable[float] | None
Recipe: TypeAlias = str | Mapping[str, _Step]
Labels: TypeAlias = str | os.PathLike[str] | Sequence[str] | Mapping[int, str] | Mapping[str, int]

_ANY_SIZE = -1


def _sizes(shape: Sequence[int | str | None]) -> list[int]:
    if isinstance(shape, str):
        raise TypeError("a shape is a sequence of sizes")
    return [_ANY_SIZE if size is None or isinstance(size, str) else size for size in shape]


def _one_or_many(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "shapes": lambda shapes: {name: _sizes(shape) for name, shape in shapes.items()},
    "ranges": lambda ranges: {name: _native.ShapeRange(*bounds) for name, bounds in ranges.items()},
    "outputs": _one_or_many,
    "plugins": lambda plugins: [os.path.abspath(library) for library in _one_or_many(plugins)],
    "layer_precisions": lambda layers: [_native.LayerPrecision(*entry) for entry in layers.items()],
}


def make(**arguments: Any) -> _native.Options:
    """An argument that is None keeps its default."""
    options = _native.Options()
    for name, value in arguments.items():
        if value is None:
            continue
        try:
            setattr(options, name, _CONVERSIONS[name](value) if name in _CONVERSIONS else value)
        except (TypeError, AttributeError):
            # The extension's own message does not say which argument is meant.
            raise TypeError(f"{name} cannot be {reprlib.repr(value)}; see help(strop.load)") from None
    return options


def _spell(name: str, value: _Step) -> str:
    """An option of a recipe, as the command line takes it."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ("x" if name == "size" else ",").join(map(str, value))
    return "none" if value is None else str(value)


def _class_names(labels: Labels) -> list[str]:
    if isinstance(labels, str | os.PathLike):
        return _native.read_labels(labels)
    if not isinstance(labels, Mapping):
        return list(labels)
    # Either side may be the indices, which are text where the dict came from JSON.
    indices = [str(index) for index in range(len(labels))]
    for keys, names in [(labels.keys(), labels.values()), (labels.values(), labels.keys())]:
        name_of = dict(zip(map(str, keys), names, strict=True))
        if name_of.keys() == set(indices) and all(isinstance(name, str) for name in names):
            return [str(name_of[index]) for index in indices]
    raise ValueError(f"a dict of labels must pair a name with each index from 0 to {len(labels) - 1}")


def metadata(recipe: Recipe | None, labels: Labels | None, scores: str | None) -> dict[str, str]:
    steps = {"recipe": recipe} if isinstance(recipe, str) else recipe or {}
    entries = _native.expand_recipe({name: _spell(name, value) for name, value in steps.items()})
    if labels is not None:
        entries |= _native.labels_as_metadata(_class_names(labels))
    if scores is not None:
        entries["scores"] = scores
    return entries
