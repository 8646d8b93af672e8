#include "cpu/tactics/lines.h"

#include "base/arithmetic.h"

namespace strop::cpu {
namespace {

constexpr std::int64_t kStagedFloats = 2048;

bool gives_positions(LineFunction function) {
  return function == LineFunction::position_of_minimum || function == LineFunction::position_of_maximum;
}

/// About how many vector instructions the function takes for each vector of input.
double instructions_of(LineFunction function) {
  if (function == LineFunction::softmax || function == LineFunction::log_softmax) {
    return 16;
  }
  return function <= LineFunction::maximum ? 2 : 6;
}

}  // namespace

LinePass::LinePass(LineFunction function, float parameter, const Layout& x, const Layout& y, int axis,
                   const Machine& machine)
    : kernel_(kernels<LineKernels>(machine.isa).kernel_for(function)),
      copies_(&kernels<CopyKernels>(machine.isa)),
      lines_({without_axes(x, axis), without_axes(y, axis)}),
      x_buffer_(x.buffer),
      y_buffer_(y.buffer),
      elements_{x.shape[axis], x.strides[axis], y.strides[axis]},
      result_length_(y.shape[axis]),
      result_size_(gives_positions(function) ? sizeof(std::int64_t) : sizeof(float)),
      parameter_(parameter) {
  const std::int64_t lanes = machine.lanes();
  const bool contiguous =
      (elements_.size == 1 || elements_.from == 1) && (result_length_ == 1 || elements_.to == 1);
  if (contiguous && (elements_.size >= lanes || lines_.run_length() < lanes)) {
    route_ = Route::along;
  } else if (lines_.run_length() == 1 || lines_.run_strides() == Walk<2>::Offsets{1, 1}) {
    route_ = Route::across;
  } else {
    staged_lines_ = std::min(round_up(ceil_div(kStagedFloats, elements_.size), lanes), lines_.run_length());
  }
  const auto floats = static_cast<double>(count() * elements_.size);
  seconds_ = machine.seconds_for(floats * instructions_of(function)) +
             machine.seconds_to_stream(floats * kFloatBytes, floats * kFloatBytes) +
             Machine::seconds_for_vectors(static_cast<double>(count()) * (route_ == Route::along ? 16 : 2));
}

std::size_t LinePass::scratch_bytes() const {
  return staged_lines_ * (result_length_ * result_size_ + elements_.size * sizeof(float));
}

void LinePass::run(Range lines, const Frame& frame) const {
  lines_.for_each_run(lines, [&](const Walk<2>::Offsets& at, std::int64_t count) {
    const float* x = frame.at(x_buffer_, at[0]);
    auto* y = frame.at<std::byte>(y_buffer_, at[1] * result_size_);
    const Walk<2>::Offsets& strides = lines_.run_strides();
    if (route_ == Route::along) {
      kernel_.along({count, elements_.size, x, strides[0], y, strides[1], parameter_});
    } else if (route_ == Route::across) {
      kernel_.across({count, elements_.size, x, elements_.from, y, elements_.to, parameter_});
    } else {
      for (std::int64_t done = 0; done < count; done += staged_lines_) {
        run_staged(x + done * strides[0], y + done * strides[1] * result_size_,
                   std::min(staged_lines_, count - done), frame);
      }
    }
  });
}

void LinePass::run_staged(const float* x, std::byte* y, std::int64_t count, const Frame& frame) const {
  const Walk<2>::Offsets& strides = lines_.run_strides();
  const std::int64_t pitch = staged_lines_;
  std::byte* results = frame.scratch;
  auto* inputs = reinterpret_cast<float*>(results + pitch * result_length_ * result_size_);
  copies_->copy({{count, strides[0], 1}, {elements_.size, elements_.from, pitch}}, x, inputs);
  kernel_.across({count, elements_.size, inputs, pitch, results, pitch, parameter_});

  CopyBlock back = {{result_length_, pitch, elements_.to},
                    {count, 1, strides[1]},
                    {},
                    static_cast<std::size_t>(result_size_)};
  if (result_length_ == 1 || elements_.to != 1) {
    std::swap(back.columns, back.rows);
  }
  copies_->copy(back, results, y);
}

Step LinePass::step(const Machine& machine) const {
  const std::int64_t granule = route_ == Route::along ? 1 : machine.lanes();
  const auto body = [pass = *this](Range lines, const Frame& frame) { pass.run(lines, frame); };
  return shared_step(machine, seconds_, {count(), granule}, body, scratch_bytes());
}

}  // namespace strop::cpu
