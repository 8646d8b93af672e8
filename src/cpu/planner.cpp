#include "cpu/planner.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "cpu/tactics/copy.h"
#include "plan/describe.h"

namespace strop::cpu {
namespace {

bool has_no_results(const Node& node) {
  return std::ranges::all_of(node.outputs,
                             [](const Value* output) { return element_count(to_shape(output->shape)) == 0; });
}

double constant_bytes(const Graph& graph) {
  double bytes = 0;
  for (const Node* node : graph.nodes()) {
    for (const Value* input : node->inputs) {
      bytes += input->constant ? static_cast<double>(input->constant->byte_size()) : 0;
    }
  }
  return bytes;
}

PreparedLayer copy_layer(const Placed& placed, const Machine& machine) {
  PreparedLayer layer;
  layer.description = placed.node != nullptr ? describe(*placed.node, "copy")
                                             : Layer{.name = "outputs", .type = "Copy", .tactic = "copy"};
  layer.description.flops = 0;
  layer.description.activation_bytes = 0;
  layer.steps.push_back(copy_step(placed.copies, machine));
  for (const Copy& copy : placed.copies) {
    layer.use.reads.push_back(copy.from.buffer);
    layer.use.writes.push_back(copy.to.buffer);
    layer.description.activation_bytes += 2 * element_count(copy.to.shape) * size_of(copy.dtype);
  }
  return layer;
}

}  // namespace

std::vector<Offer> offers_for(const Problem& problem) {
  std::vector<Offer> offers;
  for (const Tactic& tactic : tactics(problem.machine.isa)) {
    if (const std::optional<Cost> cost = tactic.assess(problem)) {
      offers.push_back({&tactic, *cost});
    }
  }
  if (offers.empty()) {
    offers.push_back({&reference_tactic(), {}});
  }
  std::ranges::stable_sort(offers, {}, [](const Offer& offer) { return offer.cost.seconds; });
  return offers;
}

PreparedLayer prepare_layer(const Tactic& tactic, Job& job) {
  tactic.prepare(job);
  PreparedLayer layer = {describe(job.node, tactic.name), std::move(job.steps), {}, job.packed()};
  layer.use.writes = job.temporaries();
  std::ranges::transform(job.inputs, std::back_inserter(layer.use.reads), &Layout::buffer);
  std::ranges::transform(job.outputs, std::back_inserter(layer.use.writes), &Layout::buffer);
  return layer;
}

std::unique_ptr<Plan> make_plan(const Graph& graph, const Machine& machine, WeightStore& store,
                                const Chooser& choose) {
  const double model_bytes = constant_bytes(graph);
  std::unordered_map<const Node*, const Tactic*> chosen;
  for (const Node* node : graph.nodes()) {
    if (!has_no_results(*node)) {
      const Problem problem = {*node, machine, model_bytes};
      chosen[node] = &choose(problem, offers_for(problem));
    }
  }
  Placement placement = place(graph, [&](const Node& node) {
    const auto found = chosen.find(&node);
    return found != chosen.end() ? found->second->access : Access::any;
  });

  std::vector<PreparedLayer> layers;
  for (const Placed& placed : placement.work) {
    if (!placed.copies.empty()) {
      layers.push_back(copy_layer(placed, machine));
    } else if (chosen.contains(placed.node)) {
      const Node& node = *placed.node;
      Job job({node, machine, model_bytes}, placement.buffers, store);
      const auto layout_of = [&](const Value* value) { return placement.layouts.at(value); };
      std::ranges::transform(node.inputs, std::back_inserter(job.inputs), layout_of);
      std::ranges::transform(node.outputs, std::back_inserter(job.outputs), layout_of);
      layers.push_back(prepare_layer(*chosen.at(&node), job));
    }
  }
  return schedule(std::move(layers), std::move(placement.buffers), machine.threads);
}

}  // namespace strop::cpu
