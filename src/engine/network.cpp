#include "engine/network.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace strop {
namespace {

/// The best tactics for images hardly depend on how many there are. That is not so for rows or sequences.
Bindings with_one_image(const Graph& graph, Bindings bindings) {
  for (const Port& input : graph.inputs()) {
    if (input.value->rank() >= 4) {
      if (const std::optional<SymbolId> batch = input.value->shape.front().symbol()) {
        bindings.try_emplace(*batch, 1);
      }
    }
  }
  return bindings;
}

}  // namespace

Bindings typical_sizes(const Graph& graph, const Ports& ports) {
  Bindings bindings;
  for (std::size_t index = 0; index < ports.inputs.size(); ++index) {
    const TensorInfo& port = ports.inputs[index];
    const Shape shape = port.range ? port.range->opt : port.shape.value_or(Shape());
    const Dims& dims = graph.inputs()[index].value->shape;
    for (std::size_t axis = 0; axis < std::min(shape.size(), dims.size()); ++axis) {
      if (const std::optional<SymbolId> symbol = dims[axis].symbol(); symbol && shape[axis] != kAnySize) {
        bindings.try_emplace(*symbol, shape[axis]);
      }
    }
  }
  return bindings;
}

Network::Network(Blueprint blueprint, const Device& device, BackendOptions options)
    : blueprint_(std::move(blueprint)), context_(std::make_shared<PlanningContext>()) {
  context_->device = &device;
  context_->options = std::move(options);
  context_->options.precision = precision().policy;
  context_->check_unread = blueprint_.check_unread;
  if (blueprint_.graph) {
    general_ = std::make_shared<const Lowering>(blueprint_.graph, context_, precision().policy,
                                                std::exchange(blueprint_.store, {}));
  }
  if (blueprint_.source) {
    late_ = std::make_unique<LateLowerer>(*blueprint_.source, precision().request, context_);
  }
}

void Network::prepare() const {
  if (!general_) {
    return;
  }
  const Bindings typical = typical_sizes(general_->graph(), ports());
  const Bindings guessed = with_one_image(general_->graph(), typical);
  try {
    general_->routine.prepare(guessed, true);
  } catch (const Error& error) {
    if (guessed == typical) {
      throw;
    }
    context_->options.log("The model does not take a batch of one: {}", error.what());
  }
}

Selection Network::select(std::span<const Tensor> inputs) const {
  if (general_) {
    if (std::optional<Bindings> bindings = bind_inputs(general_->graph(), inputs)) {
      return {general_, std::move(*bindings)};
    }
  }
  // Files give one name to sizes that have nothing to do with each other, so a disagreement is no error yet.
  if (!late_) {
    ports().refuse("the inputs disagree about a size that they share");
  }
  return late_->select(ports(), inputs, general_ != nullptr);
}

bool Network::is_one_plan(std::span<const Tensor> inputs) const {
  return general_ && general_->routine.only_stage() != nullptr && bind_inputs(general_->graph(), inputs);
}

const Accelerator& Network::accelerator() const {
  require(device().accelerator() != nullptr,
          "only an engine on a GPU takes a stream; load it with the device cuda");
  return *device().accelerator();
}

Blueprint Network::blueprint() const {
  Blueprint copy = blueprint_;
  if (general_) {
    copy.store = general_->planner.snapshot();
  }
  return copy;
}

std::vector<Layer> Network::layers() const {
  return general_ ? general_->routine.layers() : std::vector<Layer>();
}

}  // namespace strop
