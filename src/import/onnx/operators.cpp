#include "import/onnx/operators.h"

#include <map>

#include "import/onnx/onnx.h"

namespace strop::onnx {
namespace {

const std::map<std::string_view, Lowering>& all_operators() {
  static const auto operators = [] {
    std::map<std::string_view, Lowering> merged;
    for (const OperatorTable table :
         {attention_operators(), control_flow_operators(), convolution_operators(), elementwise_operators(),
          generator_operators(), indexing_operators(), movement_operators(), normalization_operators(),
          packing_operators(), pooling_operators(), product_operators(), quantization_operators(),
          recurrent_operators(), reduction_operators(), sampling_operators(), sequence_operators(),
          signal_operators(), transformer_operators()}) {
      for (const Operator& entry : table) {
        merged.emplace(entry.name, entry.lower);
      }
    }
    return merged;
  }();
  return operators;
}

}  // namespace

std::string qualified_name(std::string_view domain, std::string_view op_type) {
  return domain.empty() ? std::string(op_type) : fmt::format("{}.{}", domain, op_type);
}

Lowering find_operator(std::string_view domain, std::string_view op_type) {
  const auto found = all_operators().find(qualified_name(domain, op_type));
  return found == all_operators().end() ? nullptr : found->second;
}

}  // namespace strop::onnx

std::vector<std::string> strop::onnx_operators() {
  std::vector<std::string> names;
  for (const auto& [name, lower] : onnx::all_operators()) {
    names.emplace_back(name);
  }
  return names;
}
