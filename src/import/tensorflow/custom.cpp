#include "import/tensorflow/custom.h"

#include "base/error.h"
#include "base/overloaded.h"
#include "import/common/custom.h"

namespace strop::tensorflow {
namespace {

op::CustomAttribute for_plugin(const std::string& name, const Attribute& given) {
  const auto text = [&](std::string_view value) {
    return custom_attribute(name, std::vector{std::string(value)});
  };
  const auto integer = [&](std::int64_t value) { return custom_attribute(name, std::vector{value}); };
  return std::visit(
      Overloaded{
          [&](bool flag) { return integer(flag ? 1 : 0); },
          [&](std::int64_t number) { return integer(number); },
          [&](double number) { return custom_attribute(name, std::vector{number}); },
          [&](const std::string& value) { return text(value); },
          [&](DType dtype) { return text(name_of(dtype)); },
          [&](const Bytes& bytes) { return text(bytes.text()); },
          [&](const PartialShape& shape) { return custom_attribute(name, shape.sizes.value_or(Shape())); },
          [&](const EncodedTensor& tensor) { return custom_attribute(name, decode(tensor)); },
          [&](const std::vector<std::int64_t>& list) { return custom_attribute(name, list); },
          [&](const std::vector<double>& list) { return custom_attribute(name, list); },
          [&](const std::vector<std::string>& list) { return custom_attribute(name, list); },
          [&](const auto&) -> op::CustomAttribute {
            fail("attribute '{}' is of a kind that a plug-in cannot take", name);
          },
      },
      given);
}

}  // namespace

std::vector<Value*> lower_custom(Builder& builder, op::Custom custom, const Attributes& attributes,
                                 const Operands& operands) {
  for (const auto& [name, attribute] : attributes) {
    // TensorFlow's own notes start with an underscore.
    if (!name.starts_with('_')) {
      custom.attributes.push_back(for_plugin(name, attribute));
    }
  }
  std::vector<Value*> inputs(operands.size());
  std::ranges::transform(operands, inputs.begin(), as_tensor);
  return emit_custom(builder, std::move(custom), std::move(inputs));
}

}  // namespace strop::tensorflow
