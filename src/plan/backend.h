#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "plan/precision.h"
#include "plan/workspace.h"
#include "strop/error.h"
#include "strop/stream.h"

namespace strop {

/// Where a layer's time goes. On the CPU, the host is the device.
enum class Site : std::uint8_t { device, host, transfer };

/// One step of a plan, for reports.
struct Layer {
  std::string name;  ///< the source nodes, joined with " + "
  std::vector<std::string> sources;
  std::string type;  ///< such as "Conv"
  std::string tactic;
  Precision precision = Precision::fp32;  ///< the lowest that its arithmetic or its weights have
  std::vector<Type> inputs;               ///< without the weights
  std::vector<Type> outputs;
  std::vector<int> producers;  ///< the layers whose results this one reads
  double flops = 0;            ///< of the plain algorithm
  double multiply_adds = 0;    ///< those of its products
  std::size_t weight_bytes = 0;
  std::size_t activation_bytes = 0;  ///< read and written
  Site site = Site::device;
};

/// When a layer ran, in seconds from the start of the run.
struct LayerTime {
  double begin = 0;
  double end = 0;
};

/// One caller's memory for running a plan, which must outlive it.
class Execution {
 public:
  virtual ~Execution() = default;

  /// `inputs` are the graph's inputs and then its states; `outputs` its outputs and then its next states.
  /// All are dense, aligned for their type, and apart. Inputs are not written to.
  ///
  /// `times` is empty, or has an entry for each layer. Layers may overlap in time, and leave gaps.
  virtual void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                   std::span<LayerTime> times) = 0;

  /// As `run`, for an accelerator only: the tensors are in its memory, and the work is left on the stream.
  virtual void enqueue(std::span<const std::byte* const> /*inputs*/, std::span<std::byte* const> /*outputs*/,
                       Stream /*stream*/) {
    throw Error("this device has no streams");
  }
};

/// A graph of fixed shapes, prepared for one device. Immutable, and shared between threads.
class Plan {
 public:
  virtual ~Plan() = default;

  virtual std::unique_ptr<Execution> new_execution(Workspace& workspace) const = 0;
  virtual std::vector<Layer> layers() const = 0;

  /// How much of its workspace an Execution uses.
  virtual std::size_t workspace_bytes() const = 0;
};

/// Makes the plans of one model on one device. They share its packed weights, by node id.
class Backend {
 public:
  virtual ~Backend() = default;

  /// The graph has constant sizes and no dynamic operator. The plan does not refer to it afterwards.
  /// With `tune`, tactics may be timed; without, cached timings or estimates choose. One call at a time.
  virtual std::unique_ptr<Plan> plan(const Graph& graph, bool tune) = 0;
};

}  // namespace strop
