// Batch, instance, group and layer normalisation, and their relatives.

#include "import/common/arithmetic.h"
#include "import/common/movement.h"
#include "import/onnx/layers.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

constexpr float kUsualEpsilon = 1e-5F;
constexpr float kBertEpsilon = 1e-12F;

/// The mean and the variance over some axes, which stay with size 1.
struct Moments {
  Moments(Builder& b, Value* x, const Integers& axes, bool center = true)
      : mean(b.reduce(op::Reduction::mean, x, axes, true)),
        variance(b.reduce(op::Reduction::mean, compose::square(b, center ? b.subtract(x, mean) : x), axes,
                          true)) {}

  Value* mean;
  Value* variance;
};

Value* normalize_from(Builder& b, Value* x, std::int64_t axis, float epsilon, bool center = true) {
  const Integers axes = axes_between(normalize_axis(axis, x->rank()), x->rank());
  return b.emit(op::Normalize{{axes.begin(), axes.end()}, epsilon, center}, {x});
}

/// Applies inputs 1 and 2 as a scale and a bias for each place along axis 1.
Value* scale_channels(Builder& b, Call& call, Value* x) {
  const auto parameter = [&](std::size_t index) {
    return compose::per_channel(b, call.input(index), x->rank(), compose::Channels::first);
  };
  return b.add(b.multiply(x, parameter(1)), parameter(2));
}

Operands batch_normalization(Builder& b, Call& call) {
  call.ignore({"is_test", "spatial"});  // the parameters' shape says all that `spatial` does
  Value* x = call.input(0);
  const float epsilon = call.real("epsilon", kUsualEpsilon);
  const double momentum = call.real("momentum", 0.9F);
  const auto parameter = [&](std::size_t index) { return b.cast(call.input(index), x->dtype); };
  const auto normalize = [&](Value* mean, Value* variance) {
    Value* image = call.input(1)->rank() > 1 ? compose::flatten(b, x, 1) : x;
    return b.reshape(compose::batch_norm(b, image, parameter(1), parameter(2), mean, variance, epsilon,
                                         compose::Channels::first),
                     x->shape);
  };
  if (!call.flag("training_mode")) {
    return {normalize(parameter(3), parameter(4))};
  }

  Integers axes = axes_between(2, x->rank());
  axes.push_back(0);
  const Moments batch(b, x, axes);
  const auto running = [&](Value* old, Value* current) {
    Value* update = b.cast(b.reshape(current, old->shape), old->dtype);
    return b.add(b.multiply(old, momentum), b.multiply(update, 1 - momentum));
  };
  return {normalize(b.squeeze(batch.mean, axes), b.squeeze(batch.variance, axes)),
          running(call.input(3), batch.mean), running(call.input(4), batch.variance)};
}

Operands instance_normalization(Builder& b, Call& call) {
  return {scale_channels(b, call, normalize_from(b, call.input(0), 2, call.real("epsilon", kUsualEpsilon)))};
}

Operands group_normalization(Builder& b, Call& call) {
  call.ignore({"stash_type"});
  Value* x = call.input(0);
  const Dim batch = compose::size_at(x, 0);
  Value* groups = compose::reshape_inferring(b, x, {batch, call.positive("num_groups"), -1});
  groups = normalize_from(b, groups, 2, call.real("epsilon", kUsualEpsilon));
  // The parameters were at first one for each group, and later one for each channel.
  if (call.opset() < 21) {
    return {b.reshape(scale_channels(b, call, groups), x->shape)};
  }
  return {scale_channels(b, call, b.reshape(groups, x->shape))};
}

/// The mean and the reciprocal of the deviation, as layer normalisations give them beside their result.
Operands with_statistics(Builder& b, Value* result, Value* x, std::int64_t axis, float epsilon, bool center) {
  const Integers axes = axes_between(normalize_axis(axis, x->rank()), x->rank());
  const Moments moments(b, b.cast(x, DType::f32), axes, center);
  return {result, moments.mean, b.apply(Function::rsqrt, b.add(moments.variance, epsilon))};
}

template <bool center>
Operands layer_normalization(Builder& b, Call& call) {
  call.ignore({"stash_type"});
  Value* x = call.input(0);
  const std::int64_t axis = call.integer("axis", -1);
  const float epsilon = call.real("epsilon", kUsualEpsilon);
  Value* y = layer_norm(b, x, call.input(1), call.optional_input(2), axis, epsilon, center);
  Operands outputs = with_statistics(b, y, x, axis, epsilon, center);
  if (!center) {
    outputs.erase(outputs.begin() + 1);
  }
  return outputs;
}

