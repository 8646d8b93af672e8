#include "import/tensorflow/schedule.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "import/tensorflow/regions.h"
#include "import/tensorflow/signatures.h"

namespace strop::tensorflow {
namespace {

class Scheduler {
 public:
  Scheduler(const Wiring& wiring, const std::vector<Edge>& wanted)
      : wiring_(wiring), regions_(wiring, wanted) {
    const auto dependencies = [&](int node) { return needs(node); };
    for (const int node : post_order(nodes_of(wanted), dependencies, [](int /*node*/) {})) {
      note(node);
    }
    std::vector<int> outside;
    schedule_.block = make_block(regions_.whole(), wanted, outside);
    if (!outside.empty()) {
      fail("{} lies inside a loop or a branch, so its value cannot be read from outside",
           describe(wiring.node(outside.front())));
    }
  }

  Schedule take() { return std::move(schedule_); }

 private:
  struct Frame {
    std::vector<int> merges;
    std::vector<int> exits;
  };

  std::string_view operation(int node) const { return without_ref(wiring_.node(node).operation); }

  /// The nodes whose values a node needs. A Merge needs the selectors that lead to it.
  std::vector<int> needs(int node) {
    std::vector<int> nodes = nodes_of(wiring_.inputs(node));
    if (regions_.is_branch_merge(node)) {
      for (const Edge input : wiring_.inputs(node)) {
        nodes.push_back(regions_.of(input)->selector.node);
      }
    }
    return nodes;
  }

  /// Records a needed node. Merges that one Choice can compute, and the Exits of one frame, form a group,
  /// for which its first member stands.
  void note(int node) {
    schedule_.needed.insert(node);
    const std::string_view name = operation(node);
    if (regions_.is_branch_merge(node)) {
      std::vector<const Region*> branches;
      for (const Edge input : wiring_.inputs(node)) {
        branches.push_back(regions_.of(input));
      }
      const int leader = choices_.emplace(std::pair{branches, regions_.generation(node)}, node).first->second;
      leaders_[node] = leader;
      merges_[leader].push_back(node);
    } else if (regions_.is_loop_merge(node)) {
      frames_[regions_.of(node)].merges.push_back(node);
    } else if (name == "Exit") {
      std::vector<int>& exits = frames_[regions_.of(wiring_.input(node, 0))].exits;
      exits.push_back(node);
      leaders_[node] = exits.front();
    } else if (name == "TensorArrayConcatV3") {
      note_concatenated(wiring_.input(node, 1));
    } else if (name == "TensorListConcat" || name == "TensorListConcatV2") {
      note_concatenated(wiring_.input(node, 0));
    }
  }

  void note_concatenated(Edge list) { schedule_.concatenated.insert(wiring_.origin(list)); }

  /// Appends to `outside` the nodes of other regions that the block reads.
  Block make_block(const Region* region, const std::vector<Edge>& results, std::vector<int>& outside) {
    // Merges of branches that do not nest can make blocks within blocks without end.
    require_nesting(depth_++);
    std::unordered_map<int, Step> steps;
    const auto dependencies = [&](int node) -> std::vector<int> {
      if (regions_.of(node) != region) {
        outside.push_back(node);
        return {};
      }
      if (const auto leader = leaders_.find(node); leader != leaders_.end() && leader->second != node) {
        return {leader->second};
      }
      std::vector<int> nodes;
      if (regions_.is_branch_merge(node)) {
        steps[node] = {make_choice(merges_.at(node), nodes)};
      } else if (operation(node) == "Exit") {
        steps[node] = {make_cycle(regions_.of(wiring_.input(node, 0)), nodes)};
      } else if (!regions_.is_loop_merge(node) && !wiring_.is_given(node)) {
        steps[node] = {node};
        nodes = hands_on(operation(node)) ? std::vector{wiring_.input(node, 0).node} : needs(node);
      }
      return nodes;
    };
    const auto on_cycle = [&](int node) { fail("{} depends on itself", describe(wiring_.node(node))); };

    Block block = {.results = results};
    for (const int node : post_order(nodes_of(results), dependencies, on_cycle)) {
      if (const auto step = steps.find(node); step != steps.end()) {
        block.steps.push_back(std::move(step->second));
      }
    }
    --depth_;
    step_count_ += std::ssize(block.steps);
    require_node_count(step_count_);
    return block;
  }

  Choice make_choice(const std::vector<int>& merges, std::vector<int>& outside) {
    Choice choice = {.merges = merges};
    for (std::size_t i = 0; i < wiring_.inputs(merges.front()).size(); ++i) {
      std::vector<Edge> results;
      results.reserve(merges.size());
      for (const int merge : merges) {
        results.push_back(wiring_.input(merge, i));
      }
      const Region* branch = regions_.of(results.front());
      outside.push_back(branch->selector.node);
      choice.alternatives.push_back({branch->selector, branch->side, make_block(branch, results, outside)});
    }
    return choice;
  }

  Cycle make_cycle(const Region* region, std::vector<int>& outside) {
    const Frame& frame = frames_.at(region);
    Cycle cycle;
    std::vector<Edge> next_values;
    std::map<int, std::size_t> positions;
    for (const int merge : frame.merges) {
      const bool enter_is_first = operation(wiring_.input(merge, 0).node) == "Enter";
      const Edge initial = wiring_.input(wiring_.input(merge, enter_is_first ? 0 : 1).node, 0);
      outside.push_back(initial.node);
      next_values.push_back(wiring_.input(merge, enter_is_first ? 1 : 0));
      positions[merge] = cycle.variables.size();
      cycle.variables.push_back({merge, initial});
    }

    const Edge condition = condition_of(frame.exits.front());
    for (const int exit : frame.exits) {
      const auto position = positions.find(wiring_.origin({exit, 0}).node);
      if (position == positions.end() || condition_of(exit) != condition) {
        fail("{} gives no variable of its loop", describe(wiring_.node(exit)));
      }
      cycle.variables[position->second].exits.push_back(exit);
    }
    cycle.condition = make_block(region, {condition}, outside);
    cycle.body = make_block(region, next_values, outside);
    return cycle;
  }

  /// The predicate of the Switch that leads to an Exit.
  Edge condition_of(int exit) const { return wiring_.input(wiring_.input(exit, 0).node, 1); }

  const Wiring& wiring_;
  Regions regions_;
  Schedule schedule_;
  std::map<std::pair<std::vector<const Region*>, int>, int>
      choices_;  ///< leaders, by branches and generation
  std::unordered_map<int, int> leaders_;
  std::unordered_map<int, std::vector<int>> merges_;  ///< by leader
  std::map<const Region*, Frame> frames_;
  int depth_ = 0;
  std::int64_t step_count_ = 0;
};

}  // namespace

Schedule make_schedule(const Wiring& wiring, const std::vector<Edge>& wanted) {
  return Scheduler(wiring, wanted).take();
}

}  // namespace strop::tensorflow
