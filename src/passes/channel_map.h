#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace strop::passes {

/// The constant float32 weights of a Conv, ConvTranspose or MatMul, seen as a map between channels.
class ChannelMap {
 public:
  explicit ChannelMap(const Node& node);

  std::int64_t inputs() const { return output_major_ ? columns_ : rows_ * groups_; }
  std::int64_t outputs() const { return output_major_ ? rows_ : columns_; }

  std::int64_t groups() const { return groups_; }
  const Tensor& weights() const { return weights_; }

  /// The shape in which a number for each output broadcasts over the weights.
  Shape shape_by_output() const { return output_major_ ? Shape{rows_, 1} : Shape{columns_}; }

  /// The weights, each times the scales of the two channels that it joins.
  Tensor scaled(const std::vector<float>& input_scales, const std::vector<float>& output_scales) const;

  /// The outputs for an input that is `channels` everywhere.
  Tensor response(const std::vector<float>& channels) const;

  /// Calls `visit(weight, input channel, output channel)` in the order of storage.
  template <class Visit>
  void for_each_weight(Visit visit) const {
    const float* weight = weights_.values<const float>().data();
    const std::int64_t group_columns = columns_ / groups_;
    for (std::int64_t line = 0; line < weights_.size() / columns_; ++line) {
      for (std::int64_t group = 0; group < groups_; ++group) {
        const std::int64_t row = group * rows_ + line % rows_;
        for (std::int64_t column = group * group_columns; column < (group + 1) * group_columns; ++column) {
          visit(*weight++, output_major_ ? column : row, output_major_ ? row : column);
        }
      }
    }
  }

 private:
  Tensor weights_;
  std::int64_t groups_;
  std::int64_t rows_;
  std::int64_t columns_;
  bool output_major_;
};

}  // namespace strop::passes
