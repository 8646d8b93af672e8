"""Writes TFLite files operator by operator, for spellings that the converter does not produce on demand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from numpy.typing import DTypeLike, NDArray

SCHEMA_VERSION = 3
LARGEST_NARROW_CODE = 127
ALIGNMENT = 64
FIRST_VERSIONS = {"BROADCAST_TO": 2}


def table(kind: str, /, **fields: Any) -> Any:
    """One of the schema's tables, such as `table("Conv2DOptions", strideW=2)`."""
    return getattr(schema, f"{kind}T")(**fields)


def flex_options(operation: str, node_def: bytes) -> bytes:
    """The options of a Flex operator: its name and its NodeDef, both as strings."""
    placeholder = "?" * len(node_def)  # FlexBuffers' writer takes only text
    return bytes(flexbuffers.Dumps([operation, placeholder])).replace(placeholder.encode(), node_def)


@dataclass
class Scaling:
    """real = (integer - zero_point) * scale, with one of each, or one for each position along `axis`."""

    scale: Sequence[float]
    zero_point: Sequence[int]
    axis: int = 0


@dataclass
class Subgraph:
    file: File
    index: int
    tensors: list[Any] = field(default_factory=list)
    operators: list[Any] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)

    def tensor(
        self,
        shape: Sequence[int] = (),
        dtype: DTypeLike = np.float32,
        name: str = "",
        scaling: Scaling | None = None,
        **fields: Any,
    ) -> int:
        """A size of -1 is open. `fields` are the schema's, and override the others."""
        tensor = {
            "name": name or f"t{len(self.tensors)}",
            "shape": [abs(size) for size in shape],
            "shapeSignature": list(shape) if -1 in shape else None,
            "type": getattr(schema.TensorType, np.dtype(dtype).name.upper()),
        }
        if scaling:
            tensor["quantization"] = table(
                "QuantizationParameters",
                scale=list(scaling.scale),
                zeroPoint=list(scaling.zero_point),
                quantizedDimension=scaling.axis,
            )
        self.tensors.append(table("Tensor", **tensor | fields))
        return len(self.tensors) - 1

    def input(self, shape: Sequence[int], dtype: DTypeLike = np.float32, name: str = "", **more: Any) -> int:
        self.inputs.append(self.tensor(shape, dtype, name or f"x{len(self.inputs)}", **more))
        return self.inputs[-1]

    def constant(self, array: NDArray[Any], shape: Sequence[int] | None = None, **more: Any) -> int:
        self.file.buffers.append(array.tobytes())
        shape = array.shape if shape is None else shape
        return self.tensor(shape, array.dtype, buffer=len(self.file.buffers) - 1, **more)

    def operator(self, kind: str, inputs: Sequence[int], outputs: Sequence[int], options: Any = None) -> None:
        """`options` are a table for a built-in operator, and bytes for a custom one."""
        operator = table("Operator", opcodeIndex=self.file.code(kind), inputs=inputs, outputs=outputs)
        options_kind = type(options).__name__.removesuffix("T")
        if isinstance(options, bytes):
            operator.customOptions = list(options)
        elif hasattr(schema.BuiltinOptions, options_kind):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options_kind)
            operator.builtinOptions = options
        elif options is not None:
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, options_kind)
            operator.builtinOptions2 = options
        self.operators.append(operator)

    def apply(self, kind: str, *inputs: int, options: Any = None, **output: Any) -> int:
        """Adds an operator with one output, which `output` describes as it would to `tensor`."""
        result = self.tensor(**output)
        self.operator(kind, inputs, [result], options)
        return result

    def sign(self, key: str, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> None:
        aliases = [
            [table("TensorMap", name=name, tensorIndex=tensor) for name, tensor in ports.items()]
            for ports in (inputs, outputs)
        ]
        self.file.signatures.append(
            table(
                "SignatureDef",
                signatureKey=key,
                subgraphIndex=self.index,
                inputs=aliases[0],
                outputs=aliases[1],
            )
        )


class File:
    def __init__(self) -> None:
        self.subgraphs: list[Subgraph] = []
        self.buffers = [b""]
        self.codes: dict[str, Any] = {}
        self.signatures: list[Any] = []

    def subgraph(self) -> Subgraph:
        self.subgraphs.append(Subgraph(self, len(self.subgraphs)))
        return self.subgraphs[-1]

    def code(self, kind: str) -> int:
        """The position of an operator's code. A name that is not a built-in's is a custom operator's."""
        code = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        entry = table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, LARGEST_NARROW_CODE))
        entry.customCode = kind if code == schema.BuiltinOperator.CUSTOM else None
        entry.version = FIRST_VERSIONS.get(kind, 1)
        self.codes.setdefault(kind, entry)
        return list(self.codes).index(kind)

    def to_bytes(self, buffers_outside: bool = False) -> bytes:
        """Models above 2 GB keep their buffers outside the flatbuffer, after it."""
        if not buffers_outside:
            return self._pack([table("Buffer", data=np.frombuffer(data, np.uint8)) for data in self.buffers])
        buffers = [
            table("Buffer", offset=1, size=len(data)) if data else table("Buffer") for data in self.buffers
        ]
        content = bytearray(self._pack(buffers))
        for buffer, data in zip(buffers, self.buffers, strict=True):
            content += bytes(-len(content) % ALIGNMENT)
            buffer.offset = len(content) if data else 0
            content += data
        header = self._pack(buffers)
        return header + content[len(header) :]

    def _pack(self, buffers: list[Any]) -> bytes:
        model = table(
            "Model",
            version=SCHEMA_VERSION,
            operatorCodes=list(self.codes.values()),
            subgraphs=[
                table(
                    "SubGraph", tensors=s.tensors, inputs=s.inputs, outputs=s.outputs, operators=s.operators
                )
                for s in self.subgraphs
            ],
            buffers=buffers,
            signatureDefs=self.signatures,
        )
        builder = flatbuffers.Builder(sum(map(len, self.buffers)) + 2**16)
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
