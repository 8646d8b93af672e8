// The standard domain's attention, rotary embedding and linear attention.

#include "import/onnx/attention.h"

#include <array>
#include <cmath>
#include <limits>

#include "base/convert.h"
#include "import/common/arithmetic.h"
#include "import/common/movement.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

double usual_scale(const Dim& head_size) {
  return 1 / std::sqrt(static_cast<double>(head_size.value()));
}

/// Adds attn_mask, which hides the keys that it is too short for.
void add_given_mask(Builder& b, AttentionInputs& inputs, Value* mask) {
  const bool is_boolean = mask->dtype == DType::boolean;
  op::Pad padding = {Dims(mask->rank()), Dims(mask->rank())};
  const Dim missing = inputs.key->shape[2] - compose::size_at(mask, -1);
  padding.after.back() = missing;
  mask = is_boolean || is_float(mask->dtype) ? mask : b.cast(mask, DType::f32);
  mask = b.emit(std::move(padding), {mask, b.scalar(is_boolean ? 0 : kHidden, mask->dtype)});
  if (is_boolean) {
    inputs.mask(b, mask, kHidden);
  } else {
    inputs.add_bias(b, mask);
  }
}

Operands attention(Builder& b, Call& call) {
  call.ignore({"softmax_precision", "q_num_heads", "kv_num_heads"});  // softmax has at least float32
  const bool is_merged = call.input(0)->rank() == 3;
  const auto heads = [&](std::size_t index, std::string_view count) {
    Value* x = is_merged ? split_heads(b, call.input(index), call.positive(count)) : call.input(index);
    require_rank(x, 4, "an input");
    return x;
  };
  Value* past_key = call.optional_input(4);
  AttentionInputs inputs = {.query = heads(0, "q_num_heads"),
                            .key = after_past(b, past_key, heads(1, "kv_num_heads")),
                            .value = after_past(b, call.optional_input(5), heads(2, "kv_num_heads")),
                            .scale = call.real("scale", 0),
                            .softcap = call.real("softcap", 0)};
  const Dim queries = inputs.query->shape[2];
  const Dim keys = inputs.key->shape[2];

  Value* mask = call.optional_input(3);
  if (mask != nullptr) {
    add_given_mask(b, inputs, mask);
  }
  Value* offset = b.from_dim(past_key != nullptr ? compose::size_at(past_key, 2) : 0);
  Value* lengths = call.optional_input(6);
  if (lengths != nullptr) {
    lengths = b.unsqueeze(lengths, {1, 2, 3});
    inputs.mask(b, b.apply(Function::less, compose::iota(b, keys), lengths), kHidden);
    offset = past_key != nullptr ? offset : b.subtract(lengths, b.from_dim(queries));
  }
  const std::int64_t left = call.integer("left_window_size", -1);
  const std::int64_t right = call.integer("right_window_size", -1);
  inputs.mask(b, visible_band(b, queries, keys, offset, left, call.flag("is_causal") ? 0 : right), kHidden);
  inputs.zero_masked_rows = mask != nullptr || lengths != nullptr || left >= 0;

  const AttentionStages stages = attend(b, inputs);
  const std::array shown = {stages.scores, stages.capped, stages.biased, stages.weights};
  const std::int64_t mode = call.integer("qk_matmul_output_mode", 0);
  require(mode >= 0 && mode < std::ssize(shown), "qk_matmul_output_mode cannot be {}", mode);
  return {is_merged ? merge_heads(b, stages.result) : stages.result, inputs.key, inputs.value,
          b.cast(shown[mode], inputs.query->dtype)};
}

Operands rotary_embedding(Builder& b, Call& call) {
  call.ignore({"num_heads"});
  Value* x = call.input(0);
  Value* heads = x->rank() == 3 ? split_heads(b, x, call.positive("num_heads")) : x;
  const std::int64_t rotated = call.integer("rotary_embedding_dim", 0);
  const Dim pairs = floor_div(rotated > 0 ? rotated : compose::size_at(heads, -1), Dim(2));
  const auto table = [&](std::size_t index) {
    Value* positions = call.optional_input(3);
    return b.slice(positions != nullptr ? b.gather(call.input(index), positions, 0) : call.input(index), -1,
                   0, pairs);
  };
  Value* y = rotate_heads(b, heads, table(1), table(2), call.flag("interleaved"));
  return {x->rank() == 3 ? merge_heads(b, y) : y};
}

