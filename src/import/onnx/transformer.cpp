// The attention operators that ONNX Runtime's optimisers and model builders leave in transformers.

#include <limits>

#include "import/common/movement.h"
#include "import/onnx/attention.h"
#include "import/onnx/layers.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

constexpr double kNeverSeen = -std::numeric_limits<double>::infinity();

/// Which keys a padding mask leaves. A vector gives each entry's end, and may go on to give its start.
Value* unpadded_keys(Builder& b, Value* mask, const Dim& batch, const Dim& keys) {
  if (mask->rank() == 2 || mask->rank() == 3) {
    return b.unsqueeze(b.apply(Function::less, 0.0, mask), mask->rank() == 2 ? Integers{1, 2} : Integers{1});
  }
  require_rank(mask, 1, "a mask of lengths");
  const auto precedes = [&](const Dim& first_entry) {
    Value* bounds = b.cast(b.slice(mask, 0, first_entry, batch), DType::i64);
    return b.apply(Function::less, compose::iota(b, keys), b.unsqueeze(bounds, {1, 2, 3}));
  };
  if (mask->shape[0] == batch) {
    return precedes(0);
  }
  require(mask->shape[0].value() == 2 * batch.value(), "a mask of shape {} is not supported",
          to_string(mask->shape));
  return b.apply(Function::bit_and, precedes(0), b.apply(Function::bit_not, precedes(batch)));
}

/// What Attention and MultiHeadAttention share once the heads are apart.
AttentionStages attend_with_masks(Builder& b, Call& call, AttentionInputs inputs, Value* padding,
                                  Value* bias) {
  require_rank(inputs.key, 4, "the key");
  const Dim queries = inputs.query->shape[2];
  const Dim keys = inputs.key->shape[2];
  const float penalty = call.real("mask_filter_value", -10000);
  inputs.scale = call.real("scale", 0);
  if (padding != nullptr) {
    inputs.mask(b, unpadded_keys(b, padding, inputs.query->shape[0], keys), penalty);
  }
  if (call.flag("unidirectional")) {
    inputs.mask(b, visible_band(b, queries, keys, b.from_dim(keys - queries), -1, 0), kNeverSeen);
  }
  inputs.add_bias(b, bias);
  return attend(b, inputs);
}

/// The sizes of the query, the key and the value within an axis that holds all three.
Dims projection_sizes(Call& call, const Dim& total) {
  const Integers sizes = call.integers("qkv_hidden_sizes");
  require(sizes.empty() || sizes.size() == 3, "qkv_hidden_sizes must have three entries");
  return sizes.empty() ? Dims(3, floor_div(total, Dim(3))) : to_dims(sizes);
}

/// Attention over the projections of one input. The past and the present stack the keys on the values.
Operands self_attention(Builder& b, Call& call, Value* projected, Value* padding, Value* past, Value* bias) {
  require(!call.flag("do_rotary") && !call.flag("past_present_share_buffer"),
          "do_rotary and past_present_share_buffer are not supported");
  call.ignore({"rotary_embedding_dim"});
  const std::int64_t heads = call.positive("num_heads");
  const std::vector<Value*> parts =
      compose::split(b, projected, -1, projection_sizes(call, compose::size_at(projected, -1)));
  const auto history = [&](int index) {
    return after_past(b, past != nullptr ? compose::take(b, past, 0, index) : nullptr,
                      split_heads(b, parts[index + 1], heads));
  };
  const AttentionInputs inputs = {split_heads(b, parts[0], heads), history(0), history(1)};
  Operands outputs = {merge_heads(b, attend_with_masks(b, call, inputs, padding, bias).result)};
  if (call.wants_output(1)) {
    outputs.emplace_back(compose::stack(b, {inputs.key, inputs.value}, 0));
  }
  return outputs;
}

Operands projecting_attention(Builder& b, Call& call) {
  Value* projected = b.matmul(call.input(0), call.input(1));
  if (Value* bias = call.optional_input(2)) {
    projected = b.add(projected, bias);
  }
  return self_attention(b, call, projected, call.optional_input(3), call.optional_input(4),
                        call.optional_input(5));
}

Operands quantized_attention(Builder& b, Call& call) {
  Value* sums = integer_product(b, call, 6, 7);
  Value* scale = b.multiply(call.input(3), call.input(4));
  Value* projected = b.add(b.multiply(b.cast(sums, scale->dtype), scale), call.input(2));
  return self_attention(b, call, projected, call.optional_input(5), call.optional_input(8), nullptr);
}

Operands multi_head_attention(Builder& b, Call& call) {
  call.refuse_input(8, "past_sequence_length");
  call.refuse_input(9, "cache_indirection");
  const std::int64_t heads = call.positive("num_heads");
  // The query may hold all three projections, or the key two, as [batch, length, heads, which, size].
  std::vector<Value*> projections;
  for (std::size_t index = 0; projections.size() < 3; ++index) {
    Value* x = call.input(index);
    for (Value* part : x->rank() == 5 ? compose::unstack(b, x, 3, x->shape[3].value()) : std::vector{x}) {
      projections.push_back(x->rank() == 5 ? merge_heads(b, b.move_axis(part, 2, 1)) : part);
    }
  }
  Value* bias = call.optional_input(3);
  const Dim width = compose::size_at(projections[0], -1);
  for (std::int64_t i = 0; i < 3; ++i) {
    // A key and a value that come as heads are a cache, to which the bias has been added.
    if (Value*& x = projections[i]; i == 0 || x->rank() != 4) {
      x = split_heads(b, bias != nullptr ? b.add(x, b.slice(bias, 0, width * i, compose::size_at(x, -1))) : x,
                      heads);
    }
  }
  const AttentionInputs inputs = {projections[0], after_past(b, call.optional_input(6), projections[1]),
                                  after_past(b, call.optional_input(7), projections[2])};
  const AttentionStages stages =
      attend_with_masks(b, call, inputs, call.optional_input(4), call.optional_input(5));
  return {merge_heads(b, stages.result), inputs.key, inputs.value};
}

