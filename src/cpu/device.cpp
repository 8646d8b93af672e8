#include "cpu/backend.h"
#include "cpu/isa.h"

namespace strop::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  std::string name() const override { return device_name(); }

  /// Every processor gains from weights of 16 bits, and most from products of 16 bits under a permit for
  /// bf16.
  std::vector<Precision> precisions() const override {
    return {Precision::bf16, Precision::fp16, Precision::fp32};
  }

  std::unique_ptr<Backend> make_backend(BackendOptions options,
                                        std::shared_ptr<WeightStore> store) const override {
    return cpu::make_backend(std::move(options), std::move(store));
  }

  Roofline measure_roofline(int threads, Precision precision) const override {
    return cpu::measure_roofline(threads, precision);
  }
};

}  // namespace

bool has_16_bit_products() {
  return has_bf16_dots(best_isa()) || has_int16_dots(best_isa());
}

const Device& device() {
  static const CpuDevice instance;
  return instance;
}

}  // namespace strop::cpu
