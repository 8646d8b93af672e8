#include "passes/rewriter.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "passes/query.h"
#include "reference/evaluate.h"
#include "strop/cancel.h"

namespace strop::passes {
namespace {

// Every rewrite leaves a correct graph, so these limits can cost speed but never an answer. They keep the
// time linear on graphs where each sweep uncovers only a little more.
constexpr int kMostSweeps = 12;
constexpr std::size_t kMostRewritesPerNode = 64;

/// The nodes that the patch has built and uses, producers first.
std::vector<Node*> nodes_made_by(const Patch& patch, std::size_t first_new_value) {
  std::vector<Node*> made;
  std::unordered_set<const Node*> seen;
  const auto reach = [&](const Value* value) {
    if (value->index >= first_new_value && value->producer != nullptr &&
        seen.insert(value->producer).second) {
      made.push_back(value->producer);
    }
  };
  for (const Replacement& replacement : patch.replacements) {
    reach(replacement.new_value);
  }
  for (std::size_t next = 0; next < made.size(); ++next) {
    std::ranges::for_each(made[next]->inputs, reach);
  }
  std::ranges::sort(made, {}, &Node::index);
  return made;
}

/// The nodes that the patch will leave unused, producers first.
std::vector<Node*> nodes_retired_by(const Patch& patch) {
  std::vector<Node*> retired;
  std::unordered_set<const Value*> kept;
  std::unordered_set<const Node*> seen;
  const auto retire = [&](Node* node) {
    if (node != nullptr && seen.insert(node).second) {
      retired.push_back(node);
    }
  };
  for (const Replacement& replacement : patch.replacements) {
    kept.insert(replacement.new_value);
    retire(replacement.old_value->producer);
  }
  std::unordered_map<const Value*, std::size_t> lost_uses;
  for (std::size_t next = 0; next < retired.size(); ++next) {
    for (const Value* input : retired[next]->inputs) {
      const bool unused = ++lost_uses[input] == input->users.size() && input->exports == 0;
      if (unused && !kept.contains(input) && input->producer != nullptr &&
          input->producer->outputs.size() == 1) {
        retire(input->producer);
      }
    }
  }
  std::ranges::reverse(retired);
  return retired;
}

/// Moves the shorter list, so that folding a long chain link by link does not copy its names each time.
void hand_over_sources(Node& from, Node& to) {
  constexpr std::size_t kFewNames = 64;  // Short lists keep their order.
  if (from.sources.size() > to.sources.size() + kFewNames) {
    std::swap(from.sources, to.sources);
  }
  std::ranges::move(from.sources, std::back_inserter(to.sources));
  from.sources.clear();
}

/// A retired node's names go to a new node of its kind, or else to the last one that computes. A Transpose
/// mostly bears the name of the convolution that it served, which should not spread.
void bequeath_sources(const std::vector<Node*>& retired, const std::vector<Node*>& heirs) {
  const auto computing =
      std::find_if(heirs.rbegin(), heirs.rend(), [](Node* heir) { return !is_view(heir->op); });
  Node* main_heir = computing != heirs.rend() ? *computing : heirs.back();
  std::unordered_map<std::string_view, Node*> heir_of_kind;
  for (Node* heir : heirs) {
    heir_of_kind.emplace(name_of(heir->op), heir);
  }
  for (Node* node : retired) {
    if (const auto heir = heir_of_kind.find(name_of(node->op)); heir != heir_of_kind.end()) {
      hand_over_sources(*node, *heir->second);
    } else if (node->as<op::Transpose>() == nullptr) {
      hand_over_sources(*node, *main_heir);
    }
  }
}

void name_new_nodes(const Node& root, const Patch& patch, const std::vector<Node*>& made) {
  const std::vector<std::string> last_name(root.sources.end() - (root.sources.empty() ? 0 : 1),
                                           root.sources.end());
  if (made.empty()) {
    Node* replaced = patch.replacements.front().old_value->producer;
    Node* twin = patch.replacements.front().new_value->producer;
    if (replaced != nullptr && twin != nullptr && !is_view(twin->op) &&
        name_of(twin->op) == name_of(replaced->op)) {
      hand_over_sources(*replaced, *twin);
    }
  } else if (std::ranges::all_of(made, [](const Node* node) { return node->sources.empty(); })) {
    bequeath_sources(nodes_retired_by(patch), made);
  }
  for (Node* node : made) {
    if (node->sources.empty()) {
      node->sources = last_name;
    }
  }
}

/// Sizes that are equal whenever the graph runs may be spelled differently, and users know the old spelling.
Value* with_type_of(const Value* old_value, Value* new_value, Graph& graph) {
  if (new_value->type() == old_value->type()) {
    return new_value;
  }
  const auto may_be_equal = [](const Dim& a, const Dim& b) { return is_equal(a, b) != false; };
  require(new_value->dtype == old_value->dtype &&
              std::ranges::equal(new_value->shape, old_value->shape, may_be_equal),
          "a rule would replace {} with {}", to_string(old_value->type()), to_string(new_value->type()));
  return graph.add_node(op::Reshape{old_value->shape}, {new_value})->output();
}

}  // namespace

Patch Patch::declined(std::string_view reason) {
  Patch patch;
  patch.reason = reason;
  return patch;
}

Rules joined(std::initializer_list<Rules> families) {
  Rules rules;
  for (const Rules& family : families) {
    rules.insert(rules.end(), family.begin(), family.end());
  }
  return rules;
}

Value* reapplied(Builder& builder, const Node& node, Value* x) {
  std::vector<Value*> inputs = node.inputs;
  inputs[0] = x;
  return builder.emit(node.op, inputs);
}

std::vector<Node*> Rewriter::commit(Node& root, Patch patch, std::size_t first_new_value) {
  for (Replacement& replacement : patch.replacements) {
    if (replacement.old_value == nullptr) {
      replacement.old_value = root.output();
    }
    replacement.new_value = with_type_of(replacement.old_value, replacement.new_value, graph_);
  }
  std::vector<Node*> made = nodes_made_by(patch, first_new_value);
  name_new_nodes(root, patch, made);
  for (const Replacement& replacement : patch.replacements) {
    if (!replacement.old_value->released) {
      graph_.replace(replacement.old_value, replacement.new_value);
    }
  }
  return made;
}

bool Rewriter::sweep(const Rules& rules) {
  std::vector<Node*> pending = graph_.nodes();
  std::ranges::reverse(pending);
  const std::size_t most_rewrites = kMostRewritesPerNode * pending.size();
  const std::size_t values_at_first = graph_.value_count();
  std::size_t rewrites = 0;
  Builder builder(graph_, reference::evaluate);
  while (!pending.empty() && rewrites < most_rewrites) {
    CancelScope::check();
    Node& node = *pending.back();
    pending.pop_back();
    for (auto rule = rules.begin(); rule != rules.end() && !node.released && node.epilogue.empty(); ++rule) {
      try {
        const std::size_t first_new_value = graph_.value_count();
        Patch patch = rule->propose(node, builder);
        if (!patch.replacements.empty()) {
          builder.set_sources({});
          const std::vector<Node*> made = commit(node, std::move(patch), first_new_value);
          pending.insert(pending.end(), made.rbegin(), made.rend());
          ++applied_[rule->name];
          ++rewrites;
        } else if (!patch.reason.empty()) {
          declined_.insert(fmt::format("{}: not at {}: {}", rule->name, node.name(), patch.reason));
        }
      } catch (const NeedsShapes&) {
        builder.set_sources({});  // The sizes grew too intricate for the rule, which is no reason to fail.
      } catch (const Error& error) {
        fail("{}: node {}: {}", rule->name, node.name(), error.what());
      }
    }
  }
  if (rewrites > 0 || graph_.value_count() > values_at_first) {
    graph_.remove_unused();
  }
  rewrite_count_ += rewrites;
  return rewrites > 0;
}

void Rewriter::settle(const Rules& rules) {
  for (int sweeps = 0; sweeps < kMostSweeps; ++sweeps) {
    if (!sweep(rules)) {
      return;
    }
  }
  declined_.insert(fmt::format("the rules did not settle in {} sweeps", kMostSweeps));
}

void Rewriter::report(const Log& log) {
  for (const auto& [name, count] : applied_) {
    log("  {}: {}", name, count);
  }
  for (const std::string& line : declined_) {
    log("  {}", line);
  }
  applied_.clear();
  declined_.clear();
}

}  // namespace strop::passes
