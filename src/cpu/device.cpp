#include "cpu/backend.h"

namespace strop::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  std::string name() const override { return device_name(); }

  std::vector<Precision> precisions() const override { return {Precision::fp32}; }

  std::unique_ptr<Backend> make_backend(BackendOptions options,
                                        std::shared_ptr<WeightStore> store) const override {
    return cpu::make_backend(std::move(options), std::move(store));
  }

  Roofline measure_roofline(int threads, Precision /*precision*/) const override {
    return cpu::measure_roofline(threads);
  }
};

}  // namespace

const Device& device() {
  static const CpuDevice instance;
  return instance;
}

}  // namespace strop::cpu
