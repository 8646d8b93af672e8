#pragma once

#include <memory>

#include "cuda/loader.h"
#include "cuda/station.h"

namespace strop::cuda {

/// A GPU as a Device.
class GpuDevice final : public Device {
 public:
  /// `host` runs the nodes that no kernel takes.
  GpuDevice(int ordinal, const Device& host) : gpu_(ordinal), host_(host) {}

  std::string name() const override { return gpu_.name(); }
  std::vector<Precision> precisions() const override;
  std::unique_ptr<Backend> make_backend(BackendOptions options,
                                        std::shared_ptr<WeightStore> store) const override;
  Roofline measure_roofline(int threads, Precision precision) const override;
  const Accelerator* accelerator() const override { return &gpu_; }

 private:
  friend class GpuBackend;

  Gpu gpu_;
  const Device& host_;
  mutable Inventory inventory_;
  mutable Stations stations_;
};

}  // namespace strop::cuda
