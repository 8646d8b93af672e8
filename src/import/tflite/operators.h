#pragma once

// How each operator is lowered.

#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "import/tflite/call.h"

namespace strop::tflite {

/// What an operator does with its elements. Whatever it returns is then put in its outputs' types.
enum class Elements : std::uint8_t {
  real,     ///< computes with real numbers: quantised inputs are dequantised, and outputs quantised
  complex,  ///< as `real`, and understands complex tensors
  moved,    ///< only rearranges them, so that quantised ones stay integers unless their scale changes
  stored,   ///< takes them as they are
};

/// Lets an operator return either plain tensors or operands of any kind.
struct Results {
  // NOLINTBEGIN(google-explicit-constructor)
  Results(const Values& values) : operands(values.begin(), values.end()) {}
  Results(Operands operands) : operands(std::move(operands)) {}
  // NOLINTEND(google-explicit-constructor)

  Operands operands;
};

using Lowering = std::function<Results(Builder& b, const Call& call)>;

struct Rule {
  schema::Builtin code = schema::Builtin::CUSTOM;
  Elements elements = Elements::real;
  Lowering lower;
  std::string_view custom_name = {};
};

/// Null where the operator is not supported.
const Rule* find_rule(const Operator& op, const Plugins& plugins);

/// Whether the operator is one of TensorFlow's, which LiteRT hands to its Flex delegate.
bool is_flex(const Operator& op);

// Each table is in the file of its name.
std::vector<Rule> control_flow_rules();
std::vector<Rule> custom_rules();
std::vector<Rule> layer_rules();
std::vector<Rule> recurrent_rules();
std::vector<Rule> renamed_rules();
std::vector<Rule> tensor_rules();

/// The rule of a Flex operator, or null where TensorFlow's table lacks it.
const Rule* flex_rule(const Operator& op);

/// The rule of a custom or Flex operator that a plug-in has, or null.
const Rule* plugin_rule(const Operator& op, const Plugins& plugins);

}  // namespace strop::tflite
