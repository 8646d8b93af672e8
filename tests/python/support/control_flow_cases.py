"""Functions with branches, loops and lists, each with the inputs to try it on."""

import numpy as np

from graph_defs import normal, tf

raw = tf.raw_ops
WEIGHTS = normal(4, 4) / 2
BOTH_SIGNS = [[abs(normal(3, 4))], [-abs(normal(3, 4))], [abs(normal(5, 4)) / 9]]
LENGTHS = [[normal(3, 4)], [normal(20, 4)], [normal(1, 4)]]


def branch(x):
    def positive():
        shared = tf.tanh(x @ WEIGHTS)
        return shared + 1, shared[:1], tf.constant(1)

    return tf.cond(tf.reduce_sum(x) > 0, positive, lambda: (x, x * x, tf.constant(2)))


def nested_branches(x):
    total = tf.reduce_sum(x)
    is_positive = total > 0

    def inner():
        same = tf.cond(is_positive, lambda: x + 1, lambda: x - 1)
        return tf.cond(total > 5, lambda: same * 2, lambda: same * 3)

    first = tf.cond(is_positive, inner, lambda: -x)
    return tf.cond(is_positive, lambda: first + x, lambda: first - x)


def switch_case(x):
    index = tf.cast(tf.reduce_sum(x), tf.int32)
    return tf.switch_case(index, [lambda: x + 1, lambda: x * 2, lambda: -x])


def recurrence(x):
    return tf.scan(lambda state, row: tf.tanh(tf.linalg.matvec(WEIGHTS, state) + row), x, tf.zeros(4))


def backwards(x):
    return tf.scan(lambda state, row: state / 2 + row, x, tf.zeros(4), reverse=True)


def until_large(x):
    def step(count, y):
        return count + 1, tf.cond(count % 2 > 0, lambda: y * 2, lambda: y + 1)

    return tf.while_loop(lambda count, y: tf.reduce_sum(abs(y)) < 30, step, [0, x])


def nested_loops(x):
    return tf.map_fn(lambda row: tf.scan(lambda a, b: a * b + 1, row) + tf.reduce_sum(x), x)


def growing_value(x):
    shapes = [tf.TensorShape([]), tf.TensorShape([None, 4])]
    return tf.while_loop(
        lambda i, y: i < tf.shape(x)[0], lambda i, y: (i + 1, tf.concat([y, x[i:]], 0)), [0, x], shapes
    )


def fill(x, items, write):
    """The list `items` after `write(items, i)` for each row i of x."""
    return tf.while_loop(
        lambda i, _: i < tf.shape(x)[0], lambda i, items: (i + 1, write(items, i)), [0, items]
    )[1]


def ragged_items(x):
    def write(items, i):
        return items.write(tf.shape(x)[0] - 1 - i, tf.boolean_mask(x, x[:, 0] > x[i, 0]))

    items = tf.TensorArray(tf.float32, tf.shape(x)[0], infer_shape=False, element_shape=[None, 4])
    return fill(x, items, write).concat()


def list_read_while_written(x):
    items = tf.TensorArray(tf.float32, 1, dynamic_size=True, clear_after_read=False).write(0, tf.ones(4))
    items = fill(x, items, lambda items, i: items.write(i + 1, items.read(i // 2) * x[i]))
    return items.stack(), items.size()


def list_written_in_a_branch(x):
    def write(items, i):
        return tf.cond(i % 2 > 0, lambda: items, lambda: items.write(i // 2, x[i]))

    return fill(x, tf.TensorArray(tf.float32, (tf.shape(x)[0] + 1) // 2, element_shape=[4]), write).stack()


def list_without_a_loop(x):
    items = tf.TensorArray(tf.float32, 3, clear_after_read=False)
    items = items.scatter([2, 0], tf.stack([x, -x])).write(1, x * x)
    return items.read(2), items.gather([1, 2]), items.stack(), items.concat(), items.size()


def list_as_a_stack(x):
    typed = {"element_dtype": tf.float32, "element_shape": [4]}
    items = raw.EmptyTensorList(max_num_elements=-1, **typed)
    items = fill(x, items, lambda items, i: raw.TensorListPushBack(input_handle=items, tensor=x[i]))
    rest, last = raw.TensorListPopBack(input_handle=items, **typed)
    longer = raw.TensorListResize(input_handle=rest, size=21)
    scattered = raw.TensorListScatter(tensor=x[:1], indices=[2], element_shape=[4])
    padded = raw.TensorListScatterV2(tensor=x[:1], indices=[1], element_shape=[4], num_elements=4)
    stacks = [raw.TensorListStack(input_handle=items, **typed) for items in (longer, scattered, padded)]
    return last, stacks, raw.TensorListConcat(input_handle=items, **typed)


def detector(x):
    """Post-processing in the manner of the Object Detection API; each row of x makes one image's boxes."""
    anchors = np.float32([[i % 3, i // 3, i % 3 + 2, i // 3 + 2] for i in range(9)])

    def best_of_class(boxes, scores):
        likely = tf.reshape(tf.where(scores > 0.3), [-1])
        boxes, scores = tf.gather(boxes, likely), tf.gather(scores, likely)
        kept = tf.image.non_max_suppression(boxes, scores, tf.minimum(3, tf.shape(boxes)[0]), 0.3)
        return tf.concat([tf.gather(boxes, kept), tf.gather(scores, kept)[:, None]], 1)

    def image(row):
        found = tf.concat(
            [best_of_class(anchors + row / 9, tf.sin(anchors @ w + row[0])) for w in WEIGHTS], 0
        )
        count = tf.shape(found)[0]
        found = tf.gather(found, tf.math.top_k(found[:, 4], count).indices)
        padding = tf.zeros([tf.maximum(7 - count, 0), 5])
        fitted = tf.cond(
            count > 7, lambda: tf.gather(found, tf.range(7)), lambda: tf.concat([found, padding], 0)
        )
        return fitted, tf.minimum(count, 7)

    return tf.map_fn(image, x, fn_output_signature=(tf.float32, tf.int32))


def calls(x):
    double = tf.function(lambda y: (y + y, y))
    return tf.function(lambda y: double(y)[0] * double(x)[1])(double(x)[0])


def with_effects(x):
    """Assertions make TensorFlow choose the stateful spellings of its control flow."""

    def checked(y):
        with tf.control_dependencies([tf.Assert(tf.reduce_all(y < 1e9), ["large"])]):
            return y + 1

    x = tf.function(checked)(x)
    x = tf.cond(tf.reduce_sum(x) > 0, lambda: checked(x), lambda: x)
    x = tf.switch_case(tf.shape(x)[0] - 3, [lambda: checked(x), lambda: -x])
    return tf.while_loop(lambda y: tf.reduce_sum(y) < 50, lambda y: [checked(y)], [x])


CASES = {
    branch: BOTH_SIGNS,
    nested_branches: BOTH_SIGNS,
    switch_case: [[np.full((1, 4), value, np.float32)] for value in (0, 0.3, 0.6, 9, -9)],
    recurrence: LENGTHS,
    backwards: LENGTHS,
    until_large: LENGTHS,
    nested_loops: LENGTHS,
    growing_value: LENGTHS,
    ragged_items: LENGTHS,
    list_read_while_written: LENGTHS,
    list_written_in_a_branch: LENGTHS,
    list_without_a_loop: LENGTHS,
    list_as_a_stack: LENGTHS,
    detector: LENGTHS,
    calls: BOTH_SIGNS,
    with_effects: BOTH_SIGNS,
}
