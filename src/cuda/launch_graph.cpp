#include "cuda/launch_graph.h"

#include <utility>

namespace strop::cuda {
namespace {

/// `parameter` points to the address of the kernel's Arguments.
CUDA_KERNEL_NODE_PARAMS launch_of(const Step& step, const Kernel& kernel, void** parameter) {
  const auto& call = std::get<KernelCall>(step.call);
  return {.func = kernel.function,
          .gridDimX = call.blocks[0],
          .gridDimY = call.blocks[1],
          .gridDimZ = call.blocks[2],
          .blockDimX = static_cast<unsigned>(call.threads),
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = static_cast<unsigned>(call.shared_bytes),
          .kernelParams = parameter};
}

}  // namespace

LaunchGraph::LaunchGraph(const Gpu& gpu, bool overlaps) : gpu_(gpu), overlaps_(overlaps) {
  CUgraph graph = nullptr;
  STROP_DRIVER(cuGraphCreate, &graph, 0);
  graph_ = gpu.own(graph, STROP_IMPORT(driver(), cuGraphDestroy));
}

int LaunchGraph::add(const Step& step, const Kernel* kernel, std::span<std::byte* const> bases,
                     std::span<const int> after) {
  GraphNode node = {.step = &step, .kernel = kernel};
  resolve(step, bases, addresses_);
  if (kernel != nullptr) {
    void* arguments = addresses_.data();
    const CUDA_KERNEL_NODE_PARAMS launch = launch_of(step, *kernel, &arguments);
    STROP_DRIVER(cuGraphAddKernelNode, &node.handle, graph_.get(), nullptr, 0, &launch);
  } else if (const auto* host_call = std::get_if<HostCall>(&step.call)) {
    node.handle = add_host_call(*host_call, addresses_);
  } else {
    node.handle = add_library_call(std::get<LibraryCall>(step.call), addresses_);
  }
  return link(node, after);
}

int LaunchGraph::add_event(CUevent event, std::span<const int> after) {
  GraphNode node;
  STROP_DRIVER(cuGraphAddEventRecordNode, &node.handle, graph_.get(), nullptr, 0, event);
  return link(node, after);
}

CUgraphNode LaunchGraph::add_host_call(const HostCall& call, std::span<std::byte* const> addresses) {
  HostRun& run = host_runs_.emplace_back();
  run.execution = call.plan->new_execution(run.workspace);
  const std::span<std::byte* const> inputs = addresses.first(call.input_count);
  run.inputs.assign(inputs.begin(), inputs.end());
  run.outputs.assign(inputs.end(), addresses.end());
  const auto callback = [](void* data) {
    HostRun& own = *static_cast<HostRun*>(data);
    try {
      own.execution->run(own.inputs, own.outputs, {});
    } catch (...) {
      own.error = std::current_exception();
    }
  };
  const CUDA_HOST_NODE_PARAMS parameters = {callback, &run};
  CUgraphNode handle = nullptr;
  STROP_DRIVER(cuGraphAddHostNode, &handle, graph_.get(), nullptr, 0, &parameters);
  return handle;
}

CUgraphNode LaunchGraph::add_library_call(const LibraryCall& call, std::span<std::byte* const> addresses) {
  const Shared<CUstream> stream = gpu_.new_stream();
  // A library may allocate and load code on its first call, which only the relaxed mode allows.
  STROP_DRIVER(cuStreamBeginCapture, stream.get(), CU_STREAM_CAPTURE_MODE_RELAXED);
  std::exception_ptr error;
  try {
    call.enqueue(addresses, stream.get());
  } catch (const Error&) {
    error = std::current_exception();
  }
  CUgraph captured = nullptr;
  STROP_DRIVER(cuStreamEndCapture, stream.get(), &captured);
  const Shared<CUgraph> cleanup = gpu_.own(captured, STROP_IMPORT(driver(), cuGraphDestroy));
  if (error) {
    std::rethrow_exception(error);
  }
  CUgraphNode handle = nullptr;
  STROP_DRIVER(cuGraphAddChildGraphNode, &handle, graph_.get(), nullptr, 0, captured);
  return handle;
}

int LaunchGraph::link(const GraphNode& node, std::span<const int> after) {
  for (const int earlier : after) {
    CUgraphEdgeData edge = {};
    if (overlaps_ && node.kernel != nullptr && nodes_[earlier].kernel != nullptr) {
      edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
      edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    }
    STROP_DRIVER(cuGraphAddDependencies, graph_.get(), &nodes_[earlier].handle, &node.handle, &edge, 1);
  }
  nodes_.push_back(node);
  return static_cast<int>(nodes_.size()) - 1;
}

void LaunchGraph::instantiate() {
  CUgraphExec executable = nullptr;
  STROP_DRIVER(cuGraphInstantiate, &executable, graph_.get(), 0);
  executable_ = gpu_.own(executable, STROP_IMPORT(driver(), cuGraphExecDestroy));
}

void LaunchGraph::rebind(int node, std::span<std::byte* const> bases) {
  resolve(*nodes_[node].step, bases, addresses_);
  void* arguments = addresses_.data();
  const CUDA_KERNEL_NODE_PARAMS launch = launch_of(*nodes_[node].step, *nodes_[node].kernel, &arguments);
  STROP_DRIVER(cuGraphExecKernelNodeSetParams, executable_.get(), nodes_[node].handle, &launch);
}

void LaunchGraph::launch(Stream stream) const {
  STROP_DRIVER(cuGraphLaunch, executable_.get(), stream);
}

void LaunchGraph::rethrow_host_errors() {
  std::exception_ptr first;
  for (HostRun& run : host_runs_) {
    const std::exception_ptr error = std::exchange(run.error, nullptr);
    first = first ? first : error;
  }
  if (first) {
    std::rethrow_exception(first);
  }
}

}  // namespace strop::cuda
