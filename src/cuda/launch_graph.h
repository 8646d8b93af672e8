#pragma once

#include <exception>
#include <list>
#include <span>
#include <vector>

#include "cuda/loader.h"

namespace strop::cuda {

/// Steps at given addresses, as one CUDA graph. All calls need a Scope.
class LaunchGraph {
 public:
  /// With `overlaps`, a kernel may start before the kernels that it follows have ended.
  LaunchGraph(const Gpu& gpu, bool overlaps);

  /// Each adds a node that follows those given, and returns its number. The step and kernel must outlive
  /// this.
  /// `bases` says where each memory begins.
  int add(const Step& step, const Kernel* kernel, std::span<std::byte* const> bases,
          std::span<const int> after);
  int add_event(CUevent event, std::span<const int> after);

  /// Ends the adding.
  void instantiate();

  /// Gives a kernel other addresses in the launches to come.
  void rebind(int node, std::span<std::byte* const> bases);

  void launch(Stream stream) const;

  /// Throws what a step on the host threw, if any did. The launches must have ended.
  void rethrow_host_errors();

 private:
  struct GraphNode {
    CUgraphNode handle = nullptr;
    const Step* step = nullptr;
    const Kernel* kernel = nullptr;  ///< null for other nodes
  };

  /// A plan for the CPU, which a thread of the driver's runs.
  struct HostRun {
    Workspace workspace;
    std::unique_ptr<Execution> execution;
    std::vector<const std::byte*> inputs;
    std::vector<std::byte*> outputs;
    std::exception_ptr error;
  };

  CUgraphNode add_host_call(const HostCall& call, std::span<std::byte* const> addresses);
  CUgraphNode add_library_call(const LibraryCall& call, std::span<std::byte* const> addresses);
  int link(const GraphNode& node, std::span<const int> after);

  const Gpu& gpu_;
  bool overlaps_;
  std::vector<GraphNode> nodes_;
  std::list<HostRun> host_runs_;
  std::vector<std::byte*> addresses_;  ///< of the step in hand
  Shared<CUgraph> graph_;
  Shared<CUgraphExec> executable_;
};

}  // namespace strop::cuda
