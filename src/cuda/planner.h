#pragma once

#include <deque>
#include <span>
#include <unordered_map>
#include <vector>

#include "cuda/tactic.h"
#include "plan/placement.h"

namespace strop::cuda {

/// A problem, and the ways to compute it: at least one, the quickest by estimate first.
struct Task {
  Problem problem;
  std::vector<Offer> offers;
};

/// Turns a graph of fixed shapes into tasks, and a choice for each into an outline. It needs no GPU.
class Planner {
 public:
  /// All three must outlive the planner.
  Planner(const Graph& graph, const Chip& chip, const PrecisionPolicy& policy);

  const std::deque<Task>& tasks() const { return tasks_; }

  /// Those that the tasks' operands lie in.
  const std::vector<Memory>& memories() const { return memories_; }

  /// Takes an offer of each task, or null. `host` plans the nodes that have no task or no offer.
  Outline outline(std::span<const Offer* const> choices, Backend& host) const;

 private:
  Precision precision_of(const Node* node) const;
  void choose_storage();
  Operand operand_of(const Value* value) const;
  std::vector<Operand> operands_of(std::span<Value* const> values) const;
  Formula epilogue_of(const Node& node) const;
  void add_task(const Node& node);

  void add_task_steps(const Problem& problem, const Offer* offer, Backend& host, Outline& outline) const;
  void add_copies(const Placed& work, Outline& outline) const;
  void add_host_node(const Node& node, Backend& host, Outline& outline) const;

  const Graph& graph_;
  const Chip& chip_;
  const PrecisionPolicy& policy_;
  Placement placement_;
  std::vector<Memory> memories_;
  std::deque<Task> tasks_;
  /// By the last node of each task.
  std::unordered_map<const Node*, std::size_t> task_numbers_;
};

Fragment fragment_of(const Offer& offer);

/// The node alone, with an input for each of its own that is not a constant.
Graph graph_of(const Node& node);

}  // namespace strop::cuda
