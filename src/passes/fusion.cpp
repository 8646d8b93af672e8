// A group is a set of element-wise nodes with one result: every other value in it is used only inside it.
// Nothing outside can then lie on a path between two of its nodes, so fusing groups makes no cycle.

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <unordered_set>

#include "graph/side_table.h"
#include "passes/program_writer.h"
#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

constexpr std::size_t kMostInstructions = 32;
constexpr std::size_t kMostTensorInputs = 8;

struct Group {
  Node* host = nullptr;  ///< the node whose epilogue this is, if any
  Node* last = nullptr;
  std::vector<Node*> nodes;
};

bool fits_program(const std::vector<Node*>& nodes) {
  std::unordered_set<const Value*> tensors;
  for (const Node* node : nodes) {
    for (const Value* input : node->inputs) {
      if (!scalar_of(input) && std::ranges::find(nodes, input->producer) == nodes.end()) {
        tensors.insert(input);
      }
    }
  }
  return nodes.size() <= kMostInstructions && tensors.size() <= kMostTensorInputs;
}

bool is_one_instruction(Function function) {
  switch (function) {
    case Function::abs:
    case Function::add:
    case Function::subtract:
    case Function::multiply:
    case Function::minimum:
    case Function::maximum:
    case Function::clamp:
    case Function::select:
      return true;
    default:
      return gives_boolean(function);
  }
}

/// In a group, a node runs for each element of the result. Where it is smaller than that, the repeats must
/// cost less than a layer of its own does.
bool is_worth_repeating(const Node& node, const Value* result) {
  constexpr double kCheapRepeats = 1024;
  constexpr double kCostlyRepeats = 64;
  const double repeats = estimated_size(result) - estimated_size(node.output());
  return repeats <= (is_one_instruction(node.as<op::Apply>()->function) ? kCheapRepeats : kCostlyRepeats);
}

class Grouping {
 public:
  /// Where the results of two hosts meet, the later one takes what follows.
  explicit Grouping(const Graph& graph) {
    const std::vector<Node*> nodes = graph.nodes();
    for (std::size_t position = 0; position < nodes.size(); ++position) {
      positions_[nodes[position]] = position;
    }
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if (takes_epilogue(*node)) {
        add_group(*node, epilogue_of(**node));
      }
    }
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if (is_free(**node) && !join_users(*node) && (*node)->output()->dtype == DType::f32) {
        add_group(nullptr, {*node});
      }
    }
  }

  const Group* group_ending_in(const Node& node) const {
    const Group* group = group_of_[&node];
    return group != nullptr && group->last == &node ? group : nullptr;
  }

 private:
  bool is_free(const Node& node) const { return is_programmable(node) && group_of_[&node] == nullptr; }

  void add_group(Node* host, const std::vector<Node*>& nodes) {
    if (nodes.empty()) {
      return;
    }
    groups_.push_back({host, nodes.back(), nodes});
    for (const Node* node : nodes) {
      group_of_[node] = &groups_.back();
    }
  }

  /// Follows the host's users in order, and keeps them up to the last through which all the others flow.
  std::vector<Node*> epilogue_of(const Node& host) const {
    std::vector<Node*> nodes;
    std::size_t complete = 0;
    std::map<std::size_t, Node*> waiting;
    for (const Value* value = host.output(); value->exports == 0; value = nodes.back()->output()) {
      for (Node* user : value->users) {
        waiting.emplace(positions_[user], user);
      }
      if (waiting.empty()) {
        break;
      }
      Node* next = waiting.extract(waiting.begin()).mapped();
      nodes.push_back(next);
      if (!is_free(*next) || next->output()->shape != host.output()->shape || !fits_program(nodes)) {
        break;
      }
      if (waiting.empty() && next->output()->dtype == DType::f32) {
        complete = nodes.size();
      }
    }
    nodes.resize(complete);
    return nodes;
  }

  /// Puts the node in the group that all its users are in, if there is one and it has room.
  bool join_users(Node* node) {
    const Value* value = node->output();
    Group* group = value->exports == 0 && !value->users.empty() ? group_of_[value->users.front()] : nullptr;
    if (group == nullptr || !is_worth_repeating(*node, group->last->output()) ||
        std::ranges::any_of(value->users, [&](const Node* user) { return group_of_[user] != group; })) {
      return false;
    }
    group->nodes.push_back(node);
    if (!fits_program(group->nodes)) {
      group->nodes.pop_back();
      return false;
    }
    group_of_[node] = group;
    return true;
  }

  SideTable<Node, std::size_t> positions_;
  std::deque<Group> groups_;
  SideTable<Node, Group*> group_of_;
};

/// The Cast to bytes that alone reads `x`, if there is one.
Node* narrowing_of(const Value* x) {
  return x->has_one_use() && casts_to_bytes(x->users[0]) ? x->users[0] : nullptr;
}

/// The bytes that `x` is a Cast of, if it has this shape; otherwise `x`.
Value* before_widening(Value* x, const Dims& shape) {
  return casts_from_bytes(x->producer) && x->shape == shape ? x->producer->inputs[0] : x;
}

/// In a graph that is `on_bytes`, a group takes in the Casts from and to bytes around it, unless it is the
/// epilogue of a float layer.
Patch build_group(const Group& group, bool on_bytes, Builder& builder) {
  Value* result = group.last->output();
  BoundProgram bound =
      write_program(group.nodes, result, group.host != nullptr ? group.host->output() : nullptr);
  const bool takes_bytes = group.host != nullptr ? is_integer_product(group.host->op) : on_bytes;
  for (Value*& input : bound.inputs) {
    input = builder.cast(input, DType::f32);  // A condition from outside enters as 0 or 1.
    input = takes_bytes ? before_widening(input, result->shape) : input;
  }
  if (const Node* narrowing = takes_bytes ? narrowing_of(result) : nullptr) {
    result = narrowing->output();
  }
  const Node* fused = nullptr;
  if (group.host != nullptr) {
    std::vector<Value*> inputs = group.host->inputs;
    inputs.insert(inputs.end(), bound.inputs.begin() + 1, bound.inputs.end());
    const Op op = takes_bytes ? with_dtype(group.host->op, result->dtype) : group.host->op;
    fused = builder.graph().add_node(op, inputs, {}, bound.program);
  } else if (is_byte(result->dtype) || std::ranges::any_of(bound.inputs, is_byte, &Value::dtype)) {
    fused = builder.graph().add_node(op::IntegerElementwise{bound.program, result->dtype}, bound.inputs);
  } else {
    fused = builder.graph().add_node(op::Elementwise{bound.program}, bound.inputs);
  }
  Patch patch;
  patch.replacements.push_back({result, fused->output()});
  return patch;
}

}  // namespace

Rules fusion_rules(const Graph& graph) {
  const auto grouping = std::make_shared<const Grouping>(graph);
  const auto fuse = [grouping, on_bytes = multiplies_bytes(graph)](bool as_epilogue) {
    return [=](Node& node, Builder& builder) {
      const Group* group = grouping->group_ending_in(node);
      return group != nullptr && (group->host != nullptr) == as_epilogue
                 ? build_group(*group, on_bytes, builder)
                 : Patch();
    };
  };
  return {{"fuse an epilogue", fuse(true)}, {"fuse an element-wise program", fuse(false)}};
}

}  // namespace strop::passes
