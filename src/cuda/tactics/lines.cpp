// The tactics of kernels/lines.cuh.

#include "cuda/tactics/lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "cuda/kernel_writer.h"
#include "cuda/tactics/table.h"

namespace strop::cuda {
namespace {

/// How the threads of a block share lines.
struct Teams {
  std::int64_t width = 1;
  std::int64_t size = 1;
  std::int64_t count = 1;
  bool interleaved = false;
};

std::int64_t power_of_two_from(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(value)));
}

Teams teams_for(const Layout& layout, const Matrix& matrix) {
  constexpr std::int64_t kManyLines = 1024;
  constexpr std::int64_t kFewestThreads = 128;
  const std::int64_t lines = count_along(layout.shape, matrix.rows);
  const std::int64_t length = count_along(layout.shape, matrix.columns);
  const std::int64_t most_threads = lines < kManyLines ? 1024 : 256;
  const auto is_contiguous = [&](int axis) { return layout.strides[axis] == 1 && layout.shape[axis] > 1; };

  Teams teams = {.interleaved = std::ranges::any_of(matrix.rows, is_contiguous)};
  if (teams.interleaved) {
    // Few lines still have to spread over the GPU, so a block then takes fewer.
    const std::int64_t side_by_side =
        std::min<std::int64_t>(power_of_two_from(lines), lines < kManyLines ? 8 : 32);
    teams.size = std::min(power_of_two_from(ceil_div(length, 8)), most_threads / side_by_side);
    teams.count = std::max(side_by_side, kFewestThreads / teams.size);
  } else {
    teams.width = std::min(run_of(layout, matrix), kWidest);
    const std::int64_t per_thread = std::min<std::int64_t>(16, 4 * teams.width);
    teams.size = std::min(power_of_two_from(ceil_div(length, per_thread)), most_threads);
    teams.count = ceil_div(kFewestThreads, teams.size);
  }
  return teams;
}

/// Completes a kernel over the lines of `from`. The output has their shape, or one element for each.
void finish_lines(Job& job, KernelWriter kernel, const Operand& from, const Matrix& lines,
                  const Formula& formula, const Operand& to, const Matrix& results) {
  const Teams teams = teams_for(from.layout, lines);
  const std::int64_t count = count_along(from.shape(), lines.rows);
  kernel.input("Input", from, lines);
  kernel.epilogue("Finish", formula, results);
  kernel.output("Output", to, results);
  kernel.number("kLines", count);
  kernel.number("kLength", count_along(from.shape(), lines.columns));
  kernel.flag("kRewrites", from.size() == to.size());
  kernel.number("kWidth", teams.width);
  kernel.number("kTeamSize", teams.size);
  kernel.number("kTeams", teams.count);
  kernel.flag("kInterleaved", teams.interleaved);
  job.add(std::move(kernel).finish({.blocks = {ceil_div(count, teams.count), 1, 1},
                                    .threads = static_cast<int>(teams.size * teams.count)}));
}

KernelWriter reduction_kernel(op::Reduction reduction) {
  KernelWriter kernel("lines", "reduce");
  kernel.constant("kReduction", fmt::format("Reduction({})", static_cast<int>(reduction)));
  return kernel;
}

KernelWriter softmax_kernel(bool logarithm, bool zeroes_masked) {
  KernelWriter kernel("lines", "softmax");
  kernel.flag("kLogarithm", logarithm);
  kernel.flag("kZeroesMasked", zeroes_masked);
  return kernel;
}

/// The start of a node's kernel, and the axes of its lines.
std::optional<std::pair<KernelWriter, Axes>> lines_of(const Node& node) {
  if (const auto* reduce = node.as<op::Reduce>()) {
    return std::pair(reduction_kernel(reduce->reduction), reduce->axes);
  }
  if (const auto* softmax = node.as<op::Softmax>()) {
    return std::pair(softmax_kernel(softmax->logarithm, false), Axes{softmax->axis});
  }
  if (const auto* normalize = node.as<op::Normalize>()) {
    KernelWriter kernel("lines", "normalize");
    kernel.flag("kCenters", normalize->center);
    kernel.real("kEpsilon", normalize->epsilon);
    return std::pair(kernel, normalize->axes);
  }
  if (const auto* extreme = node.as<op::ArgExtreme>()) {
    KernelWriter kernel("lines", "find_extreme");
    kernel.flag("kLargest", extreme->largest);
    kernel.flag("kLastOfTies", extreme->last_of_ties);
    return std::pair(kernel, Axes{extreme->axis});
  }
  return std::nullopt;
}

}  // namespace

void add_summation(Job& job, const Operand& parts, const Formula& formula, const Operand& to) {
  finish_lines(job, reduction_kernel(op::Reduction::sum), parts, Matrix::along({0}, parts.rank()), formula,
               to, Matrix::along({}, to.rank()));
}

void add_softmax(Job& job, const Operand& from, const Operand& to, bool zeroes_masked) {
  const Matrix lines = Matrix::by_last_axis(from.rank());
  finish_lines(job, softmax_kernel(false, zeroes_masked), from, lines, {}, to, lines);
}

std::vector<Offer> offer_lines(const Problem& problem) {
  const auto start = lines_of(*problem.node);
  if (!start || !is_float(problem.inputs[0].dtype)) {
    return {};
  }
  const auto prepare = [&problem, start](Job& job) {
    const Matrix lines = Matrix::along(start->second, problem.inputs[0].rank());
    finish_lines(job, start->first, problem.inputs[0], lines, problem.epilogue, problem.outputs[0], lines);
  };
  return {{"lines", problem.chip->seconds_for(0, problem.bytes()), prepare}};
}

}  // namespace strop::cuda
