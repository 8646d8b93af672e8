#pragma once

// Custom operators. A plug-in is plain data and C functions: it needs this header, and links with nothing.

#include <string.h>

#include "strop/strop.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Goes up if the structs below ever change. Later releases still take earlier versions.
enum { STROP_PLUGIN_ABI = 1 };

/// Followed by a zero, which `size` does not count. It may hold other zeros too.
typedef struct strop_text {
  const char* data;
  size_t size;
} strop_text;

/// A list of `count` values; a single value is a list of one. Numbers are in `reals`, and integers and flags
/// in `integers` as well. The other pointers are null.
typedef struct strop_attribute {
  const char* name;
  size_t count;
  const int64_t* integers;
  const double* reals;
  const strop_text* texts;
} strop_attribute;

/// One node of a model, for the length of one call.
typedef struct strop_node {
  const strop_tensor* inputs;
  size_t input_count;
  strop_tensor* outputs;
  size_t output_count;
  const strop_attribute* attributes;
  size_t attribute_count;
  void* user;  ///< the operator's
} strop_node;

/// Each function returns null, or else a message of failure, which is copied before the thread's next call.
/// Many threads may call it at once, and its results must depend on the node alone. None may throw.
typedef struct strop_operator {
  /// The node's type. One with an ONNX domain in front, as in "com.example.Shift", takes only that domain's.
  const char* name;
  size_t output_count;

  /// The shape rule: sets each output's dtype, rank and shape, which start as the first input's. Only
  /// constant inputs are sure to have data. It may be null if there is nothing to set or to refuse.
  ///
  /// A negative size stands for one that is still open, and equal numbers for equal sizes. The rule may copy
  /// such a size. Where it needs the value it returns a message, and is asked again once inputs arrive.
  const char* (*shapes)(strop_node* node);

  /// Fills the outputs, which overlap nothing. The shape rule has accepted these very shapes.
  const char* (*cpu)(const strop_node* node);

  /// Optional: as `cpu`, with data on the GPU. It may only put work on `stream`, a cudaStream_t, where that
  /// is recorded once and replayed in every run.
  const char* (*cuda)(const strop_node* node, void* stream);

  void* user;
} strop_operator;

/// It, and all that it points to, outlives every engine that uses it.
typedef struct strop_plugin {
  uint32_t abi;  ///< STROP_PLUGIN_ABI
  /// How engine files refer to it.
  const char* name;
  const strop_operator* operators;
  size_t operator_count;
} strop_plugin;

/// The one function that a plug-in's library defines.
STROP_API const strop_plugin* strop_plugin_entry(void);

/// The node's attribute of this name, or null.
static inline const strop_attribute* strop_find_attribute(const strop_node* node, const char* name) {
  for (size_t i = 0; i < node->attribute_count; ++i) {
    if (strcmp(node->attributes[i].name, name) == 0) {
      return &node->attributes[i];
    }
  }
  return NULL;  // NOLINT(modernize-use-nullptr): this is C too
}

#ifdef __cplusplus
}
#endif
