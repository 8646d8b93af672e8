// The public interface, as a thin layer over Network and Runner.

#include "strop/engine.h"

#include <array>
#include <atomic>
#include <random>
#include <utility>

#include "base/error.h"
#include "engine/engine_file.h"
#include "engine/load.h"
#include "engine/runner.h"

namespace strop {
namespace {

std::uint64_t seed_or_entropy(std::optional<std::uint64_t> seed) {
  if (seed) {
    return *seed;
  }
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

NamedTensors name_results(const Ports& ports, std::vector<Tensor> results) {
  NamedTensors named;
  for (std::size_t index = 0; index < results.size(); ++index) {
    named[ports.outputs[index].name] = std::move(results[index]);
  }
  return named;
}

/// Turns the use of one context by two threads at once into an error.
class ExclusiveUse {
 public:
  explicit ExclusiveUse(std::atomic_flag& in_use) : in_use_(in_use) {
    require(!in_use_.test_and_set(std::memory_order_acquire),
            "the context is in use by another thread; give each thread its own");
  }
  ExclusiveUse(const ExclusiveUse&) = delete;
  ExclusiveUse& operator=(const ExclusiveUse&) = delete;
  ~ExclusiveUse() { in_use_.clear(std::memory_order_release); }

 private:
  std::atomic_flag& in_use_;
};

}  // namespace

/// Idle runners, which threads take and put back without a lock.
class RunnerPool {
 public:
  struct PutBack {
    RunnerPool* pool;

    void operator()(Runner* runner) const {
      for (std::size_t tried = 0; tried < kSlots; ++tried, home = (home + 1) % kSlots) {
        Runner* empty = nullptr;
        if (pool->slots_[home].compare_exchange_strong(empty, runner)) {
          return;
        }
      }
      delete runner;
    }
  };
  using Lease = std::unique_ptr<Runner, PutBack>;

  RunnerPool() = default;
  RunnerPool(const RunnerPool&) = delete;
  RunnerPool& operator=(const RunnerPool&) = delete;
  ~RunnerPool() {
    for (std::atomic<Runner*>& slot : slots_) {
      delete slot.load();
    }
  }

  Lease take(const std::shared_ptr<const Network>& network) {
    for (std::size_t tried = 0; tried < kSlots; ++tried) {
      std::atomic<Runner*>& slot = slots_[(home + tried) % kSlots];
      if (Runner* runner =
              slot.load(std::memory_order_relaxed) != nullptr ? slot.exchange(nullptr) : nullptr) {
        return {runner, {this}};
      }
    }
    return {new Runner(network), {this}};
  }

 private:
  static constexpr std::size_t kSlots = 256;

  /// Where this thread last left a runner, whose memory is likely to be in its caches still.
  static inline thread_local std::size_t home = 0;

  std::array<std::atomic<Runner*>, kSlots> slots_ = {};
};

struct Context::Impl {
  Impl(std::shared_ptr<const Network> network, std::optional<std::uint64_t> given_seed)
      : runner(std::move(network)), seed(given_seed) {}

  Runner runner;
  std::optional<std::uint64_t> seed;
  std::atomic_flag in_use;
};

Context::Context(std::shared_ptr<const Network> network, std::optional<std::uint64_t> seed)
    : impl_(std::make_unique<Impl>(std::move(network), seed)) {
  reset();
}

Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::vector<Tensor> Context::run(std::span<const Tensor> inputs) {
  const ExclusiveUse use(impl_->in_use);
  return impl_->runner.run(inputs);
}

NamedTensors Context::run(const NamedTensors& inputs) {
  const Ports& ports = impl_->runner.network().ports();
  return name_results(ports, run(ports.arrange(inputs)));
}

void Context::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const ExclusiveUse use(impl_->in_use);
  impl_->runner.run(inputs, outputs);
}

std::vector<Tensor> Context::enqueue(std::span<const Tensor> inputs, Stream stream) {
  const ExclusiveUse use(impl_->in_use);
  return impl_->runner.enqueue(inputs, stream);
}

void Context::enqueue(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Stream stream) {
  const ExclusiveUse use(impl_->in_use);
  impl_->runner.enqueue(inputs, outputs, stream);
}

void Context::reset() {
  const ExclusiveUse use(impl_->in_use);
  impl_->runner.reset(seed_or_entropy(impl_->seed), 0);
}

struct Engine::Impl {
  /// A runner in the initial state, at the next place in the engine's own random sequence.
  RunnerPool::Lease take_runner() {
    RunnerPool::Lease runner = idle.take(network);
    runner->reset(seed, runs.fetch_add(1, std::memory_order_relaxed));
    return runner;
  }

  std::shared_ptr<const Network> network;
  std::optional<std::uint64_t> given_seed;
  std::uint64_t seed = 0;
  std::atomic<std::int64_t> runs = 0;
  RunnerPool idle;
};

Engine::Engine(std::shared_ptr<const Network> network, std::optional<std::uint64_t> seed)
    : impl_(std::make_shared<Impl>()) {
  impl_->network = std::move(network);
  impl_->given_seed = seed;
  impl_->seed = seed_or_entropy(seed);
}

Engine Engine::load(const std::filesystem::path& path, const Options& options) {
  return {load_network(path, options), options.seed};
}

Engine Engine::load(std::span<const std::byte> content, const Options& options) {
  return {load_network(content, options), options.seed};
}

const std::vector<TensorInfo>& Engine::inputs() const {
  return network().ports().inputs;
}

const std::vector<TensorInfo>& Engine::outputs() const {
  return network().ports().outputs;
}

const Metadata& Engine::metadata() const {
  return network().metadata();
}

const PrecisionReport& Engine::precision_report() const {
  return network().precision().report;
}

std::vector<Tensor> Engine::run(std::span<const Tensor> inputs) const {
  return impl_->take_runner()->run(inputs);
}

NamedTensors Engine::run(const NamedTensors& inputs) const {
  return name_results(network().ports(), run(network().ports().arrange(inputs)));
}

void Engine::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  impl_->take_runner()->run(inputs, outputs);
}

Context Engine::context(std::optional<std::uint64_t> seed) const {
  return {impl_->network, seed ? seed : impl_->given_seed};
}

void Engine::save(const std::filesystem::path& path) const {
  require_replaceable_by_engine(path);
  write_engine_file(path, network().blueprint());
}

std::vector<std::byte> Engine::to_bytes() const {
  return engine_file_content(network().blueprint());
}

const Network& Engine::network() const {
  return *impl_->network;
}

}  // namespace strop
