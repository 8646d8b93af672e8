#include "cpu/planner.h"

#include <algorithm>

#include "cpu/chain.h"
#include "cpu/tactics/copy.h"
#include "plan/branches.h"
#include "plan/describe.h"
#include "plan/footprint.h"
#include "strop/cancel.h"

namespace strop::cpu {
namespace {

double constant_bytes(const Graph& graph) {
  double bytes = 0;
  for (const Node* node : graph.nodes()) {
    for (const Value* input : node->inputs) {
      bytes += input->constant ? static_cast<double>(input->constant->byte_size()) : 0;
    }
  }
  return bytes;
}

BufferUse use_of(const std::vector<Layout>& inputs, const std::vector<Layout>& outputs) {
  BufferUse use;
  std::ranges::transform(inputs, std::back_inserter(use.reads), &Layout::buffer);
  std::ranges::transform(outputs, std::back_inserter(use.writes), &Layout::buffer);
  return use;
}

/// Holds what the stages of planning share.
class Planner {
 public:
  Planner(const Graph& graph, const Machine& machine, WeightStore& store, const Chooser& choose,
          const PrecisionPolicy& policy)
      : machine_(machine), store_(store), model_bytes_(constant_bytes(graph)) {
    for (const Node* node : graph.nodes()) {
      CancelScope::check();
      if (has_results(*node)) {
        const Problem problem = {*node, machine, model_bytes_};
        const std::vector<Offer> offers = offers_for(problem, policy.of(node->id));
        // Whatever is chosen is no slower than the cheapest offer. Going by that estimate also keeps the
        // chance of a close race out of the schedule.
        chosen_[node] = {&choose(problem, offers), offers.front().cost};
      }
    }
    placement_ = place(graph, [&](const Node& node) {
      const Tactic* tactic = chosen_[&node].tactic;
      return tactic != nullptr ? tactic->access : Access::any;
    });
    std::erase_if(placement_.work,
                  [&](const Placed& work) { return work.copies.empty() && !has_results(*work.node); });
  }

  std::unique_ptr<Plan> plan() && {
    std::vector<LayerSketch> sketches;
    for (const Placed& work : placement_.work) {
      sketches.push_back(sketch(work));
    }
    Machine one_thread = machine_;
    one_thread.threads = 1;
    std::vector<PreparedLayer> layers;
    for (const Assignment& assignment : assign_branches(sketches, placement_.buffers, machine_.threads)) {
      CancelScope::check();
      const Placed& work = placement_.work[assignment.layer];
      const Machine& machine = assignment.lane ? one_thread : machine_;
      layers.push_back(work.copies.empty() ? node_layer(*work.node, machine) : copy_layer(work, machine));
      layers.back().use = work.copies.empty() ? layers.back().use : sketches[assignment.layer].use;
      layers.back().use.first_lane = assignment.lane.value_or(0);
      layers.back().seconds = sketches[assignment.layer].seconds;
    }
    layers = chain_layers(std::move(layers), placement_.buffers, machine_);
    return schedule(std::move(layers), std::move(placement_.buffers), machine_.threads);
  }

 private:
  static std::size_t bytes_moved(const Placed& work) {
    std::size_t bytes = 0;
    for (const Copy& copy : work.copies) {
      bytes += 2 * element_count(copy.to.shape) * size_of(copy.dtype);
    }
    return bytes;
  }

  std::vector<Layout> layouts_of(const std::vector<Value*>& values) const {
    std::vector<Layout> layouts;
    std::ranges::transform(values, std::back_inserter(layouts),
                           [&](const Value* value) { return placement_.layout_of(value); });
    return layouts;
  }

  LayerSketch sketch(const Placed& work) const {
    if (work.copies.empty()) {
      return {use_of(layouts_of(work.node->inputs), layouts_of(work.node->outputs)),
              chosen_[work.node].cost.seconds};
    }
    const auto bytes = static_cast<double>(bytes_moved(work));
    LayerSketch result = {{}, machine_.seconds_to_stream(bytes, bytes)};
    for (const Copy& copy : work.copies) {
      result.use.reads.push_back(copy.from.buffer);
      result.use.writes.push_back(copy.to.buffer);
    }
    return result;
  }

  PreparedLayer node_layer(const Node& node, const Machine& machine) {
    Job job({node, machine, model_bytes_}, placement_.buffers, store_);
    job.inputs = layouts_of(node.inputs);
    job.outputs = layouts_of(node.outputs);
    return prepare_layer(*chosen_[&node].tactic, job);
  }

  static PreparedLayer copy_layer(const Placed& work, const Machine& machine) {
    PreparedLayer layer = {work.node != nullptr ? describe(*work.node, "copy")
                                                : Layer{.name = "outputs", .type = "Copy", .tactic = "copy"},
                           {copy_step(work.copies, machine)}};
    const Copy first = as_image(work.copies[0]);
    layer.inputs = {first.from};
    layer.outputs = {first.to};
    layer.description.flops = 0;
    layer.description.activation_bytes = bytes_moved(work);
    return layer;
  }

  const Machine& machine_;
  WeightStore& store_;
  double model_bytes_;
  SideTable<Node, Offer> chosen_;  ///< with no tactic for a node that has no results
  Placement placement_;
};

}  // namespace

std::vector<Offer> offers_for(const Problem& problem, const Permit& permit) {
  std::vector<Offer> offers;
  for (const Tactic& tactic : tactics(problem.machine.isa)) {
    if (const std::optional<Cost> cost =
            tactic.is_admitted_by(permit) ? tactic.assess(problem) : std::nullopt) {
      offers.push_back({&tactic, {cost->seconds * tactic.handicap, cost->workspace_bytes}});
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
  layer.description.precision = tactic.precision;
  const bool has_half_weights = tactic.precision == Precision::bf16 || tactic.precision == Precision::fp16;
  if (has_half_weights && !job.packed().empty()) {
    layer.description.weight_bytes -= job.node.inputs[1]->constant->byte_size() / 2;
  }
  layer.inputs = job.inputs;
  layer.outputs = job.outputs;
  layer.use = use_of(job.inputs, job.outputs);
  std::ranges::copy(job.temporaries(), std::back_inserter(layer.use.writes));
  return layer;
}

std::unique_ptr<Plan> make_plan(const Graph& graph, const Machine& machine, WeightStore& store,
                                const Chooser& choose, const PrecisionPolicy& policy) {
  require_tensors_fit_memory(graph);
  return Planner(graph, machine, store, choose, policy).plan();
}

}  // namespace strop::cpu
