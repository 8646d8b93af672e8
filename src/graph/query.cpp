#include "graph/query.h"

#include <cstdlib>

#include "base/convert.h"
#include "graph/operands.h"

namespace strop {

bool is_view(const Op& op) {
  return holds_any<op::Reshape, op::Transpose, op::Slice, op::Expand>(op);
}

bool is_max_pooling(const Op& op) {
  const auto* pool = std::get_if<op::Pool>(&op);
  return pool != nullptr && pool->pooling == op::Pooling::maximum;
}

bool picks_pixels(const Op& op) {
  if (const auto* resize = std::get_if<op::Resize>(&op)) {
    return resize->interpolation == op::Interpolation::nearest &&
           resize->coordinates != op::Coordinates::crop;
  }
  return is_max_pooling(op);
}

bool may_have_epilogue(const Op& op) {
  return holds_any<op::Conv, op::ConvTranspose, op::MatMul, op::Pool, op::Normalize>(op) ||
         is_integer_product(op);
}

bool is_matrix_product(const Op& op) {
  return holds_any<op::MatMul, op::IntegerMatMul>(op);
}

bool has_transposed_weights(const Op& op) {
  const auto* floats = std::get_if<op::MatMul>(&op);
  const auto* integers = std::get_if<op::IntegerMatMul>(&op);
  return (floats != nullptr && floats->transpose_b) || (integers != nullptr && integers->transpose_b);
}

const Window* window_of(const Op& op) {
  const auto window = [](const auto& attributes) -> const Window* {
    if constexpr (requires { attributes.window; }) {
      return &attributes.window;
    }
    return nullptr;
  };
  return std::visit(window, op);
}

bool has_proportionate_window(const Node& node) {
  constexpr double kFewCells = 1 << 22;
  constexpr double kCellsPerPixel = 64;
  const Window& window = *window_of(node.op);
  double cells = 1;
  double input_pixels = 1;
  double output_pixels = 1;
  for (std::size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    const std::int64_t input = node.inputs[0]->shape[i + 1].value();
    const std::int64_t pads = std::abs(axis.pad_before.value()) + std::abs(axis.pad_after.value());
    cells *= static_cast<double>(input + pads + (span_of(axis) - 1) + (axis.stride - 1));
    input_pixels *= static_cast<double>(input);
    output_pixels *= static_cast<double>(node.output()->shape[i + 1].value());
  }
  return cells <= kFewCells + kCellsPerPixel * (input_pixels + output_pixels);
}

std::int64_t groups_of(const Op& op) {
  const auto groups = [](const auto& attributes) -> std::int64_t {
    if constexpr (requires { attributes.groups; }) {
      return attributes.groups;
    }
    return 1;
  };
  return std::visit(groups, op);
}

Dim terms_in_sum(const Node& node) {
  const Dims& weights = node.inputs[1]->shape;
  if (!is_matrix_product(node.op)) {
    return product(part_of(weights, 0, -1));
  }
  return unify(node.inputs[0]->shape.back(), from_back(weights, has_transposed_weights(node.op) ? 1 : 2),
               "the inner sizes");
}

std::optional<double> scalar_of(const Value* value) {
  if (!value->constant || value->constant->size() != 1) {
    return std::nullopt;
  }
  return value->dtype == DType::f32 ? value->constant->values<const float>()[0]
                                    : to_vector<double>(*value->constant)[0];
}

}  // namespace strop
