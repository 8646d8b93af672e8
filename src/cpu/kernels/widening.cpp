#include "cpu/kernels/widening.h"

#include "cpu/kernels/widened_weights.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

template <class Stored>
constexpr WideningKernels::Format kFormat = {compute_product<PlainMethod<WidenedWeights<Stored>>>,
                                             add_rows<WidenedWeights<Stored>>};

constexpr WideningKernels kWideningKernels = {kFormat<hwy::bfloat16_t>, kFormat<hwy::float16_t>};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const WideningKernels& WideningKernels::table() {
  return HWY_NAMESPACE::kWideningKernels;
}
template const WideningKernels& WideningKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
