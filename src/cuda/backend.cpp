#include "cuda/backend.h"

#include "cuda/chooser.h"
#include "cuda/executor.h"

namespace strop::cuda {

class GpuBackend final : public Backend {
 public:
  GpuBackend(const GpuDevice& device, BackendOptions options, std::shared_ptr<WeightStore> store)
      : device_(device),
        options_(std::move(options)),
        store_(std::move(store)),
        host_(device.host_.make_backend({.threads = options_.threads, .log = options_.log}, store_)) {}

  std::unique_ptr<Plan> plan(const Graph& graph, bool tune) override {
    constexpr int kLanes = 8;
    const Gpu& gpu = device_.gpu_;
    const Gpu::Scope scope(gpu);
    const Planner planner(graph, gpu.chip(), options_.precision);
    Loader loader(gpu, device_.inventory_, *store_, {gpu.chip().architecture}, options_.threads);
    const Auditor auditor(device_.host_, options_.threads);
    Outline outline =
        planner.outline(choose_offers(planner, {loader, *store_, options_, auditor, tune}), *host_);
    // Only the plans made while loading go into an engine file, so the store does not grow with each shape.
    LoadedOutline loaded = loader.load(std::move(outline), tune);
    loader.drop_weights_unused_by(loaded.outline);
    Schedule schedule = schedule_of(loaded.outline, kLanes);
    return make_plan(gpu, device_.stations_, std::move(loaded), std::move(schedule),
                     gpu.chip().overlaps_launches());
  }

 private:
  const GpuDevice& device_;
  BackendOptions options_;
  std::shared_ptr<WeightStore> store_;
  std::unique_ptr<Backend> host_;
};

std::vector<Precision> GpuDevice::precisions() const {
  if (gpu_.chip().architecture < kAmpere) {
    return {Precision::fp16, Precision::fp32};
  }
  return {Precision::fp16, Precision::bf16, Precision::tf32, Precision::fp32};
}

std::unique_ptr<Backend> GpuDevice::make_backend(BackendOptions options,
                                                 std::shared_ptr<WeightStore> store) const {
  return std::make_unique<GpuBackend>(*this, std::move(options), std::move(store));
}

}  // namespace strop::cuda
