#include "import/common/expansion.h"

#include <algorithm>

#include "base/limits.h"

namespace strop {

void Expansion::add_nodes(Body body, std::size_t count) {
  entries_[body].nodes += static_cast<std::int64_t>(count);
}

void Expansion::add_call(Body caller, Body callee) {
  entries_[caller].calls.push_back(callee);
}

void Expansion::require_within_limits(Body root) {
  require_node_count(measure(root, 0).nodes);
}

const Expansion::Entry& Expansion::measure(Body body, int depth) {
  Entry& entry = entries_[body];
  require_nesting(depth + entry.height);
  if (!entry.is_measured) {
    for (const Body call : entry.calls) {
      const Entry& callee = measure(call, depth + 1);
      entry.nodes += callee.nodes;
      entry.height = std::max(entry.height, callee.height + 1);
      require_node_count(entry.nodes);
    }
    entry.is_measured = true;
  }
  return entry;
}

}  // namespace strop
