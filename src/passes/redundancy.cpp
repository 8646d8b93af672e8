#include <algorithm>
#include <memory>
#include <memory_resource>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "graph/folding_budget.h"
#include "graph/side_table.h"
#include "passes/query.h"
#include "passes/rules.h"
#include "reference/evaluate.h"

namespace strop::passes {
namespace {

bool is_pure(const Node& node) {
  return !is_dynamic(node.op) && node.as<op::Random>() == nullptr;
}

/// Counts elements, so that weights stored in few bits are expanded once rather than on every run.
bool has_modest_results(const Node& node) {
  constexpr double kSmallElements = 1 << 20;
  double given = 0;
  for (const Value* input : node.inputs) {
    given += estimated_size(input);
  }
  return std::ranges::all_of(node.outputs, [&](const Value* output) {
    return estimated_size(output) <= std::max(given, kSmallElements);
  });
}

Patch fold_constants(Node& node, Builder& builder) {
  if (!are_constants(node.inputs) || !is_pure(node) || !symbols_in(node.op).empty() ||
      !has_modest_results(node)) {
    return {};
  }
  std::vector<Tensor> inputs;
  for (const Value* input : node.inputs) {
    inputs.push_back(*input->constant);
  }
  if (!builder.graph().folding_budget().spend(node.op, inputs, types_of(node.outputs))) {
    return Patch::declined("constant folding has reached its limit");
  }
  std::vector<Tensor> results;
  try {
    results = reference::evaluate(node.op, inputs);
  } catch (const Error&) {
    return Patch::declined("it fails, which matters only if it runs");
  }
  Patch patch;
  for (std::size_t i = 0; i < results.size(); ++i) {
    patch.replacements.push_back({node.outputs[i], builder.graph().add_constant(results[i])});
  }
  return patch;
}

/// Small constants go by their content, and other values by their identity.
bool goes_by_identity(const Value* value) {
  constexpr std::size_t kMostBytes = 1024;
  return !value->constant || value->constant->byte_size() > kMostBytes;
}

std::string key_of(const Value* value) {
  if (goes_by_identity(value)) {
    return fmt::format("%{};", value->index);
  }
  const Tensor& tensor = *value->constant;
  return to_string(value->type()).append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
}

std::string key_of(const Node& node) {
  std::vector<std::string> operands;
  for (const Value* input : node.inputs) {
    operands.push_back(key_of(input));
  }
  if (applies(&node, Function::add) || applies(&node, Function::multiply)) {
    std::ranges::sort(operands);
  }
  std::string key = to_string(node.op);
  for (const std::string& operand : operands) {
    key += operand;
  }
  return key;
}

/// Most nodes are the only user of an input, and so have no twin. Such a node is set aside unexamined, until
/// a merge gives that input another user.
class NodeMerger {
 public:
  Patch merge(Node& node) {
    if (!is_pure(node)) {
      return {};
    }
    const auto own = std::ranges::find_if(
        node.inputs, [](const Value* input) { return input->users.size() == 1 && goes_by_identity(input); });
    if (own != node.inputs.end()) {
      set_aside_[*own] = &node;
      return {};
    }
    for (const Value* input : node.inputs) {
      if (Node* earlier = std::exchange(set_aside_[input], nullptr);
          earlier != nullptr && !earlier->released) {
        first_equal_to(*earlier);
      }
    }
    const Node& first = first_equal_to(node);
    Patch patch;
    for (std::size_t i = 0; &first != &node && i < node.outputs.size(); ++i) {
      patch.replacements.push_back({node.outputs[i], first.outputs[i]});
    }
    return patch;
  }

 private:
  /// The node itself, which is then noted, if no equal one has been.
  Node& first_equal_to(Node& node) {
    const std::string key = key_of(node);
    Node*& first = first_with_[std::hash<std::string>()(key)];
    if (first == nullptr || first->released || first == &node || key_of(*first) != key) {
      first = &node;
    }
    return *first;
  }

  SideTable<Value, Node*> set_aside_;
  // Freed one by one, the entries would leave holes all over the heap for later nodes to scatter into.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<std::size_t, Node*> first_with_{&memory_};  ///< by the hash of its key
};

}  // namespace

Rules redundancy_rules() {
  const auto merger = std::make_shared<NodeMerger>();
  return {
      {"fold constants", fold_constants},
      {"merge equal nodes", [merger](Node& node, Builder&) { return merger->merge(node); }},
  };
}

}  // namespace strop::passes