/// The rows of the two tables that begin at input `first`, applied at each of `positions` [batch, length].
Value* rotate_at(Builder& b, const Call& call, Value* heads, Value* positions, std::size_t first,
                 bool interleaved) {
  return rotate_heads(b, heads, b.gather(call.input(first), positions, 0),
                      b.gather(call.input(first + 1), positions, 0), interleaved);
}

Operands rotary_embedding_by_position(Builder& b, Call& call) {
  require(call.real("scale", 1) == 1 && !call.flag("is_packed_batching"),
          "scale and is_packed_batching are not supported");
  call.ignore({"rotary_embedding_dim"});  // the tables' width gives it
  Value* x = call.input(0);
  const std::int64_t given_heads = call.integer("num_heads", 0);
  const Dim usual_heads = floor_div(compose::size_at(x, -1), compose::size_at(call.input(2), -1) * 2);
  Value* heads = x->rank() == 3 ? split_heads(b, x, given_heads > 0 ? given_heads : usual_heads) : x;
  Value* positions = call.input(1);
  if (positions->rank() < 2) {
    positions = b.add(b.reshape(positions, {1, 1}), compose::iota(b, compose::size_at(heads, 2)));
  }
  Value* y = rotate_at(b, call, heads, positions, 2, call.flag("interleaved"));
  return {x->rank() == 3 ? merge_heads(b, y) : y};
}

AttentionInputs grouped_heads(Builder& b, Call& call) {
  const std::int64_t query_heads = call.positive("num_heads");
  const std::int64_t key_heads = call.positive("kv_num_heads");
  if (call.optional_input(1) != nullptr) {
    return {split_heads(b, call.input(0), query_heads), split_heads(b, call.input(1), key_heads),
            split_heads(b, call.input(2), key_heads)};
  }
  Value* all = split_heads(b, call.input(0), query_heads + 2 * key_heads);
  const std::vector<Value*> parts = compose::split(b, all, 1, {query_heads, key_heads, key_heads});
  return {parts[0], parts[1], parts[2]};
}

/// Each batch entry's new keys go after those that its cache already holds. The cache grows to the total
/// length where it is shorter.
Operands group_query_attention(Builder& b, Call& call) {
  for (std::size_t index = 11; index < call.operands().size(); ++index) {
    call.refuse_input(index, fmt::format("number {}", index));
  }
  require(call.integer("smooth_softmax", 0) <= 0, "smooth_softmax is not supported");
  AttentionInputs inputs = grouped_heads(b, call);
  inputs.scale = call.real("scale", 0);
  inputs.softcap = call.real("softcap", 0);
  const Dim queries = inputs.query->shape[2];
  Value* totals = b.add(b.cast(b.reshape(call.input(5), {inputs.query->shape[0], 1}), DType::i64), 1.0);
  Value* offsets = b.apply(Function::maximum, b.subtract(totals, b.from_dim(queries)), 0.0);
  Value* positions = b.add(offsets, compose::iota(b, queries));

  const bool interleaved = call.flag("rotary_interleaved");
  if (call.flag("do_rotary")) {
    Value* angles_at = call.optional_input(9) != nullptr ? call.input(9) : positions;
    inputs.query = rotate_at(b, call, inputs.query, angles_at, 7, interleaved);
    inputs.key = rotate_at(b, call, inputs.key, angles_at, 7, interleaved);
  }
  const Dim total = dim_of(b, call.input(6));
  const auto cached = [&](Value* past, Value* fresh) {
    past = past != nullptr ? past : b.slice(fresh, 2, 0, 0);
    Value* cache = compose::fit(b, past, 2, max(compose::size_at(past, 2), total));
    return b.emit(op::ScatterElements{2},
                  {cache, b.expand(b.unsqueeze(positions, {1, 3}), fresh->shape), fresh});
  };
  Value* all_keys = cached(call.optional_input(3), inputs.key);
  Value* all_values = cached(call.optional_input(4), inputs.value);
  inputs.key = b.slice(all_keys, 2, 0, total);
  inputs.value = b.slice(all_values, 2, 0, total);

  const std::int64_t window = call.integer("local_window_size", -1);
  inputs.mask(b,
              visible_band(b, queries, total, b.unsqueeze(offsets, {2, 3}), window > 0 ? window - 1 : -1, 0),
              kNeverSeen);
  inputs.add_bias(b, call.optional_input(10));
  return {merge_heads(b, attend(b, inputs).result), all_keys, all_values};
}

constexpr Operator kTransformerOperators[] = {
    {"com.microsoft.Attention", projecting_attention},
    {"com.microsoft.GroupQueryAttention", group_query_attention},
    {"com.microsoft.MultiHeadAttention", multi_head_attention},
    {"com.microsoft.QAttention", quantized_attention},
    {"com.microsoft.RotaryEmbedding", rotary_embedding_by_position},
};

}  // namespace

OperatorTable transformer_operators() {
  return kTransformerOperators;
}

}  // namespace strop::onnx
