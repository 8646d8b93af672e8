#include "passes/channel_map.h"

namespace strop::passes {

ChannelMap::ChannelMap(const Node& node) : weights_(*node.inputs[1]->constant) {
  if (const auto* conv = node.as<op::Conv>()) {
    groups_ = conv->groups;
  } else if (const auto* transposed_conv = node.as<op::ConvTranspose>()) {
    groups_ = transposed_conv->groups;
  } else {
    output_major_ = node.as<op::MatMul>()->transpose_b;
  }
  columns_ = weights_.shape().back();
  rows_ = weights_.shape()[weights_.shape().size() - 2];
}

Tensor ChannelMap::scaled(const std::vector<float>& input_scales,
                          const std::vector<float>& output_scales) const {
  Tensor result(DType::f32, weights_.shape());
  float* to = result.values<float>().data();
  const float* by_input = input_scales.data();
  const float* by_output = output_scales.data();
  for_each_weight([&](float weight, std::int64_t input, std::int64_t output) {
    *to++ = weight * by_input[input] * by_output[output];
  });
  return result;
}

Tensor ChannelMap::response(const std::vector<float>& channels) const {
  std::vector<double> sums(static_cast<std::size_t>(outputs()));
  for_each_weight([&](float weight, std::int64_t input, std::int64_t output) {
    sums[output] += static_cast<double>(weight) * channels[input];
  });
  return Tensor::of<float>({outputs()}, {sums.begin(), sums.end()});
}

}  // namespace strop::passes
