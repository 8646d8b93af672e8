#pragma once

// Rules propose and one driver edits. A rule looks at one node, builds what should stand in its place, and
// returns a Patch. It decides before it builds, since a node that it abandons counts as a user for a while.

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "graph/builder.h"

namespace strop::passes {

struct Replacement {
  Value* old_value = nullptr;
  Value* new_value = nullptr;
};

/// What a rule proposes. An empty patch means that the rule does not apply.
struct Patch {
  Patch() = default;

  /// Replaces the output of the node that the rule was shown.
  // NOLINTNEXTLINE(google-explicit-constructor): the usual patch
  Patch(Value* result) : replacements{{nullptr, result}} {}

  /// The rule matched, but may not act; the log says why.
  static Patch declined(std::string_view reason);

  std::vector<Replacement> replacements;
  std::string_view reason;
};

struct Rule {
  std::string_view name;
  std::function<Patch(Node& node, Builder& builder)> propose;
};

/// Rules are tried in order.
using Rules = std::vector<Rule>;

Rules joined(std::initializer_list<Rules> families);

/// Builds the node's operator again, with `x` as its first input.
Value* reapplied(Builder& builder, const Node& node, Value* x);

/// Applies rules to one graph. New nodes inherit the source names of those that they replace, unless the
/// rule names them itself. A node that has an epilogue is final, and no rule is shown it.
class Rewriter {
 public:
  explicit Rewriter(Graph& graph) : graph_(graph) {}

  Graph& graph() const { return graph_; }

  /// Shows the rules each node, producers first, and each new node as soon as it exists. Returns whether
  /// anything changed.
  bool sweep(const Rules& rules);

  /// Sweeps until nothing changes.
  void settle(const Rules& rules);

  std::size_t rewrite_count() const { return rewrite_count_; }

  /// Logs which rules acted, and which declined, since the last report.
  void report(const Log& log);

 private:
  /// Returns the new nodes, producers first.
  std::vector<Node*> commit(Node& root, Patch patch, std::size_t first_new_value);

  Graph& graph_;
  std::size_t rewrite_count_ = 0;
  std::map<std::string_view, int> applied_;
  std::set<std::string> declined_;
};

}  // namespace strop::passes
