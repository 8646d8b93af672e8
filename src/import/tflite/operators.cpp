#include "import/tflite/operators.h"

#include <map>
#include <utility>

#include "import/tflite/tflite.h"

namespace strop {
namespace tflite {
namespace {

using RulesByType = std::map<std::string_view, Rule>;

RulesByType collect_rules() {
  RulesByType rules;
  for (const auto table :
       {control_flow_rules, custom_rules, layer_rules, recurrent_rules, renamed_rules, tensor_rules}) {
    for (const Rule& rule : table()) {
      rules.emplace(rule.custom_name.empty() ? schema::EnumNameBuiltin(rule.code) : rule.custom_name, rule);
    }
  }
  return rules;
}

const RulesByType& rules_by_type() {
  static const RulesByType rules = collect_rules();
  return rules;
}

const Rule* built_in_rule(const Operator& op) {
  if (is_flex(op)) {
    return flex_rule(op);
  }
  const auto found = rules_by_type().find(op.type);
  return found != rules_by_type().end() && found->second.code == op.code ? &found->second : nullptr;
}

}  // namespace

const Rule* find_rule(const Operator& op, const Plugins& plugins) {
  const Rule* const own = built_in_rule(op);
  return own != nullptr ? own : plugin_rule(op, plugins);
}

}  // namespace tflite

std::vector<std::string> tflite_operators() {
  std::vector<std::string> types;
  for (const auto& [type, rule] : tflite::rules_by_type()) {
    types.emplace_back(type);
  }
  return types;
}

}  // namespace strop
