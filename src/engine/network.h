#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/blueprint.h"
#include "engine/lowering.h"
#include "plan/device.h"

namespace strop {

/// The sizes that the ports fix, or that their ranges call typical.
Bindings typical_sizes(const Graph& graph, const Ports& ports);

/// All that the callers of one engine share: the ports, the graphs and their plans.
class Network {
 public:
  /// The blueprint's target must describe the device and the options, whose policy its own replaces.
  Network(Blueprint blueprint, const Device& device, BackendOptions options);

  const Device& device() const { return *context_->device; }
  /// Fails for the CPU.
  const Accelerator& accelerator() const;
  const BackendOptions& options() const { return context_->options; }
  const Origin& origin() const { return blueprint_.origin; }
  const Target& target() const { return blueprint_.target; }
  const Ports& ports() const { return blueprint_.ports; }
  const Metadata& metadata() const { return blueprint_.metadata; }
  const PrecisionRecord& precision() const { return blueprint_.precision; }

  /// Null where lowering waits for the inputs.
  const Graph* graph() const { return blueprint_.graph.get(); }

  /// Plans, and may time tactics, for the sizes that are fixed, a range's opt, or else a batch of one image.
  /// Whatever is left is planned by the first run that needs it.
  void prepare() const;

  /// Only before the network is shared.
  void set_report(PrecisionReport report) { blueprint_.precision.report = std::move(report); }

  /// Finds or makes what runs inputs that have passed the ports' check.
  Selection select(std::span<const Tensor> inputs) const;

  /// Whether a single plan runs these inputs, and their shapes alone say which.
  bool is_one_plan(std::span<const Tensor> inputs) const;

  /// The engine as it now stands.
  Blueprint blueprint() const;

  /// Those of the latest plans; none where lowering waits for the inputs.
  std::vector<Layer> layers() const;

 private:
  Blueprint blueprint_;  ///< less its store, which has gone to the lowering
  std::shared_ptr<PlanningContext> context_;
  std::shared_ptr<const Lowering> general_;
  std::unique_ptr<LateLowerer> late_;
};

}  // namespace strop
