#pragma once

#include "cpu/kernels/copy.h"
#include "cpu/kernels/lines.h"
#include "cpu/tactics/tasks.h"
#include "cpu/tactics/walk.h"

namespace strop::cpu {

/// Applies a LineFunction to the lines of a tensor along one axis. Lines that are too short to fill a vector,
/// or contiguous in neither direction, are first laid side by side in scratch memory.
class LinePass {
 public:
  /// `y` has the shape of `x` but for its size along the axis. Any strides will do.
  LinePass(LineFunction function, float parameter, const Layout& x, const Layout& y, int axis,
           const Machine& machine);

  /// Lines are counted in the row-major order of the other axes.
  std::int64_t count() const { return lines_.size(); }
  double seconds() const { return seconds_; }
  std::size_t scratch_bytes() const;

  void run(Range lines, const Frame& frame) const;

  /// The step that runs all the lines.
  Step step(const Machine& machine) const;

 private:
  enum class Route : std::uint8_t { along, across, staged };

  void run_staged(const float* x, std::byte* y, std::int64_t count, const Frame& frame) const;

  LineKernelPair kernel_;
  const CopyKernels* copies_;
  Route route_ = Route::staged;
  Walk<2> lines_;
  int x_buffer_;
  int y_buffer_;
  CopyAxis elements_;  ///< of an input line, with the strides of both sides
  std::int64_t result_length_;
  std::int64_t result_size_;  ///< in bytes
  std::int64_t staged_lines_ = 0;
  float parameter_;
  double seconds_;
};

}  // namespace strop::cpu