/// One token's inputs to linear attention. The state is [batch, heads, key size, value size].
struct LinearStep {
  Value* queries;  ///< [batch, heads, queries of each, key size]
  Value* key;      ///< [batch, heads, key size, 1]
  Value* value;    ///< [batch, heads, 1, value size]
  Value* decay;    ///< null, or [batch, heads, key size or 1, 1]
  Value* rate;     ///< null, or [batch, heads or 1, 1, 1]
};

/// Returns the next state, and what the queries read from it.
std::array<Value*, 2> advance(Builder& b, Value* state, const LinearStep& step) {
  if (step.decay != nullptr) {
    state = b.multiply(state, step.decay);
  }
  Value* update = step.value;
  if (step.rate != nullptr) {
    Value* recalled = b.reduce(op::Reduction::sum, b.multiply(state, step.key), {2}, true);
    update = b.multiply(step.rate, b.subtract(update, recalled));
  }
  state = b.add(state, b.multiply(step.key, update));
  return {state, b.matmul(step.queries, state)};
}

Operands linear_attention(Builder& b, Call& call) {
  call.ignore({"chunk_size", "update_rule"});  // the inputs that are given say which rule it is
  Value* query = call.input(0);
  require_rank(query, 3, "the query");
  const Dim batch = query->shape[0];
  const Dim length = query->shape[1];
  const std::int64_t query_heads = call.positive("q_num_heads");
  const std::int64_t key_heads = call.positive("kv_num_heads");
  const std::int64_t heads = std::max(call.integer("v_num_heads", 0), key_heads);
  const Dim key_size = floor_div(query->shape[2], Dim(query_heads));
  const auto unpacked = [&](std::size_t index, const Dim& count) -> Value* {
    Value* x = index < 3 ? call.input(index) : call.optional_input(index);
    return x != nullptr ? compose::reshape_inferring(b, b.cast(x, DType::f32), {batch, length, count, -1, 1})
                        : nullptr;
  };

  Value* queries = repeat_heads(b, unpacked(0, query_heads), 2, std::max(heads, query_heads));
  Value* decay = unpacked(4, heads);
  const LinearStep tokens = {
      .queries = compose::reshape_inferring(b, queries, {batch, length, heads, -1, key_size}),
      .key = repeat_heads(b, unpacked(1, key_heads), 2, heads),
      .value = b.move_axis(unpacked(2, heads), 3, 4),
      .decay = decay != nullptr ? b.apply(Function::exp, decay) : nullptr,
      .rate = call.optional_input(5) != nullptr ? unpacked(5, compose::size_at(call.input(5), 2)) : nullptr};
  Value* past = call.optional_input(3);
  const Dims state_shape = {batch, heads, key_size, tokens.value->shape[4]};
  Value* initial = past != nullptr ? b.cast(past, DType::f32) : b.filled(0, DType::f32, state_shape);

  const auto body = [&](Builder& inner, Value* trip, const std::vector<Value*>& carried) {
    const auto at = [&](Value* all) { return all != nullptr ? inner.gather(all, trip, 1) : nullptr; };
    const LinearStep token = {at(tokens.queries), at(tokens.key), at(tokens.value), at(tokens.decay),
                              at(tokens.rate)};
    const std::array<Value*, 2> next = advance(inner, carried[0], token);
    Builder::Trip result = {.carried = {next[0]}, .stacked = {compose::flatten(inner, next[1], 1)}};
    if (call.wants_output(2)) {
      result.stacked.push_back(next[0]);
    }
    return result;
  };
  const std::vector<Value*> results = b.loop(b.from_dim(length), nullptr, {initial}, body);
  const float scale = call.real("scale", 0);
  Value* y = b.multiply(b.move_axis(results[1], 0, 1), scale != 0 ? scale : usual_scale(key_size));
  const DType state_type = (past != nullptr ? past : query)->dtype;
  Operands outputs = {b.cast(b.reshape(y, {batch, length, y->shape[2]}), query->dtype),
                      b.cast(results[0], state_type)};
  if (call.wants_output(2)) {
    outputs.emplace_back(b.cast(b.move_axis(results[2], 0, 1), state_type));
  }
  return outputs;
}

constexpr Operator kAttentionOperators[] = {
    {"Attention", attention},
    {"LinearAttention", linear_attention},
    {"RotaryEmbedding", rotary_embedding},
};

}  // namespace

Value* split_heads(Builder& b, Value* x, const Dim& heads) {
  require_rank(x, 3, "an input whose heads are merged");
  Value* split = b.reshape(x, {x->shape[0], x->shape[1], heads, floor_div(x->shape[2], heads)});
  return b.transpose(split, {0, 2, 1, 3});
}

