#pragma once

// Attention spelled out in small operators, which a pass fuses. Heads are [batch, heads, length, size].

#include <cstdint>

#include "import/onnx/call.h"

namespace strop::onnx {

/// [batch, length, heads * size] -> heads.
Value* split_heads(Builder& b, Value* x, const Dim& heads);
Value* merge_heads(Builder& b, Value* heads);

/// Repeats each place of an axis, until the axis has `count` of them.
Value* repeat_heads(Builder& b, Value* x, int axis, const Dim& count);

/// `past`, if there is one, and then `present`, along the length.
Value* after_past(Builder& b, Value* past, Value* present);

/// Whether each key may be seen by each query, where query i stands at key `offset + i`, and sees `left`
/// keys before its own and `right` after. A negative bound is none, and with neither the result is null.
Value* visible_band(Builder& b, const Dim& queries, const Dim& keys, Value* offset, std::int64_t left,
                    std::int64_t right);

struct AttentionInputs {
  Value* query = nullptr;
  Value* key = nullptr;  ///< keys and values may have fewer heads than queries
  Value* value = nullptr;
  float scale = 0;  ///< 0 means 1 / sqrt(size)
  float softcap = 0;
  Value* bias = nullptr;
  bool zero_masked_rows = false;

  /// Adds to the bias. These do nothing with a null.
  void add_bias(Builder& b, Value* added);
  void mask(Builder& b, Value* visible, double penalty);
};

/// The result and the stages before it, in float32 where the inputs have half precision.
struct AttentionStages {
  Value* scores = nullptr;
  Value* capped = nullptr;
  Value* biased = nullptr;
  Value* weights = nullptr;
  Value* result = nullptr;  ///< in the query's type
};

AttentionStages attend(Builder& b, const AttentionInputs& inputs);

/// Turns pairs of each head's first elements by angles whose cosines and sines are [batch, length, pairs].
Value* rotate_heads(Builder& b, Value* heads, Value* cosines, Value* sines, bool interleaved);

}  // namespace strop::onnx
