"""Inputs and outputs that are named once, for many runs. They all lie in the host's memory."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._native import Error
from .description import type_name


class OrtValue:
    """An array. Whatever device is named, it stays on the host, from where a run copies it as needed."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        """On the CPU, it shares the array's memory."""
        return cls(numpy_obj if device_type == "cpu" else numpy_obj.copy())

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: DTypeLike, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        return cls(np.zeros(shape, element_type))

    def numpy(self) -> NDArray[Any]:
        return self._array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._array.astype(dtype or self._array.dtype, copy=bool(copy))

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        """Overwrites the elements with as many others of their type."""
        array = np.asarray(data)
        if (array.dtype, array.shape) != (self._array.dtype, self._array.shape):
            raise Error(
                f"a buffer of {self._array.dtype} {self._array.shape} cannot take {array.dtype} {array.shape}"
            )
        self._array[...] = array


def _value_at(address: int, device_type: str, element_type: DTypeLike, shape: Sequence[int]) -> OrtValue:
    if device_type != "cpu":
        raise Error(f"only the host's memory can be bound by its address, not that of '{device_type}'")
    dtype = np.dtype(element_type)
    memory = (ctypes.c_byte * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))


class IOBinding:
    """What `InferenceSession.run_with_iobinding` reads and writes."""

    def __init__(self) -> None:
        self._inputs: dict[str, OrtValue] = {}
        self._buffers: dict[str, OrtValue | None] = {}  # None where each run makes a new one
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = OrtValue(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the memory alive."""
        self._inputs[name] = _value_at(buffer_ptr, device_type, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output: in the caller's memory, or without `buffer_ptr` in a new array."""
        if buffer_ptr is None:
            self._buffers[name] = None
        elif element_type is None or shape is None:
            raise ValueError("buffer_ptr needs element_type and shape")
        else:
            self._buffers[name] = _value_at(buffer_ptr, device_type, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        """The last run's results, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """The host's memory needs no waiting for."""

    synchronize_outputs = synchronize_inputs

    def run_through(self, run: Callable[[list[str], Mapping[str, OrtValue]], list[OrtValue]]) -> None:
        """For the session, whose `run` maps the names of outputs and the inputs to new values."""
        if not self._buffers:
            raise Error("no output is bound; call bind_output")
        results = run(list(self._buffers), self._inputs)
        for index, buffer in enumerate(self._buffers.values()):
            if buffer is not None:
                buffer.update_inplace(results[index])
                results[index] = buffer
        self._results = results