Value* merge_heads(Builder& b, Value* heads) {
  Value* split = b.transpose(heads, {0, 2, 1, 3});
  return b.reshape(split, {split->shape[0], split->shape[1], split->shape[2] * split->shape[3]});
}

Value* repeat_heads(Builder& b, Value* x, int axis, const Dim& count) {
  if (compose::size_at(x, axis) == count) {
    return x;
  }
  Dims shape = x->shape;
  Dims repeated = shape;
  repeated.insert(repeated.begin() + axis + 1, floor_div(count, shape[axis]));
  shape[axis] = count;
  return b.reshape(b.expand(b.unsqueeze(x, {axis + 1}), repeated), std::move(shape));
}

Value* after_past(Builder& b, Value* past, Value* present) {
  return past != nullptr ? b.concat({past, present}, 2) : present;
}

Value* visible_band(Builder& b, const Dim& queries, const Dim& keys, Value* offset, std::int64_t left,
                    std::int64_t right) {
  if (left < 0 && right < 0) {
    return nullptr;
  }
  return compose::band_mask(b, queries, keys,
                            left < 0 ? nullptr : b.subtract(offset, b.from_dim(std::min(left, kLargestSize))),
                            right < 0 ? nullptr : b.add(offset, b.from_dim(std::min(right, kLargestSize))));
}

void AttentionInputs::add_bias(Builder& b, Value* added) {
  if (added != nullptr) {
    added = b.cast(added, query->dtype == DType::f64 ? DType::f64 : DType::f32);
    bias = bias != nullptr ? b.add(bias, added) : added;
  }
}

void AttentionInputs::mask(Builder& b, Value* visible, double penalty) {
  if (visible != nullptr) {
    add_bias(b, b.select(visible, b.scalar(0, DType::f32), b.scalar(penalty, DType::f32)));
  }
}

AttentionStages attend(Builder& b, const AttentionInputs& inputs) {
  Value* query = at_least_single(b, inputs.query);
  const auto for_each_query = [&](Value* x) {
    x = b.cast(x, query->dtype);
    return compose::size_at(x, 1) == 1 ? x : repeat_heads(b, x, 1, compose::size_at(query, 1));
  };
  AttentionStages stages;
  stages.scores = b.multiply(b.emit(op::MatMul{true}, {query, for_each_query(inputs.key)}),
                             inputs.scale != 0 ? inputs.scale : usual_scale(query->shape.back()));
  stages.capped = stages.scores;
  if (inputs.softcap > 0) {
    stages.capped =
        b.multiply(b.apply(Function::tanh, b.divide(stages.scores, inputs.softcap)), inputs.softcap);
  }
  stages.biased = inputs.bias != nullptr ? b.add(stages.capped, inputs.bias) : stages.capped;
  stages.weights = b.emit(op::Softmax{stages.biased->rank() - 1}, {stages.biased});
  if (inputs.zero_masked_rows) {
    stages.weights =
        b.select(b.apply(Function::is_nan, stages.weights), b.scalar(0, query->dtype), stages.weights);
  }
  stages.result = b.cast(b.matmul(stages.weights, for_each_query(inputs.value)), inputs.query->dtype);
  return stages;
}

Value* rotate_heads(Builder& b, Value* heads, Value* cosines, Value* sines, bool interleaved) {
  require_rank(heads, 4, "the input");
  const Dim pairs = compose::size_at(cosines, -1);
  const std::int64_t step = interleaved ? 2 : 1;
  Value* first = b.slice(heads, 3, 0, pairs, step);
  Value* second = b.slice(heads, 3, interleaved ? 1 : pairs, pairs, step);
  cosines = b.unsqueeze(cosines, {1});
  sines = b.unsqueeze(sines, {1});
  std::vector<Value*> parts = {b.subtract(b.multiply(first, cosines), b.multiply(second, sines)),
                               b.add(b.multiply(first, sines), b.multiply(second, cosines))};
  if (interleaved) {
    Dims shape = heads->shape;
    shape.back() = pairs * 2;
    parts = {b.reshape(compose::stack(b, parts, -1), std::move(shape))};
  }
  parts.push_back(b.slice(heads, 3, pairs * 2, heads->shape[3] - pairs * 2));
  return b.concat(std::move(parts), 3);
}

OperatorTable attention_operators() {
  return kAttentionOperators;
}

}  // namespace strop::onnx
