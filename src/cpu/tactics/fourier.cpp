// Dft, for a vector's worth of signals at a time, which lie side by side in scratch memory meanwhile.

#include "cpu/kernels/fourier.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "cpu/kernels/copy.h"
#include "cpu/kernels/elementwise.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/tasks.h"
#include "cpu/tactics/walk.h"

namespace strop::cpu {
namespace {

/// The factors of a length: fours first, which are the quickest, and then primes.
std::vector<std::int64_t> radices_of(std::int64_t length) {
  std::vector<std::int64_t> radices;
  for (; length % 4 == 0; length /= 4) {
    radices.push_back(4);
  }
  for (std::int64_t radix = 2; radix * radix <= length; ++radix) {
    for (; length % radix == 0; length /= radix) {
      radices.push_back(radix);
    }
  }
  if (length > 1) {
    radices.push_back(length);
  }
  return radices;
}

class FourierTransform {
 public:
  explicit FourierTransform(const Job& job)
      : kernels_(&kernels<FourierKernels>(job.machine.isa)),
        copies_(&kernels<CopyKernels>(job.machine.isa)),
        multiply_(kernels<ElementwiseKernels>(job.machine.isa).kernel_for(Function::multiply)),
        x_(job.inputs[0]),
        y_(job.outputs[0]),
        inverse_(job.node.as<op::Dft>()->inverse),
        length_(x_.shape.end()[-2]),
        radices_(radices_of(length_)) {
    const std::int64_t lanes = job.machine.lanes();
    const bool vectors_fit = kPlanes * length_ * lanes * kFloatBytes <= job.machine.l2_bytes;
    signals_ = {element_count(x_.shape) / (2 * length_), vectors_fit ? lanes : 1};
    plane_ = odd_pitch(length_ * signals_.granule, lanes);
    for (std::int64_t k = 0; k < length_; ++k) {
      const double angle = -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(length_);
      roots_.insert(roots_.end(), {static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle))});
    }
  }

  Items signals() const { return signals_; }
  std::size_t scratch_bytes() const { return kPlanes * plane_ * sizeof(float); }

  void run(Range signals, const Frame& frame) const {
    for (std::int64_t first = signals.begin; first < signals.end; first += signals_.granule) {
      transform(frame.at(x_) + 2 * first * length_, frame.at(y_) + 2 * first * length_,
                std::min(signals_.granule, signals.end - first), reinterpret_cast<float*>(frame.scratch));
    }
  }

 private:
  /// The real and imaginary parts of what a stage reads, and of what it writes.
  static constexpr std::int64_t kPlanes = 4;

  /// With the real and imaginary parts exchanged on both sides, a transform is its own inverse.
  ComplexPlanes planes_at(float* first) const {
    return inverse_ ? ComplexPlanes{first + plane_, first} : ComplexPlanes{first, first + plane_};
  }

  void transform(const float* x, float* y, std::int64_t count, float* scratch) const {
    const std::int64_t points = count * length_;
    float* current = scratch;
    float* spare = scratch + 2 * plane_;
    const auto transpose = [&](std::int64_t rows, std::int64_t columns) {
      if (count > 1) {
        copies_->copy({{rows, columns, 1}, {columns, 1, rows}, {2, plane_, plane_}}, current, spare);
        std::swap(current, spare);
      }
    };
    copies_->copy({{points, 2, 1}, {2, 1, plane_}}, x, current);
    transpose(count, length_);
    FourierStage stage = {.length = length_, .width = count, .roots = roots_.data()};
    for (const std::int64_t radix : radices_) {
      stage.radix = radix;
      stage.length /= radix;
      stage.x = planes_at(current);
      stage.y = planes_at(spare);
      kernels_->run_stage(stage);
      stage.width *= radix;
      stage.root_stride *= radix;
      std::swap(current, spare);
    }
    if (inverse_) {
      const float share = 1.0F / static_cast<float>(length_);
      multiply_({2, points, {{current, plane_}, {&share, 0, true}}, current, plane_});
    }
    transpose(length_, count);
    copies_->copy({{2, plane_, 1}, {points, 1, 2}}, current, y);
  }

  const FourierKernels* kernels_;
  const CopyKernels* copies_;
  BlockKernel multiply_;
  Layout x_;
  Layout y_;
  bool inverse_;
  std::int64_t length_;
  std::vector<std::int64_t> radices_;
  std::vector<float> roots_;
  Items signals_;
  std::int64_t plane_ = 0;  ///< floats from one plane of the scratch memory to the next
};

void prepare_fourier(Job& job) {
  const FourierTransform transform(job);
  const std::vector<std::int64_t> radices = radices_of(job.inputs[0].shape.end()[-2]);
  const double operations = static_cast<double>(element_count(job.inputs[0].shape)) *
                            std::accumulate(radices.begin(), radices.end(), 8.0);
  const auto body = [transform](Range signals, const Frame& frame) { transform.run(signals, frame); };
  job.steps.push_back(shared_step(job.machine, job.machine.seconds_for(operations), transform.signals(), body,
                                  transform.scratch_bytes()));
}

}  // namespace

void add_fourier_tactics(std::vector<Tactic>& table) {
  table.push_back({"fourier", Access::dense, assess_floats<op::Dft>, prepare_fourier});
}

}  // namespace strop::cpu
