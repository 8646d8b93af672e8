// A plug-in with one operator. Stretch repeats each element along the last axis `times` times, and multiplies
// it by `gain`, which is 1 unless the node says otherwise.
//
//   cc -O2 -shared -fPIC stretch_plugin.c -o libstretch.so
//   strop run model.onnx --plugin libstretch.so

#include <strop/plugin.h>

enum { MOST_TIMES = 1024 };

static const char* stretch_shapes(strop_node* node) {
  // A model is untrusted input, and this is the place to check all that the kernel relies on.
  if (node->input_count != 1 || node->inputs[0].dtype != STROP_F32 || node->inputs[0].rank == 0) {
    return "it takes one float32 tensor, with at least one axis";
  }
  const strop_attribute* times = strop_find_attribute(node, "times");
  if (times == NULL || times->count != 1 || times->integers == NULL || times->integers[0] < 1 ||
      times->integers[0] > MOST_TIMES) {
    return "times must be an integer from 1 to 1024";
  }
  const strop_attribute* gain = strop_find_attribute(node, "gain");
  if (gain != NULL && (gain->count != 1 || gain->reals == NULL)) {
    return "gain must be a number";
  }

  // The output starts as a copy of the input's type, so the other axes may stay open.
  int64_t* length = &node->outputs[0].shape[node->outputs[0].rank - 1];
  if (*length < 0) {
    return "the last size must be known";
  }
  *length *= times->integers[0];
  return NULL;
}

static const char* stretch_cpu(const strop_node* node) {
  const int64_t times = strop_find_attribute(node, "times")->integers[0];
  const strop_attribute* given_gain = strop_find_attribute(node, "gain");
  const float gain = given_gain != NULL ? (float)given_gain->reals[0] : 1;

  int64_t count = 1;
  for (int axis = 0; axis < node->inputs[0].rank; ++axis) {
    count *= node->inputs[0].shape[axis];
  }
  const float* x = node->inputs[0].data;
  float* y = node->outputs[0].data;
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t copy = 0; copy < times; ++copy) {
      *y++ = gain * x[i];
    }
  }
  return NULL;
}

static const strop_operator operators[] = {
    {.name = "Stretch", .output_count = 1, .shapes = stretch_shapes, .cpu = stretch_cpu},
};

const strop_plugin* strop_plugin_entry(void) {
  static const strop_plugin plugin = {
      .abi = STROP_PLUGIN_ABI, .name = "stretch", .operators = operators, .operator_count = 1};
  return &plugin;
}
