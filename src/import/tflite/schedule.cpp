#include "import/tflite/schedule.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "import/common/expansion.h"
#include "import/common/unsupported.h"
#include "import/tflite/operators.h"
#include "import/tflite/tensors.h"

namespace strop::tflite {
namespace {

bool has_effect(const Operator& op, const File& file) {
  return op.code == schema::Builtin::ASSIGN_VARIABLE || op.code == schema::Builtin::CALL_ONCE ||
         (file.updates_variables && !op.subgraphs.empty());
}

/// Why the operator cannot be lowered, which may go without saying.
std::optional<std::string> obstacle_of(const Operator& op, const Subgraph& subgraph, const Plugins& plugins) {
  if (find_rule(op, plugins) == nullptr) {
    return op.code == schema::Builtin::CUSTOM && !is_flex(op) ? "a custom operator" : "";
  }
  const bool takes_lists = is_flex(op) || !op.subgraphs.empty();
  for (const std::vector<int>* list : {&op.inputs, &op.outputs}) {
    for (const int index : *list) {
      const TensorEntry* tensor = index != kAbsent ? &subgraph.tensors[index] : nullptr;
      if (tensor != nullptr && !held_type(*tensor) && !(takes_lists && is_list(*tensor))) {
        return fmt::format("on tensors of type {}", schema::EnumNameTensorType(tensor->def->type()));
      }
    }
  }
  return std::nullopt;
}

}  // namespace

Schedule::Schedule(const File& file, const Subgraph& subgraph, std::vector<int> given,
                   std::vector<int> wanted)
    : subgraph(subgraph),
      given(std::move(given)),
      wanted(std::move(wanted)),
      is_needed(subgraph.tensors.size()) {
  const std::set<int> is_given(this->given.begin(), this->given.end());
  const auto need = [&](int tensor) {
    if (tensor != kAbsent) {
      is_needed[tensor] = true;
    }
  };
  const auto must_be_computed = [&](int tensor) { return is_needed[tensor] && !is_given.contains(tensor); };

  std::ranges::for_each(this->wanted, need);
  for (auto op = subgraph.operators.rbegin(); op != subgraph.operators.rend(); ++op) {
    if (has_effect(*op, file) || std::ranges::any_of(op->outputs, must_be_computed)) {
      operators.push_back(&*op);
      std::ranges::for_each(op->inputs, need);
    }
  }
  std::ranges::reverse(operators);
}

void require_supported(const File& file, const Schedule& schedule, const Plugins& plugins) {
  UnsupportedNodes unsupported;
  Expansion expansion;
  std::set<int> seen;
  std::vector<Schedule> pending = {schedule};
  while (!pending.empty()) {
    const Schedule part = std::move(pending.back());
    pending.pop_back();
    expansion.add_nodes(&part.subgraph, part.operators.size());
    for (const Operator* op : part.operators) {
      if (const std::optional<std::string> obstacle = obstacle_of(*op, part.subgraph, plugins)) {
        unsupported.add(name_of(*op, part.subgraph), op->type, fmt::format("version {}", op->version),
                        *obstacle);
      }
      for (const int index : op->subgraphs) {
        expansion.add_call(&part.subgraph, &file.subgraphs[index]);
        if (seen.insert(index).second) {
          pending.emplace_back(file, file.subgraphs[index]);
        }
      }
    }
  }
  unsupported.fail_if_any();
  expansion.require_within_limits(&schedule.subgraph);
}

}  // namespace strop::tflite
