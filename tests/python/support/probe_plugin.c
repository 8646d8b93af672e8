// Operators that show what a plug-in is given, and that misbehave on demand.

#include <dlfcn.h>
#include <stdio.h>
#include <strop/plugin.h>

#ifndef ABI
#define ABI STROP_PLUGIN_ABI
#endif

enum { REPORT_BYTES = 1024 };

static size_t count_of(const strop_tensor* tensor) {
  size_t count = 1;
  for (int axis = 0; axis < tensor->rank; ++axis) {
    count *= tensor->shape[axis];
  }
  return count;
}

static const char* report_shapes(strop_node* node) {
  node->outputs[0] = (strop_tensor){.dtype = STROP_U8, .rank = 1, .shape = {REPORT_BYTES}};
  return NULL;
}

/// Writes the first input's type, and then a line for each attribute.
static const char* report(const strop_node* node) {
  FILE* text = fmemopen(memset(node->outputs[0].data, 0, REPORT_BYTES), REPORT_BYTES, "w");
  fprintf(text, "dtype %d\n", node->inputs[0].dtype);
  for (const strop_attribute* a = node->attributes; a < node->attributes + node->attribute_count; ++a) {
    fputs(a->name, text);
    for (size_t i = 0; i < a->count; ++i) {
      if (a->texts != NULL) {
        fprintf(text, " '%s'", a->texts[i].data);
      } else {
        fprintf(text, a->integers != NULL ? " %.0f" : " %.2f", a->reals[i]);
      }
    }
    fputs("\n", text);
  }
  fclose(text);
  return NULL;
}

static const char* sum_and_difference(const strop_node* node) {
  const float* a = node->inputs[0].data;
  const float* b = node->inputs[1].data;
  for (size_t i = 0; i < count_of(&node->inputs[0]); ++i) {
    ((float*)node->outputs[0].data)[i] = a[i] + b[i];
    ((float*)node->outputs[1].data)[i] = a[i] - b[i];
  }
  return NULL;
}

static const char* zeros(const strop_node* node) {
  memset(node->outputs[0].data, 0, count_of(&node->outputs[0]) * sizeof(float));
  return NULL;
}

static const char* copy_unless_negative(const strop_node* node) {
  memcpy(node->outputs[0].data, node->inputs[0].data, count_of(&node->inputs[0]) * sizeof(float));
  return *(const float*)node->inputs[0].data < 0 ? "the first element is negative" : NULL;
}

static const char* copy_on_gpu(const strop_node* node, void* stream) {
  int (*copy)(void*, void*, size_t, void*) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpyDtoDAsync_v2");
  const size_t bytes = count_of(&node->inputs[0]) * sizeof(float);
  return copy(node->outputs[0].data, node->inputs[0].data, bytes, stream) != 0 ? "the copy failed" : NULL;
}

// Neither of these two rules knows that a size may be open.
static const char* one_more(strop_node* node) {
  node->outputs[0].shape[0] += 1;
  return NULL;
}

static const char* at_least_one(strop_node* node) {
  node->outputs[0].shape[0] = node->inputs[0].shape[0] > 1 ? node->inputs[0].shape[0] : 1;
  return NULL;
}

static const strop_operator operators[] = {
    {"Report", 1, report_shapes, report},
    {"local.Butterfly", 2, NULL, sum_and_difference},
    {"Copy", 1, NULL, copy_unless_negative, copy_on_gpu},
    {"OneMore", 1, one_more, zeros},
    {"AtLeastOne", 1, at_least_one, zeros},
    {"Relu", 1, NULL, zeros},
};

const strop_plugin* strop_plugin_entry(void) {
  static const strop_plugin plugin = {ABI, "probe", operators, sizeof operators / sizeof *operators};
  return &plugin;
}
