#include "passes/channel_map.h"

#include "graph/query.h"

namespace strop::passes {

ChannelMap::ChannelMap(const Node& node)
    : weights_(*node.inputs[1]->constant),
      groups_(groups_of(node.op)),
      rows_(weights_.shape().end()[-2]),
      columns_(weights_.shape().back()),
      output_major_(has_transposed_weights(node.op)) {}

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
