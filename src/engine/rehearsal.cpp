#include "engine/rehearsal.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"

namespace strop {
namespace {

std::shared_ptr<PlanningContext> untuned_context(const Device& device, int threads) {
  auto context = std::make_shared<PlanningContext>();
  context->device = &device;
  context->options.threads = threads;
  return context;
}

}  // namespace

Rehearsal::Rehearsal(std::shared_ptr<const Graph> graph, const Device& device, int threads,
                     PrecisionPolicy policy, WeightStore store)
    : lowering_(std::move(graph), untuned_context(device, threads), std::move(policy), std::move(store)),
      runner_(lowering_.routine, workspace_, [this](const StagePlan* next) { enforce_limits(next); }) {}

std::vector<Tensor> Rehearsal::run(std::span<const Tensor> inputs, int steps, const RunLimits& limits) {
  const std::optional<Bindings> bindings = bind_inputs(graph(), inputs);
  if (!bindings) {
    fail("the inputs do not have the sizes that the graph takes");
  }
  std::vector<Tensor> arguments(inputs.begin(), inputs.end());
  for (const State& state : graph().states()) {
    arguments.push_back(state.initial);
  }
  const auto state_count = std::ssize(graph().states());
  for (int step = 1;; ++step) {
    left_ = limits;
    graphs_begun_ = 0;
    std::vector<Tensor> results = runner_.run(arguments, *bindings, nullptr);
    if (step >= steps || state_count == 0) {
      results.resize(graph().outputs().size());
      return results;
    }
    std::copy(results.end() - state_count, results.end(), arguments.end() - state_count);
  }
}

void Rehearsal::enforce_limits(const StagePlan* next) {
  // The clock starts once the first trips of a loop, which make its plans, are over.
  constexpr int kUntimedGraphs = 16;
  if (next == nullptr && ++graphs_begun_ <= kUntimedGraphs) {
    stopwatch_ = {};
  }
  require(next != nullptr || stopwatch_.seconds() <= left_.seconds, "a run takes too long");
  if (next == nullptr || std::isinf(left_.flops)) {
    return;
  }
  std::size_t bytes = next->plan->workspace_bytes();
  for (const FixedType& output : next->outputs) {
    bytes += element_count(output.shape) * size_of(output.dtype);
  }
  for (const Layer& layer : next->plan->layers()) {
    left_.flops -= layer.flops;
  }
  require(bytes <= left_.bytes, "a run takes too much memory");
  require(left_.flops >= 0, "a run takes too long");
}

void copy_nodes(const WeightStore& from, WeightStore& to,
                const std::function<bool(std::int64_t id)>& wanted) {
  for (const auto& entry : from.tactics) {
    if (wanted(entry.first)) {
      to.tactics.insert(entry);
    }
  }
  for (const auto& entry : from.packed) {
    const std::optional<std::int64_t> id = number_in<std::int64_t>(split(entry.first, ' ').front());
    if (id && wanted(*id)) {
      to.packed.insert(entry);
    }
  }
}

std::shared_ptr<Graph> with_outputs(const Graph& graph, std::span<const Value* const> values) {
  auto copy = std::make_shared<Graph>(graph.relative());
  std::vector<Value*> copies(graph.value_count());
  const auto copy_of = [&](const Value* value) {
    Value*& known = copies[value->index];
    return known != nullptr ? known : known = copy->add_constant(value->constant.value());
  };
  for (const Port& input : graph.inputs()) {
    copies[input.value->index] = copy->add_input(input.name, input.value->type(), input.quantization);
  }
  for (const State& state : graph.states()) {
    copies[state.current->index] = copy->add_state(state.name, state.initial);
  }
  for (const Node* node : graph.nodes()) {
    Node twin = *node;
    std::ranges::transform(node->inputs, twin.inputs.begin(), copy_of);
    const Node* added = copy->add_inferred_node(std::move(twin), types_of(node->outputs));
    for (std::size_t index = 0; index < node->outputs.size(); ++index) {
      copies[node->outputs[index]->index] = added->outputs[index];
    }
  }
  for (const State& state : graph.states()) {
    copy->set_next_state(copy_of(state.current), copy_of(state.next));
  }
  for (const Port& output : graph.outputs()) {
    copy->add_output(output.name, copy_of(output.value), output.quantization);
  }
  for (const Value* value : values) {
    copy->add_output(value->producer != nullptr ? value->producer->name() : "an input", copy_of(value));
  }
  return copy;
}

}  // namespace strop
