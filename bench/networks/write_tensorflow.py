"""Writes a recorded network as a frozen GraphDef (NHWC), and converts that to TFLite."""

from __future__ import annotations

from pathlib import Path

import tensorflow as tf

from builder import Value, channels_last_weight

BINARY = {"add": tf.add, "sub": tf.subtract, "mul": tf.multiply, "div": tf.realdiv}
UNARY = {"relu": tf.nn.relu, "tanh": tf.tanh, "sigmoid": tf.sigmoid, "abs": tf.abs, "softmax": tf.nn.softmax}


def _translate(v: Value, inputs: list[tf.Tensor]) -> tf.Tensor:
    a, x = v.attrs, inputs[0]
    padding = "SAME" if a.get("same") else "VALID"
    match v.op:
        case "conv":
            if not a["same"] and any(map(any, a["pads"])):
                x = tf.pad(x, [(0, 0), *a["pads"], (0, 0)])
            return tf.nn.bias_add(
                tf.nn.conv2d(x, a["weight"].transpose(2, 3, 1, 0), a["strides"], padding), a["bias"]
            )
        case "depthwise":
            return tf.nn.depthwise_conv2d(x, a["weight"].transpose(2, 3, 0, 1), [1] * 4, padding)
        case "conv_transpose":
            shape = tf.stack([tf.shape(x)[0], *v.shape[1:], v.shape[0]])
            y = tf.nn.conv2d_transpose(x, a["weight"].transpose(2, 3, 1, 0), shape, (2, 1))
            return tf.nn.bias_add(y, a["bias"])
        case "pool":
            return (tf.nn.max_pool2d if a["kind"] == "max" else tf.nn.avg_pool2d)(
                x, a["kernel"], a["strides"], padding
            )
        case "batch_norm":
            return tf.compat.v1.nn.fused_batch_norm(x, *a["stats"], epsilon=1e-3, is_training=False)[0]
        case "dense":
            return tf.nn.bias_add(tf.matmul(x, channels_last_weight(v)), a["bias"])
        case "scale":
            return x * a["weight"]
        case "unary":
            return UNARY[a["kind"]](x)
        case "binary":
            return BINARY[a["kind"]](x, a.get("scalar", inputs[-1]))
        case "concat":
            return tf.concat(inputs, -1)
        case "flatten" | "reshape":
            return tf.reshape(x, tf.stack([tf.shape(x, name="shape")[0], *v.shape]))
        case "sum_last":
            return tf.reduce_sum(x, -1)
    raise ValueError(v.op)


def write(steps: list[Value], path: Path, batch: int = 1) -> None:
    """Writes `path` (.pb) and its .tflite twin. The GraphDef leaves the batch size open."""
    tensors: dict[Value, tf.Tensor] = {}
    with tf.Graph().as_default() as graph:
        for v in steps:
            if v.op == "input":
                tensors[v] = tf.compat.v1.placeholder(tf.float32, (None, *v.shape[1:], v.shape[0]), v.name)
            else:
                with tf.name_scope(v.name if v is not steps[-1] else "last"):
                    tensors[v] = _translate(v, [tensors[x] for x in v.inputs])
        tf.identity(tensors[steps[-1]], steps[-1].name)
    path.write_bytes(graph.as_graph_def().SerializeToString())

    shapes = {v.name: [batch, *v.shape[1:], v.shape[0]] for v in steps if v.op == "input"}
    converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
        str(path), list(shapes), [steps[-1].name], shapes
    )
    path.with_suffix(".tflite").write_bytes(converter.convert())