template <bool center>
Operands skip_layer_normalization(Builder& b, Call& call) {
  // Adding the bias first lets it join the product that feeds this.
  Value* bias = call.optional_input(center ? 4 : 3);
  Value* sum = b.add(bias != nullptr ? b.add(call.input(0), bias) : call.input(0), call.input(1));
  const float epsilon = call.real("epsilon", kBertEpsilon);
  Value* y =
      layer_norm(b, sum, call.input(2), center ? call.optional_input(3) : nullptr, -1, epsilon, center);
  Operands outputs = with_statistics(b, y, sum, -1, epsilon, center);
  outputs.emplace_back(sum);
  return outputs;
}

Operands embed_layer_normalization(Builder& b, Call& call) {
  call.ignore({"mask_index_type"});
  Value* tokens = call.input(0);
  require_rank(tokens, 2, "input_ids");
  Value* positions = call.optional_input(8);
  positions = positions != nullptr ? positions : compose::iota(b, tokens->shape[1]);
  Value* sum = b.add(b.gather(call.input(2), tokens, 0), b.gather(call.input(3), positions, 0));
  if (Value* segments = call.optional_input(1)) {
    sum = b.add(sum, b.gather(call.input(4), segments, 0));
  }
  Value* mask = call.optional_input(7);
  Value* lengths = mask != nullptr ? b.reduce(op::Reduction::sum, mask, {1}, false)
                                   : b.filled(0, DType::i32, {tokens->shape[0]});
  const float epsilon = call.real("epsilon", kBertEpsilon);
  return {layer_norm(b, sum, call.input(5), call.input(6), -1, epsilon, true), lengths, sum};
}

Operands lp_normalization(Builder& b, Call& call) {
  Value* x = at_least_single(b, call.input(0));
  const std::int64_t p = call.integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  Value* terms = p == 1 ? b.apply(Function::abs, x) : compose::square(b, x);
  Value* norm = b.reduce(op::Reduction::sum, terms, {call.integer("axis", -1)}, true);
  norm = p == 1 ? norm : b.apply(Function::sqrt, norm);
  norm = b.select(b.apply(Function::equal, norm, 0.0), b.scalar(1, x->dtype), norm);
  return {b.cast(b.divide(x, norm), call.input(0)->dtype)};
}

Operands mean_variance_normalization(Builder& b, Call& call) {
  Value* x = at_least_single(b, call.input(0));
  const Integers axes = call.integers("axes", {0, 2, 3});
  const Moments moments(b, x, axes.empty() ? axes_between(0, x->rank()) : axes);
  Value* deviation = b.add(b.apply(Function::sqrt, moments.variance), call.real("epsilon", 1e-9F));
  return {b.cast(b.divide(b.subtract(x, moments.mean), deviation), call.input(0)->dtype)};
}

Operands local_response_normalization(Builder& b, Call& call) {
  const std::int64_t size = call.positive("size");
  const compose::LocalResponse response = {.before = (size - 1) / 2,
                                           .after = size / 2,
                                           .bias = call.real("bias", 1),
                                           .alpha = call.real("alpha", 1e-4F) / static_cast<double>(size),
                                           .beta = call.real("beta", 0.75F)};
  return {compose::local_response_norm(b, call.input(0), response, compose::Channels::first)};
}

constexpr Operator kNormalizationOperators[] = {
    {"BatchNormalization", batch_normalization},
    {"GroupNormalization", group_normalization},
    {"InstanceNormalization", instance_normalization},
    {"LRN", local_response_normalization},
    {"LayerNormalization", layer_normalization<true>},
    {"LpNormalization", lp_normalization},
    {"MeanVarianceNormalization", mean_variance_normalization},
    {"RMSNormalization", layer_normalization<false>},
    {"SimplifiedLayerNormalization", layer_normalization<false>},
    {"com.microsoft.EmbedLayerNormalization", embed_layer_normalization},
    {"com.microsoft.SkipLayerNormalization", skip_layer_normalization<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_normalization<false>},
};

}  // namespace

Value* layer_norm(Builder& b, Value* x, Value* scale, Value* bias, std::int64_t axis, float epsilon,
                  bool center) {
  Value* y = b.multiply(b.cast(normalize_from(b, x, axis, epsilon, center), scale->dtype), scale);
  return bias != nullptr ? b.add(y, bias) : y;
}

OperatorTable normalization_operators() {
  return kNormalizationOperators;
}

}  // namespace strop::onnx
