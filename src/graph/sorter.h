#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace strop {

/// Puts nodes after those that feed them or bind their symbols, by a depth-first search without recursion.
class Sorter {
 public:
  Sorter(std::size_t node_count, const std::map<SymbolId, Node*>& binders)
      : marks_(node_count, Mark::unseen), binders_(binders) {}

  /// Places `root`, which may be null, after all that it needs. Fails on a cycle.
  void place(Node* root);

  bool has(std::size_t node_index) const { return marks_[node_index] == Mark::placed; }
  std::vector<Node*> take_order() { return std::move(order_); }

 private:
  enum class Mark : std::uint8_t { unseen, open, placed };

  void push(Node* node);
  void open(Node* node);

  std::vector<Mark> marks_;
  const std::map<SymbolId, Node*>& binders_;
  std::vector<std::pair<Node*, bool>> stack_;  ///< each with whether all that it needs is placed
  std::vector<Node*> order_;
};

}  // namespace strop
