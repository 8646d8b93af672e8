#include "import/onnx/custom.h"

#include "import/common/custom.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

op::CustomAttribute for_plugin(const std::string& name, const AttributeProto& given,
                               const TensorStore& tensors) {
  switch (given.type) {
    case AttributeProto::Type::integer:
      return custom_attribute(name, Integers{given.integer});
    case AttributeProto::Type::integers:
      return custom_attribute(name, given.integers);
    case AttributeProto::Type::real:
      return custom_attribute(name, std::vector<double>{given.real});
    case AttributeProto::Type::reals:
      return custom_attribute(name, std::vector<double>(given.reals.begin(), given.reals.end()));
    case AttributeProto::Type::text:
      return custom_attribute(name, std::vector{std::string(given.text)});
    case AttributeProto::Type::texts:
      return custom_attribute(name, std::vector<std::string>(given.texts.begin(), given.texts.end()));
    case AttributeProto::Type::tensor:
      require(given.tensor != nullptr, "attribute '{}' has no tensor", name);
      return custom_attribute(name, tensors.decode(*given.tensor));
    default:
      fail("attribute '{}' is of a kind that a plug-in cannot take", name);
  }
}

}  // namespace

std::optional<op::Custom> find_custom(const Plugins& plugins, const NodeProto& node) {
  const std::optional<op::Custom> own = plugins.find(qualified_name(node.domain, node.op_type));
  return own ? own : plugins.find(node.op_type);
}

Operands lower_custom(Builder& b, op::Custom custom, Operands inputs, const Attributes& attributes,
                      const TensorStore& tensors) {
  for (const auto& [name, attribute] : attributes) {
    custom.attributes.push_back(for_plugin(std::string(name), *attribute, tensors));
  }
  while (!inputs.empty() && !inputs.back().is_present()) {
    inputs.pop_back();
  }
  return to_operands(emit_custom(b, std::move(custom), to_values(inputs)));
}

}  // namespace strop::onnx
