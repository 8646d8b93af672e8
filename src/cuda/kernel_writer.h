#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cuda/tactic.h"

namespace strop::cuda {

/// Kernels count elements in 32 bits.
inline constexpr std::int64_t kMostElements = (std::int64_t{1} << 31) - 1;

/// The most elements that a thread handles side by side.
inline constexpr std::int64_t kWidest = 8;

/// The axes of a tensor that count as the rows and the columns of a View. Any others stay at position 0.
struct Matrix {
  Axes rows;
  Axes columns;

  /// The columns are `columns`, and the rows all the other axes.
  static Matrix along(Axes columns, int rank);
  static Matrix by_last_axis(int rank);
  static Matrix one_row(int rank) { return {{}, axis_range(0, rank)}; }
};

/// The longest run of columns, a power of two up to 16, that is everywhere contiguous and aligned.
std::int64_t run_of(const Layout& layout, const Matrix& matrix);

/// The product of the sizes of these axes.
std::int64_t count_along(const Shape& shape, const Axes& axes);

struct Grid {
  std::array<std::int64_t, 3> blocks = {1, 1, 1};
  int threads = 1;
  std::size_t shared_bytes = 0;
  /// The blocks that a multiprocessor should be able to hold, which limits their registers.
  int resident_blocks = 1;
  bool clustered_along_z = false;
};

/// Writes the few lines that turn a template of cuda/kernels into one kernel: a Config of constants and
/// types, and an entry point. Nothing that a model names gets into the text.
class KernelWriter {
 public:
  KernelWriter(std::string_view file, std::string_view function) : file_(file), function_(function) {}

  void number(std::string_view name, std::int64_t value);
  void flag(std::string_view name, bool value);
  void real(std::string_view name, float value);
  /// Any constant expression.
  void constant(std::string_view name, std::string_view value);
  void type(std::string_view name, std::string_view type);
  /// Any member of the Config.
  void member(std::string_view text);

  /// Each adds a View of the operand to the Config.
  void input(std::string_view name, const Operand& operand, const Matrix& matrix);
  void output(std::string_view name, const Operand& operand, const Matrix& matrix);

  /// The text of a View that the kernel reads.
  std::string view(const Operand& operand, const Matrix& matrix);

  /// Adds an Epilogue.
  void epilogue(std::string_view name, const Formula& formula, const Matrix& matrix);

  Step finish(const Grid& grid) &&;

 private:
  std::string_view file_;
  std::string_view function_;
  std::string members_;
  StepArguments arguments_;
};

/// The name of a stored type in kernels.
std::string_view kernel_type(DType dtype);

}  // namespace strop::cuda
