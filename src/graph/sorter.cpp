#include "graph/sorter.h"

#include <algorithm>

#include "base/error.h"

namespace strop {

void Sorter::place(Node* root) {
  push(root);
  while (!stack_.empty()) {
    const auto [node, ready] = stack_.back();
    stack_.pop_back();
    if (ready) {
      marks_[node->index] = Mark::placed;
      order_.push_back(node);
    } else if (marks_[node->index] == Mark::unseen) {
      open(node);
    }
  }
}

void Sorter::push(Node* node) {
  if (node != nullptr && !has(node->index)) {
    if (marks_[node->index] == Mark::open) {
      fail("node {} depends on itself", node->name());
    }
    stack_.emplace_back(node, false);
  }
}

void Sorter::open(Node* node) {
  marks_[node->index] = Mark::open;
  stack_.emplace_back(node, true);
  for (auto input = node->inputs.rbegin(); input != node->inputs.rend(); ++input) {
    push((*input)->producer);
  }
  if (binders_.empty()) {
    return;
  }
  const std::vector<SymbolId> own = symbols_bound_by(node->op);
  for (const SymbolId symbol : symbols_used_by(*node)) {
    const auto binder = binders_.find(symbol);
    if (binder != binders_.end() && std::ranges::count(own, symbol) == 0) {
      push(binder->second);
    }
  }
}

}  // namespace strop
