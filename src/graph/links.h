#pragma once

#include <cstddef>
#include <memory_resource>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace strop {

/// Keeps each value's `users`, with where each use stands in that list and among its node's inputs, so that a
/// use moves or goes in constant time however many there are.
class Links {
 public:
  /// Nodes and values are introduced in the order of their indices.
  void introduce(const Node& node) {
    first_use_of_node_.push_back(places_.size());
    places_.resize(places_.size() + node.inputs.size());
  }
  void introduce(const Value& /*value*/) { operands_of_value_.emplace_back(&memory_); }

  /// Lists the node among the users of its input number `operand`.
  void link(Node& node, std::size_t operand) {
    Value& value = *node.inputs[operand];
    place_of(node, operand) = value.users.size();
    value.users.push_back(&node);
    operands_of_value_[value.index].push_back(operand);
  }

  void unlink(const Node& node, std::size_t operand) {
    Value& value = *node.inputs[operand];
    Operands& operands = operands_of_value_[value.index];
    const std::size_t place = place_of(node, operand);
    value.users[place] = value.users.back();
    operands[place] = operands.back();
    place_of(*value.users[place], operands[place]) = place;
    value.users.pop_back();
    operands.pop_back();
  }

  void unlink_all(Value& value) {
    value.users.clear();
    operands_of_value_[value.index].clear();
  }

  /// A use by the node that gives `to` stays.
  void move_uses(Value& from, Value& to) {
    const std::vector<Node*> users = std::exchange(from.users, {});
    const Operands operands = std::exchange(operands_of_value_[from.index], Operands(&memory_));
    for (std::size_t use = 0; use < users.size(); ++use) {
      users[use]->inputs[operands[use]] = users[use] == to.producer ? &from : &to;
      link(*users[use], operands[use]);
    }
  }

 private:
  using Operands = std::pmr::vector<std::size_t>;

  std::size_t& place_of(const Node& node, std::size_t operand) {
    return places_[first_use_of_node_[node.index] + operand];
  }

  std::vector<std::size_t> first_use_of_node_;
  std::vector<std::size_t> places_;  ///< of each use, in its value's users
  std::pmr::unsynchronized_pool_resource memory_;
  std::vector<Operands> operands_of_value_;  ///< beside the value's users
};

}  // namespace strop
