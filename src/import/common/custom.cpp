#include "import/common/custom.h"

#include <utility>

#include "base/convert.h"
#include "graph/plugin_call.h"

namespace strop {

op::CustomAttribute custom_attribute(std::string name, std::vector<std::int64_t> integers) {
  std::vector<double> reals(integers.begin(), integers.end());
  return {.name = std::move(name), .integers = std::move(integers), .reals = std::move(reals)};
}

op::CustomAttribute custom_attribute(std::string name, std::vector<double> reals) {
  return {.name = std::move(name), .reals = std::move(reals)};
}

op::CustomAttribute custom_attribute(std::string name, std::vector<std::string> texts) {
  return {.name = std::move(name), .texts = std::move(texts)};
}

op::CustomAttribute custom_attribute(std::string name, const Tensor& tensor) {
  return is_float(tensor.dtype()) ? custom_attribute(std::move(name), to_vector<double>(tensor))
                                  : custom_attribute(std::move(name), to_vector<std::int64_t>(tensor));
}

std::vector<Value*> emit_custom(Builder& b, op::Custom custom, std::vector<Value*> inputs) {
  custom.results = plugin_results(custom, inputs);
  return b.emit_all(std::move(custom), std::move(inputs));
}

}  // namespace strop
