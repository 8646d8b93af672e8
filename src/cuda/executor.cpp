#include "cuda/executor.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "cuda/launch_graph.h"

namespace strop::cuda {
namespace {

/// The alignment that kernels expect of a port.
constexpr std::uintptr_t kPortAlignment = 16;

/// All that the executions of a plan share.
struct Prepared {
  const Gpu& gpu;
  Stations& stations;
  LoadedOutline loaded;
  Schedule schedule;
  bool overlaps_launches = false;

  const Outline& outline() const { return loaded.outline; }
  std::size_t port_count() const { return outline().input_count + outline().output_count; }

  /// The place of each memory of a kind when they lie end to end, and last of all their size.
  std::vector<std::size_t> offsets_of(Memory::Kind kind) const {
    std::vector<std::size_t> offsets = {0};
    for (const Memory& memory : outline().memories) {
      offsets.push_back(offsets.back() +
                        (memory.kind == kind ? round_up(memory.bytes, kMemoryAlignment) : 0));
    }
    return offsets;
  }
};

/// An event takes longer than a small kernel, so such a layer is timed over several runs in a row.
int repeats_of(const Layer& layer) {
  constexpr std::size_t kSmallBytes = 8 << 20;
  constexpr double kFewFlops = 2e9;
  const bool is_small = layer.weight_bytes + layer.activation_bytes < kSmallBytes && layer.flops < kFewFlops;
  return is_small && layer.site == Site::device ? 16 : 1;
}

class GpuExecution final : public Execution {
 public:
  GpuExecution(const Prepared& plan, Workspace& workspace)
      : plan_(plan),
        station_(plan.stations.of(workspace, plan.gpu)),
        graph_(plan.gpu, plan.overlaps_launches) {
    place_memories();
    const Outline& outline = plan_.outline();
    const auto is_port = [&](const Address& address) {
      return std::cmp_less(address.memory, plan_.port_count());
    };
    for (std::size_t index = 0; index < outline.steps.size(); ++index) {
      const int node = add_step(graph_, index, plan_.schedule.after[index]);
      if (std::ranges::any_of(outline.steps[index].addresses, is_port)) {
        port_steps_.push_back(node);
      }
      needs_host_ = needs_host_ || std::holds_alternative<HostCall>(outline.steps[index].call);
    }
    graph_.instantiate();
  }

  GpuExecution(const GpuExecution&) = delete;
  GpuExecution& operator=(const GpuExecution&) = delete;
  ~GpuExecution() override { station_->drain(); }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
           std::span<LayerTime> times) override {
    const Gpu::Scope scope(plan_.gpu);
    for (std::size_t port = 0; port < ports_.size(); ++port) {
      ports_[port].host = caller_address(port, inputs, outputs);
      wanted_[port] = ports_[port].device;
    }
    bind_ports();
    const Stream stream = station_->stream();
    station_->begin_on(stream);
    LaunchGraph& graph = times.empty() ? graph_ : timed_graph();
    const auto mark = [&](const Shared<CUevent>& event) { STROP_DRIVER(cuEventRecord, event.get(), stream); };
    if (!times.empty()) {
      mark(marks_.front());
    }
    station_->upload(std::span(ports_).first(inputs.size()));
    graph.launch(stream);
    station_->end_on(stream);
    station_->download(std::span(ports_).last(outputs.size()));
    if (!times.empty()) {
      mark(marks_.back());
      read_times(times);
    }
    graph.rethrow_host_errors();
    report_faults();
  }

  void enqueue(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
               Stream stream) override {
    const Gpu::Scope scope(plan_.gpu);
    report_faults();
    for (std::size_t port = 0; port < ports_.size(); ++port) {
      std::byte* const given = caller_address(port, inputs, outputs);
      if (given != std::exchange(ports_[port].host, given) || wanted_[port] == ports_[port].device) {
        check_port(given, ports_[port].bytes);
      }
      wanted_[port] =
          reinterpret_cast<std::uintptr_t>(given) % kPortAlignment == 0 ? given : ports_[port].device;
    }
    bind_ports();
    station_->begin_on(stream);
    for (std::size_t port = 0; port < inputs.size(); ++port) {
      copy_if_apart(ports_[port].host, wanted_[port], ports_[port].bytes, stream);
    }
    graph_.launch(stream);
    for (std::size_t port = inputs.size(); port < ports_.size(); ++port) {
      copy_if_apart(wanted_[port], ports_[port].host, ports_[port].bytes, stream);
    }
    station_->end_on(stream);
    if (needs_host_) {
      STROP_DRIVER(cuStreamSynchronize, stream);
      graph_.rethrow_host_errors();
      report_faults();
    }
  }

