#include "engine/schedule.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_map>
#include <utility>

namespace strop {
namespace {

class Scheduler {
 public:
  explicit Scheduler(const Graph& graph) : graph_(graph) { slots_of(arguments_of(graph)); }

  Schedule whole(std::shared_ptr<const Graph> graph) {
    Schedule::Step step = {.stage = std::move(graph), .inputs = slots_of(arguments_of(graph_))};
    for (std::size_t count = results_of(graph_).size(); count > 0; --count) {
      step.outputs.push_back(schedule_.slots.size());
      schedule_.slots.emplace_back();
    }
    schedule_.results = step.outputs;
    schedule_.steps.push_back(std::move(step));
    return std::move(schedule_);
  }

  Schedule in_stages() {
    const std::vector<std::vector<const Node*>> phases = sort_into_phases();
    for (std::size_t phase = 0; phase < phases.size(); ++phase) {
      if (phase % 2 == 1) {
        for (const Node* node : phases[phase]) {
          schedule_.steps.push_back(
              {.node = node, .inputs = slots_of(node->inputs), .outputs = slots_of(node->outputs)});
        }
      } else if (!phases[phase].empty()) {
        add_stage(phases[phase], phase);
      }
    }
    schedule_.results = slots_of(results_of(graph_));
    release_after_last_use();
    return std::move(schedule_);
  }

 private:
  /// Puts each node in the first phase that can have it. Even phases are stages, odd ones dynamic nodes.
  std::vector<std::vector<const Node*>> sort_into_phases() {
    const std::map<SymbolId, Node*> binders = graph_.binders();
    std::vector<std::vector<const Node*>> phases;
    for (const Node* node : graph_.nodes()) {
      std::size_t phase = 0;
      for (const Value* input : node->inputs) {
        phase = std::max(phase, phase_of(input->producer));
      }
      for (const SymbolId symbol : symbols_used_by(*node)) {
        phase = std::max(phase, binders.contains(symbol) ? phase_of(binders.at(symbol)) : 0);
      }
      phase += (phase % 2 == 1) == is_dynamic(node->op) ? 0 : 1;
      phase_of_[node] = phase;
      phases.resize(std::max(phases.size(), phase + 1));
      phases[phase].push_back(node);
    }
    return phases;
  }

  /// 0 for a node that has none.
  std::size_t phase_of(const Node* node) const {
    const auto found = phase_of_.find(node);
    return found == phase_of_.end() ? 0 : found->second;
  }

  void add_stage(const std::vector<const Node*>& nodes, std::size_t phase) {
    const auto stage = std::make_shared<Graph>(graph_.relative());
    Schedule::Step step = {.stage = stage};
    std::unordered_map<const Value*, Value*> copies;
    const auto copy_of = [&](const Value* value) {
      Value*& copy = copies[value];
      if (copy == nullptr && value->constant) {
        copy = stage->add_constant(*value->constant);
      } else if (copy == nullptr) {
        copy = stage->add_input(std::to_string(step.inputs.size()), value->type());
        step.inputs.push_back(slot_of(value));
      }
      return copy;
    };
    const auto comes_later = [&](const Node* user) { return phase_of(user) > phase; };

    for (const Node* node : nodes) {
      Node copy = *node;
      std::ranges::transform(node->inputs, copy.inputs.begin(), copy_of);
      const Node* added = stage->add_inferred_node(std::move(copy), types_of(node->outputs));
      for (std::size_t index = 0; index < node->outputs.size(); ++index) {
        const Value* output = node->outputs[index];
        copies[output] = added->outputs[index];
        if (output->exports > 0 || std::ranges::any_of(output->users, comes_later)) {
          stage->add_output(std::to_string(step.outputs.size()), added->outputs[index]);
          step.outputs.push_back(slot_of(output));
        }
      }
    }
    schedule_.steps.push_back(std::move(step));
  }

  std::size_t slot_of(const Value* value) {
    const auto [found, is_new] = slot_of_.try_emplace(value, schedule_.slots.size());
    if (is_new) {
      schedule_.slots.push_back(value->constant);
    }
    return found->second;
  }

  std::vector<std::size_t> slots_of(const std::vector<Value*>& values) {
    std::vector<std::size_t> slots;
    slots.reserve(values.size());
    for (const Value* value : values) {
      slots.push_back(slot_of(value));
    }
    return slots;
  }

  void release_after_last_use() {
    std::vector<bool> needed_later(schedule_.slots.size());
    for (const std::size_t slot : schedule_.results) {
      needed_later[slot] = true;
    }
    for (auto step = schedule_.steps.rbegin(); step != schedule_.steps.rend(); ++step) {
      for (const std::size_t slot : step->inputs) {
        if (!needed_later[slot] && !schedule_.slots[slot]) {
          step->releases.push_back(slot);
        }
        needed_later[slot] = true;
      }
    }
  }

  const Graph& graph_;
  Schedule schedule_;
  std::unordered_map<const Node*, std::size_t> phase_of_;
  std::unordered_map<const Value*, std::size_t> slot_of_;
};

}  // namespace

Schedule make_schedule(const std::shared_ptr<const Graph>& graph) {
  Scheduler scheduler(*graph);
  return has_dynamic_operator(*graph) ? scheduler.in_stages() : scheduler.whole(graph);
}

std::vector<Value*> arguments_of(const Graph& graph) {
  std::vector<Value*> values;
  std::ranges::transform(graph.inputs(), std::back_inserter(values), &Port::value);
  std::ranges::transform(graph.states(), std::back_inserter(values), &State::current);
  return values;
}

std::vector<Value*> results_of(const Graph& graph) {
  std::vector<Value*> values;
  std::ranges::transform(graph.outputs(), std::back_inserter(values), &Port::value);
  std::ranges::transform(graph.states(), std::back_inserter(values), &State::next);
  return values;
}

bool has_dynamic_operator(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) { return is_dynamic(node->op); });
}

std::vector<SymbolId> input_symbols(const Graph& graph) {
  std::vector<SymbolId> symbols;
  for (const Port& input : graph.inputs()) {
    for (const Dim& size : input.value->shape) {
      std::ranges::copy(size.symbols(), std::back_inserter(symbols));
    }
  }
  return symbols;
}

}  // namespace strop
