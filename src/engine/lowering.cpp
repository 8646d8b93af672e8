#include "engine/lowering.h"

#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "engine/fork_barrier.h"
#include "engine/guard.h"
#include "engine/precision_report.h"
#include "graph/builder.h"
#include "passes/optimize.h"

namespace strop {
namespace {

/// Each has its own packed weights.
constexpr std::size_t kMostLowerings = 8;

}  // namespace

std::optional<Bindings> bind_inputs(const Graph& graph, std::span<const Tensor> inputs) {
  require(graph.inputs().size() == inputs.size(), "the graph does not have the model's inputs");
  Bindings bindings;
  try {
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      bind_symbols(graph.inputs()[index].value->shape, inputs[index].shape(), bindings);
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  // Expressions were simplified on the promise that no symbol exceeds this.
  const bool within_bounds =
      std::ranges::all_of(bindings, [](const auto& bound) { return bound.second <= kLargestSize; });
  return within_bounds ? std::optional(bindings) : std::nullopt;
}

LateLowerer::LateLowerer(Source source, PrecisionRequest precision, std::shared_ptr<PlanningContext> context)
    : source_(std::move(source)),
      precision_(std::move(precision)),
      context_(std::move(context)),
      lowerings_(kMostLowerings) {}

Selection LateLowerer::select(const Ports& ports, std::span<const Tensor> inputs, bool by_shapes) {
  const ForkBarrier barrier;
  const std::lock_guard lock(mutex_);
  by_shapes |= needs_shapes_;
  // Every pass through the loop takes more from the inputs, or fails.
  while (true) {
    try {
      const std::shared_ptr<const Lowering> lowering = obtain(ports, inputs, by_shapes);
      if (std::optional<Bindings> bindings = bind_inputs(lowering->graph(), inputs)) {
        return {lowering, std::move(*bindings), {deciding_inputs_.begin(), deciding_inputs_.end()}};
      }
      require(!by_shapes, "the model cannot take inputs of these shapes");
      by_shapes = true;
    } catch (const NeedsShapes&) {
      require(!by_shapes,
              "a size that depends on data decides a rank or an attribute, which is not supported");
      by_shapes = needs_shapes_ = true;
    } catch (const NeedsValues& needs) {
      const std::size_t known = deciding_inputs_.size();
      for (const std::string& name : needs.inputs) {
        deciding_inputs_.insert(ports.input_index(name));
      }
      require(deciding_inputs_.size() > known,
              "an attribute depends on values that the inputs do not settle");
    }
  }
}

std::shared_ptr<const Lowering> LateLowerer::obtain(const Ports& ports, std::span<const Tensor> inputs,
                                                    bool by_shapes) {
  const auto is_fixed = [&](std::size_t index) { return by_shapes || deciding_inputs_.contains(index); };
  std::string key;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Tensor& input = inputs[index];
    key += is_fixed(index) ? to_string(input.shape()) : "";
    if (deciding_inputs_.contains(index)) {
      key += '=' + fingerprint({reinterpret_cast<const char*>(input.data()), input.byte_size()});
    }
    key += ';';
  }
  if (const auto* known = lowerings_.find(key)) {
    return *known;
  }

  if (!source_.model) {
    context_->check_unread();
    source_.model = open_model(source_.content, {}, source_.external_data);
  }
  ImportRequest request = make_request(source_);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (is_fixed(index)) {
      request.shapes[ports.inputs[index].name] = to_dims(inputs[index].shape());
    }
    if (deciding_inputs_.contains(index)) {
      request.values[ports.inputs[index].name] = inputs[index].clone();
    }
  }
  const auto graph =
      std::make_shared<const Graph>(optimize(source_.model->lower(request), context_->options.log));
  return lowerings_.insert(key, guarded(graph, inputs));
}

std::shared_ptr<const Lowering> LateLowerer::guarded(const std::shared_ptr<const Graph>& graph,
                                                     std::span<const Tensor> inputs) const {
  const GuardSetting setting = {.device = context_->device,
                                .threads = context_->options.threads,
                                .request = precision_,
                                .example = Sample(inputs.begin(), inputs.end()),
                                .log = context_->options.log};
  precision_.check_overrides(*graph);
  PrecisionPolicy policy = precision_.policy_for(*graph, *context_->device);
  WeightStore store;
  if (const std::optional<PrecisionCheck> check = guard_floats(*graph, policy, store, setting)) {
    tell(*check, setting.log);
  }
  return std::make_shared<const Lowering>(graph, context_, std::move(policy), std::move(store));
}

}  // namespace strop