 private:
  static std::byte* caller_address(std::size_t port, std::span<const std::byte* const> inputs,
                                   std::span<std::byte* const> outputs) {
    return port < inputs.size() ? const_cast<std::byte*>(inputs[port]) : outputs[port - inputs.size()];
  }

  static void copy_if_apart(const std::byte* from, std::byte* to, std::size_t bytes, Stream stream) {
    if (from != to && bytes > 0) {
      STROP_DRIVER(cuMemcpyAsync, device_pointer(to), device_pointer(from), bytes, stream);
    }
  }

  /// A kernel that touched the host's ordinary memory would ruin the context for the whole process.
  static void check_port(const std::byte* address, std::size_t bytes) {
    CUdeviceptr reachable = 0;
    const auto query = STROP_IMPORT(driver(), cuPointerGetAttribute);
    require(bytes == 0 || query(&reachable, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, device_pointer(address)) ==
                              CUDA_SUCCESS,
            "a tensor that is enqueued is not in memory that the engine's GPU can reach");
  }

  void place_memories() {
    const std::vector<std::size_t> port_offsets = plan_.offsets_of(Memory::Kind::port);
    const std::vector<std::size_t> pinned_offsets = plan_.offsets_of(Memory::Kind::pinned);
    device_memory_ = station_->device_memory(port_offsets.back() + plan_.schedule.arena_bytes);
    staging_memory_ = station_->pinned_memory(port_offsets.back());
    if (pinned_offsets.back() > 0) {
      pinned_memory_ = plan_.gpu.allocate_pinned(pinned_offsets.back());
      std::memset(pinned_memory_.get(), 0, pinned_offsets.back());
    }
    for (std::size_t index = 0; index < plan_.outline().memories.size(); ++index) {
      const Memory& memory = plan_.outline().memories[index];
      switch (memory.kind) {
        case Memory::Kind::port:
          bases_.push_back(device_memory_.get() + port_offsets[index]);
          ports_.push_back(
              {nullptr, staging_memory_.get() + port_offsets[index], bases_.back(), memory.bytes});
          break;
        case Memory::Kind::temporary:
          bases_.push_back(device_memory_.get() + port_offsets.back() + plan_.schedule.offsets[index]);
          break;
        case Memory::Kind::constant:
          bases_.push_back(plan_.loaded.constants[index].get());
          break;
        case Memory::Kind::pinned:
          bases_.push_back(pinned_memory_.get() + pinned_offsets[index]);
          break;
      }
      if (!memory.fault.empty()) {
        faults_.push_back(index);
      }
    }
    wanted_.assign(bases_.begin(), bases_.begin() + std::ssize(ports_));
  }

  int add_step(LaunchGraph& graph, std::size_t index, std::span<const int> after) {
    return graph.add(plan_.outline().steps[index], plan_.loaded.kernels[index].get(), bases_, after);
  }

  /// Points the kernels at the wanted addresses of the ports.
  void bind_ports() {
    if (std::equal(wanted_.begin(), wanted_.end(), bases_.begin())) {
      return;
    }
    std::ranges::copy(wanted_, bases_.begin());
    for (const int step : port_steps_) {
      graph_.rebind(step, bases_);
    }
  }

