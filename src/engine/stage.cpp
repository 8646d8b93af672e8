#include "engine/stage.h"

#include <set>
#include <utility>

#include "base/error.h"
#include "engine/fork_barrier.h"
#include "engine/schedule.h"
#include "engine/timeline.h"
#include "graph/builder.h"
#include "reference/evaluate.h"

namespace strop {
namespace {

constexpr std::size_t kMostPlans = 64;

std::vector<FixedType> fixed_types(const std::vector<Value*>& values) {
  std::vector<FixedType> types;
  types.reserve(values.size());
  for (const Value* value : values) {
    types.push_back({value->dtype, to_shape(value->shape)});
  }
  return types;
}

std::vector<SymbolId> symbols_of(const Graph& graph) {
  const std::vector<SymbolId> of_inputs = input_symbols(graph);
  std::set<SymbolId> symbols(of_inputs.begin(), of_inputs.end());
  for (const Node* node : graph.nodes()) {
    for (const SymbolId symbol : symbols_in(node->op)) {
      symbols.insert(symbol);
    }
  }
  return {symbols.begin(), symbols.end()};
}

}  // namespace

void StagePlan::check_input(std::size_t index, const Tensor& tensor) const {
  if (!inputs[index].describes(tensor)) {
    fail("a tensor is {} {} where the graph needs {} {}", name_of(tensor.dtype()), to_string(tensor.shape()),
         name_of(inputs[index].dtype), to_string(inputs[index].shape));
  }
}

Stage::Stage(std::shared_ptr<const Graph> graph, Planner& planner)
    : graph_(std::move(graph)), planner_(planner), symbols_(symbols_of(*graph_)), plans_(kMostPlans) {}

void Stage::prepare(const Bindings& bindings, bool tune) const {
  StageSizes sizes;
  for (const SymbolId symbol : symbols_) {
    if (!bindings.contains(symbol)) {
      return;
    }
    sizes.push_back(bindings.at(symbol));
  }
  plan(sizes, tune);
}

std::shared_ptr<const StagePlan> Stage::plan(const StageSizes& sizes, bool tune) const {
  const std::lock_guard lock(planner_.mutex());
  if (const auto* known = plans_.find(sizes)) {
    return *known;
  }
  if (symbols_.empty()) {
    return plans_.insert(sizes, make_plan(*graph_, tune));
  }
  Bindings bindings;
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    bindings[symbols_[index]] = sizes[index];
  }
  return plans_.insert(sizes, make_plan(specialize(*graph_, bindings, reference::evaluate), tune));
}

std::shared_ptr<const StagePlan> Stage::make_plan(const Graph& fixed, bool tune) const {
  return std::make_shared<StagePlan>(StagePlan{.plan = planner_.plan(fixed, tune),
                                               .inputs = fixed_types(arguments_of(fixed)),
                                               .outputs = fixed_types(results_of(fixed))});
}

std::vector<Layer> Stage::layers() const {
  const ForkBarrier barrier;
  const std::lock_guard lock(planner_.mutex());
  if (const auto* newest = plans_.newest()) {
    return (*newest)->plan->layers();
  }
  std::vector<Layer> layers;
  for (const Node* node : graph_->nodes()) {
    layers.push_back(unplanned_layer(*node, "awaits sizes"));
  }
  return layers;
}

StageRunner::StageRunner(const Stage& stage, Workspace& workspace)
    : stage_(stage), workspace_(workspace), sizes_(stage.symbols().size()), instances_(kMostPlans) {}

const StagePlan& StageRunner::select(const Bindings& bindings) {
  for (std::size_t index = 0; index < sizes_.size(); ++index) {
    const auto bound = bindings.find(stage_.symbols()[index]);
    require(bound != bindings.end(), "the graph uses a size that nothing gives a value");
    sizes_[index] = bound->second;
  }
  selected_ = instances_.find(sizes_);
  if (selected_ == nullptr) {
    const ForkBarrier barrier;
    const std::shared_ptr<const StagePlan> planned = stage_.plan(sizes_, false);
    selected_ = &instances_.insert(sizes_, {planned, planned->plan->new_execution(workspace_)});
  }
  return *selected_->plan;
}

void StageRunner::run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                      Timeline* timeline) {
  if (timeline == nullptr) {
    selected_->execution->run(inputs, outputs, {});
  } else {
    timeline->run(stage_, sizes_, *selected_->plan->plan, *selected_->execution, inputs, outputs);
  }
}

void append_layers(std::vector<Layer> layers, std::vector<Layer>& all) {
  const int first = static_cast<int>(all.size());
  for (Layer& layer : layers) {
    for (int& producer : layer.producers) {
      producer += first;
    }
    all.push_back(std::move(layer));
  }
}

Layer unplanned_layer(const Node& node, std::string tactic) {
  Layer layer{.name = node.name(),
              .sources = node.sources,
              .type = std::string(name_of(node.op)),
              .tactic = std::move(tactic)};
  for (const Value* input : node.inputs) {
    if (input->constant) {
      layer.weight_bytes += input->constant->byte_size();
    } else {
      layer.inputs.push_back(input->type());
    }
  }
  for (const Value* output : node.outputs) {
    layer.outputs.push_back(output->type());
  }
  return layer;
}

}  // namespace strop
