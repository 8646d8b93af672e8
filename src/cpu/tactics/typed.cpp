// Cast, Quantize, Dequantize, and Apply where not everything is float32.

#include "cpu/kernels/typed.h"

#include "base/arithmetic.h"
#include "base/memory.h"
#include "cpu/kernels/copy.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/tasks.h"
#include "cpu/tactics/walk.h"

namespace strop::cpu {
namespace {

constexpr std::int64_t kTypedBlock = 1024;
constexpr int kMostTypedOperands = 3;

TypedKernel typed_kernel_for(const Problem& problem) {
  const TypedKernels& family = kernels<TypedKernels>(problem.machine.isa);
  const Node& node = problem.node;
  const auto dtype = [&](int input) { return node.inputs[input]->dtype; };
  if (const auto* apply = node.as<op::Apply>()) {
    return family.apply(apply->function, node.inputs.back()->dtype);
  }
  if (const auto* cast = node.as<op::Cast>()) {
    return family.cast(dtype(0), cast->dtype);
  }
  if (node.as<op::Quantize>() != nullptr && dtype(0) == DType::f32 && dtype(1) == DType::f32) {
    return family.quantize(dtype(2));
  }
  if (node.as<op::Dequantize>() != nullptr && dtype(1) == DType::f32 && dtype(0) == dtype(2)) {
    return family.dequantize(dtype(0));
  }
  return nullptr;
}

/// Feeds a kernel contiguous blocks. An operand that broadcasts along them is first repeated to fill one.
class TypedMap {
 public:
  explicit TypedMap(const Job& job)
      : kernel_(typed_kernel_for(job)), copies_(&kernels<CopyKernels>(job.machine.isa)) {
    std::vector<Layout> layouts(kMostTypedOperands + 1, job.outputs[0]);
    for (std::size_t i = 0; i < job.inputs.size(); ++i) {
      layouts[i] = broadcast_to(job.inputs[i], job.outputs[0].shape);
      operands_.push_back({layouts[i].buffer, size_of(job.node.inputs[i]->dtype)});
    }
    result_ = {job.outputs[0].buffer, size_of(job.node.output()->dtype)};
    elements_ = Elements(layouts);
  }

  std::int64_t count() const { return elements_.size(); }

  void run(Range elements, const Frame& frame) const {
    alignas(kCacheLine) std::array<std::array<std::uint64_t, kTypedBlock>, kMostTypedOperands> repeats;
    std::array<const void*, kMostTypedOperands> repeated = {};
    const std::int64_t longest = std::min(kTypedBlock, elements_.run_length());
    elements_.for_each_run(elements, [&](const Elements::Offsets& at, std::int64_t count) {
      for (std::int64_t done = 0; done < count; done += kTypedBlock) {
        std::array<const void*, kMostTypedOperands> blocks;
        for (std::size_t i = 0; i < operands_.size(); ++i) {
          const std::int64_t stride = elements_.run_strides()[i];
          blocks[i] = operands_[i].at(at[i] + done * stride, frame);
          if (stride == 0 && longest > 1) {
            if (std::exchange(repeated[i], blocks[i]) != blocks[i]) {
              copies_->copy({.columns = {longest, 0, 1}, .element_size = operands_[i].element_size},
                            blocks[i], &repeats[i]);
            }
            blocks[i] = &repeats[i];
          }
        }
        kernel_(blocks.data(), result_.at(at.back() + done, frame), std::min(kTypedBlock, count - done));
      }
    });
  }

 private:
  using Elements = Walk<kMostTypedOperands + 1>;

  struct Array {
    int buffer = -1;
    std::size_t element_size = 0;

    std::byte* at(std::int64_t element, const Frame& frame) const {
      return frame.at<std::byte>(buffer, element * static_cast<std::int64_t>(element_size));
    }
  };

  TypedKernel kernel_;
  const CopyKernels* copies_;
  std::vector<Array> operands_;
  Array result_;
  Elements elements_;
};

std::optional<Cost> assess_typed(const Problem& problem) {
  if (typed_kernel_for(problem) == nullptr) {
    return std::nullopt;
  }
  const double count = problem.output_size();
  return Cost{one_pass(problem).seconds + problem.machine.seconds_for(4 * count)};
}

void prepare_typed(Job& job) {
  const TypedMap map(job);
  const auto body = [map](Range elements, const Frame& frame) { map.run(elements, frame); };
  job.steps.push_back(shared_step(job.machine, assess_typed(job)->seconds, {map.count(), kCacheLine}, body));
}

}  // namespace

void add_typed_tactics(std::vector<Tactic>& table) {
  table.push_back({"typed_elementwise", Access::dense, assess_typed, prepare_typed});
}

}  // namespace strop::cpu