  /// The layers one after another, with an event before and after each.
  LaunchGraph& timed_graph() {
    if (timed_graph_) {
      return *timed_graph_;
    }
    const Outline& outline = plan_.outline();
    marks_.clear();
    std::generate_n(std::back_inserter(marks_), outline.layers.size() + 3,
                    [&] { return plan_.gpu.new_event(); });
    auto graph = std::make_unique<LaunchGraph>(plan_.gpu, plan_.overlaps_launches);
    int last = graph->add_event(marks_[1].get(), {});
    std::size_t end = 0;
    for (int layer = 0; layer < std::ssize(outline.layers); ++layer) {
      const std::size_t begin = end;
      while (end < outline.steps.size() && outline.steps[end].layer == layer) {
        ++end;
      }
      for (int repeat = 0; repeat < repeats_of(outline.layers[layer]); ++repeat) {
        for (std::size_t step = begin; step < end; ++step) {
          last = add_step(*graph, step, std::array{last});
        }
      }
      last = graph->add_event(marks_[layer + 2].get(), std::array{last});
    }
    graph->instantiate();
    timed_graph_ = std::move(graph);
    return *timed_graph_;
  }

  void read_times(std::span<LayerTime> times) const {
    STROP_DRIVER(cuEventSynchronize, marks_.back().get());
    double now = 0;
    for (std::size_t index = 0; index < times.size(); ++index) {
      const bool is_copy = index == 0 || index + 1 == times.size();
      const int repeats = is_copy ? 1 : repeats_of(plan_.outline().layers[index - 1]);
      times[index] = {now, now + seconds_between(marks_[index].get(), marks_[index + 1].get()) / repeats};
      now = times[index].end;
    }
  }

  void report_faults() const {
    const std::string* first = nullptr;
    for (const std::size_t memory : faults_) {
      const bool is_set = std::atomic_ref(*reinterpret_cast<int*>(bases_[memory])).exchange(0) != 0;
      first = first == nullptr && is_set ? &plan_.outline().memories[memory].fault : first;
    }
    if (first != nullptr) {
      fail("{}", *first);
    }
  }

  const Prepared& plan_;
  std::shared_ptr<Station> station_;
  std::shared_ptr<std::byte> device_memory_;
  std::shared_ptr<std::byte> staging_memory_;
  std::shared_ptr<std::byte> pinned_memory_;
  std::vector<std::byte*> bases_;   ///< by memory, as the graph has them
  std::vector<Transfer> ports_;     ///< `host` is the caller's last address, wherever that is
  std::vector<std::byte*> wanted_;  ///< by port
  std::vector<int> port_steps_;
  std::vector<std::size_t> faults_;

  bool needs_host_ = false;
  LaunchGraph graph_;
  std::vector<Shared<CUevent>> marks_;
  std::unique_ptr<LaunchGraph> timed_graph_;
};

class GpuPlan final : public Plan {
 public:
  explicit GpuPlan(Prepared prepared) : prepared_(std::move(prepared)) {}

  std::unique_ptr<Execution> new_execution(Workspace& workspace) const override {
    const Gpu::Scope scope(prepared_.gpu);
    return std::make_unique<GpuExecution>(prepared_, workspace);
  }

  std::vector<Layer> layers() const override {
    const Outline& outline = prepared_.outline();
    const std::span<const Memory> ports = std::span(outline.memories).first(prepared_.port_count());
    std::vector<Layer> layers = {
        transfer_layer("inputs (to the GPU)", kUploadTactic, ports.first(outline.input_count))};
    for (Layer layer : outline.layers) {
      std::ranges::for_each(layer.producers, [](int& producer) { ++producer; });
      layers.push_back(std::move(layer));
    }
    layers.push_back(
        transfer_layer("outputs (from the GPU)", kDownloadTactic, ports.last(outline.output_count)));
    return layers;
  }

  std::size_t workspace_bytes() const override {
    return prepared_.offsets_of(Memory::Kind::port).back() + prepared_.schedule.arena_bytes;
  }

 private:
  static Layer transfer_layer(std::string name, std::string_view tactic, std::span<const Memory> ports) {
    Layer layer = {
        .name = std::move(name), .type = "Copy", .tactic = std::string(tactic), .site = Site::transfer};
    for (const Memory& port : ports) {
      layer.activation_bytes += port.bytes;
    }
    return layer;
  }

  Prepared prepared_;
};

}  // namespace

std::unique_ptr<Plan> make_plan(const Gpu& gpu, Stations& stations, LoadedOutline loaded, Schedule schedule,
                                bool overlaps_launches) {
  return std::make_unique<GpuPlan>(
      Prepared{gpu, stations, std::move(loaded), std::move(schedule), overlaps_launches});
}

}  // namespace strop::cuda
