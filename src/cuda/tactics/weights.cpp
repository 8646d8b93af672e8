#include "cuda/tactics/weights.h"

#include <algorithm>

#include "base/convert.h"
#include "graph/query.h"
#include "reference/evaluate.h"

namespace strop::cuda {
namespace {

constexpr std::size_t kWeightsZeroPoint = 3;

bool is_fixed(const Value& value) {
  return value.constant && !value.specialized;
}

}  // namespace

bool has_fixed_weights(const Node& node) {
  return is_fixed(*node.inputs[1]) &&
         (!is_integer_product(node.op) || is_fixed(*node.inputs[kWeightsZeroPoint]));
}

Tensor weights_as(const Node& node, DType dtype) {
  const Tensor& weights = *node.inputs[1]->constant;
  if (!is_integer_product(node.op)) {
    return convert(weights, dtype);
  }
  Tensor zero = convert(*node.inputs[kWeightsZeroPoint]->constant, DType::i16);
  zero = has_transposed_weights(node.op) ? zero.reshaped({zero.size(), 1}) : zero;
  return convert(reference::evaluate(op::Apply{Function::subtract}, {convert(weights, DType::i16), zero})[0],
                 dtype);
}

bool has_symmetric_weights(const Node& node) {
  const Tensor& zero = *node.inputs[kWeightsZeroPoint]->constant;
  const int middle = zero.dtype() == DType::u8 ? 128 : 0;
  return std::ranges::count(to_vector<int>(zero), middle) == zero.size();
}

}  // namespace strop::cuda
