// The tactics of kernels/map.cuh.

#include "cuda/tactics/map.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "cuda/kernel_writer.h"
#include "cuda/tactics/table.h"
#include "reference/layout.h"
#include "reference/resample.h"

namespace strop::cuda {
namespace {

constexpr int kMapThreads = 256;

/// Completes a kernel whose Source is written.
void finish_map(Job& job, KernelWriter kernel, const Formula& formula, const Operand& to,
                const Matrix& matrix, bool rows_first = false) {
  const std::int64_t rows = count_along(to.shape(), matrix.rows);
  const std::int64_t columns = count_along(to.shape(), matrix.columns);
  // A transposing thread fills a whole sector by itself; others do so together.
  const std::int64_t widest = std::min(kWidest, elements_in(rows_first ? 32 : 16, to.dtype));
  const std::int64_t width = std::min(run_of(to.layout, matrix), widest);
  kernel.epilogue("Finish", formula, matrix);
  kernel.output("Output", to, matrix);
  kernel.number("kRows", rows);
  kernel.number("kColumns", columns);
  kernel.number("kWidth", width);
  kernel.flag("kRowsFirst", rows_first);
  const std::int64_t blocks = ceil_div(rows * columns / width, kMapThreads);
  job.add(std::move(kernel).finish({.blocks = {blocks, 1, 1}, .threads = kMapThreads}));
}

/// The axes of a layout, that with the shortest stride last. Those along which it stands still come first.
Axes by_stride(const Layout& layout, Axes axes) {
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) {
    const bool moves = layout.shape[axis] > 1 && layout.strides[axis] != 0;
    return moves ? std::abs(layout.strides[axis]) : std::numeric_limits<std::int64_t>::max();
  });
  return axes;
}

/// Whether the source is contiguous along some other axis than `columns`.
bool is_transposed(const Layout& from, int columns) {
  const int innermost = by_stride(from, axis_range(0, from.rank())).back();
  return innermost != columns && from.strides[innermost] == 1 && from.strides[columns] != 0;
}

std::vector<Offer> one_offer(const Problem& problem, std::string name, std::function<void(Job&)> prepare) {
  return {{std::move(name), problem.chip->seconds_for(0, problem.bytes()), std::move(prepare)}};
}

/// The program of a node that works element by element, over all its inputs.
std::optional<Formula> formula_of(const Problem& problem) {
  const Node& node = *problem.node;
  Formula formula = {.operands = problem.inputs, .shape = problem.outputs[0].shape()};
  if (const auto* chain = node.as<op::Elementwise>()) {
    formula.program = chain->program;
  } else if (const auto* integer_chain = node.as<op::IntegerElementwise>()) {
    formula.program = integer_chain->program;
  } else if (const auto* apply = node.as<op::Apply>()) {
    formula.program = {arity(apply->function), {{apply->function, {0, 1, 2}}}};
    formula.in_floats = false;
  } else if (node.as<op::Quantize>() != nullptr && size_of(node.output()->dtype) <= 2) {
    formula.program = {3, {{Function::divide, {0, 1}}, {Function::round, {3}}, {Function::add, {4, 2}}}};
  } else if (node.as<op::Dequantize>() != nullptr && size_of(node.inputs[0]->dtype) <= 2) {
    formula.program = {3, {{Function::subtract, {0, 2}}, {Function::multiply, {3, 1}}}};
  } else if (node.as<op::Cast>() == nullptr) {
    return std::nullopt;
  }
  formula.operands.erase(formula.operands.begin());
  return formula;
}

/// An axis whose outputs each come from one position, or from the fill where that is negative.
reference::Resampling padding_of(const op::Pad& pad, int axis, std::int64_t input, std::int64_t output) {
  const std::int64_t before = pad.before[axis].value();
  const std::int64_t first_kept = std::max<std::int64_t>(-before, 0);
  const std::int64_t kept = input - first_kept + std::min<std::int64_t>(pad.after[axis].value(), 0);
  reference::Resampling result;
  for (std::int64_t place = 0; place < output; ++place) {
    const std::int64_t position = place - before - first_kept;
    if (pad.mode != op::PadMode::constant && kept > 0) {
      result.positions.push_back(first_kept + reference::folded_position(pad.mode, position, kept));
    } else {
      result.positions.push_back(position >= 0 && position < kept ? first_kept + position : -1);
    }
  }
  return result;
}

/// The text of a SampledAxis.
std::string sampled_axis(Job& job, KernelWriter& kernel, const reference::Resampling& axis,
                         std::int64_t input) {
  const Shape shape = {std::ssize(axis.positions) / axis.taps, axis.taps};
  const Matrix table = Matrix::by_last_axis(2);
  const std::string positions =
      kernel.view(job.constant(convert(Tensor::of(shape, axis.positions), DType::i32)), table);
  const std::string weights =
      axis.taps == 1 ? positions : kernel.view(job.constant(Tensor::of(shape, axis.weights)), table);
  return fmt::format("SampledAxis<{}, {}, {}, {}, {}>", input, shape[0], axis.taps, positions, weights);
}

void add_resampling(Job& job, const Operand& from, const Operand& fill, const Operand& to,
                    const std::vector<reference::Resampling>& axes) {
  // The innermost axes that stay as they are make the columns.
  int row_count = from.rank();
  while (row_count > 0 && axes[row_count - 1].is_identity(from.shape()[row_count - 1])) {
    --row_count;
  }
  KernelWriter kernel("map", "map");
  std::string row_axes;
  for (int axis = row_count - 1; axis >= 0; --axis) {
    const std::int64_t input = from.shape()[axis];
    row_axes += ", " + (axes[axis].is_identity(input) ? fmt::format("KeptAxis<{}>", input)
                                                      : sampled_axis(job, kernel, axes[axis], input));
  }
  const Matrix matrix = Matrix::along(axis_range(row_count, from.rank()), from.rank());
  const bool blends =
      std::ranges::any_of(axes, [](const reference::Resampling& axis) { return axis.taps > 1; });
  kernel.input("Input", from, matrix);
  kernel.input("Fill", fill, {});
  kernel.type("Source", fmt::format("Resampled<Input, Fill, {}{}>", blends, row_axes));
  finish_map(job, std::move(kernel), {}, to, matrix);
}

/// An output that lies outside the input starts with a negative position.
reference::Resampling resizing_of(const op::Resize& resize, int axis, std::int64_t input) {
  reference::Resampling result = reference::resampling(resize, axis, input);
  for (std::size_t output = 0; output < result.outside.size(); ++output) {
    if (result.outside[output]) {
      result.positions[output * result.taps] = -1;
    }
  }
  return result;
}

}  // namespace

void add_map(Job& job, const Operand& from, const Formula& formula, const Operand& to) {
  const Operand source = from.broadcast_to(to.shape());
  // Threads follow the output through memory, unless that would scatter their reads.
  Matrix matrix = {{}, by_stride(to.layout, axis_range(0, to.rank()))};
  const bool transposes = to.rank() > 1 && is_transposed(source.layout, matrix.columns.back());
  if (transposes) {
    matrix = Matrix::along({matrix.columns.back()}, to.rank());
    matrix.rows = by_stride(source.layout, matrix.rows);
  }
  KernelWriter kernel("map", "map");
  kernel.input("Source", source, matrix);
  finish_map(job, std::move(kernel), formula, to, matrix, transposes);
}

void add_copy(Job& job, const Operand& from, const Operand& to) {
  if (from.dtype != to.dtype) {
    add_map(job, from, {}, to);
    return;
  }
  // As integers, the bits pass whatever they stand for.
  constexpr std::array kBitTypes = {DType::u8, DType::u16, DType::u32, DType::u64};
  const DType bits = kBitTypes.at(std::countr_zero(size_of(from.dtype)));
  add_map(job, {bits, from.layout}, {}, {bits, to.layout});
}

Operand add_staging(Job& job, const Operand& from, DType dtype, std::int64_t length) {
  Shape shape = from.shape();
  shape.back() = length;
  Operand to = job.temporary(dtype, shape);
  Matrix matrix = Matrix::by_last_axis(from.rank());
  matrix.rows = by_stride(from.layout, matrix.rows);
  KernelWriter kernel("map", "map");
  kernel.type("Source", fmt::format("ZeroExtended<{}, {}>", kernel.view(from, matrix), from.shape().back()));
  finish_map(job, std::move(kernel), {}, to, matrix, is_transposed(from.layout, from.rank() - 1));
  return to;
}

std::vector<Offer> offer_elementwise(const Problem& problem) {
  const std::optional<Formula> formula = formula_of(problem);
  if (!formula) {
    return {};
  }
  return one_offer(problem, "elementwise", [&problem, formula](Job& job) {
    add_map(job, problem.inputs[0], *formula, problem.outputs[0]);
  });
}

std::vector<Offer> offer_gather(const Problem& problem) {
  const auto* gather = problem.node->as<op::Gather>();
  if (gather == nullptr) {
    return {};
  }
  return one_offer(problem, "gather", [&problem, axis = gather->axis](Job& job) {
    const Operand& from = problem.inputs[0];
    const Operand& indices = problem.inputs[1];
    const Operand& to = problem.outputs[0];
    const int inner = from.rank() - axis - 1;
    const std::int64_t size = from.shape()[axis];
    const std::string fault =
        fmt::format("{}: an index is out of range for a size of {}", problem.node->name(), size);
    KernelWriter kernel("map", "map");
    kernel.input("Input", from, Matrix::along(axis_range(axis + 1, axis + 1 + inner), from.rank()));
    kernel.input("Indices", indices, Matrix::one_row(indices.rank()));
    kernel.input("Fault", job.fault(fault), {});
    kernel.type("Source", fmt::format("Gathered<Input, Indices, Fault, {}, {}>", indices.size(), size));
    finish_map(job, std::move(kernel), {}, to,
               Matrix::along(axis_range(to.rank() - inner, to.rank()), to.rank()));
  });
}

std::vector<Offer> offer_resample(const Problem& problem) {
  const auto* pad = problem.node->as<op::Pad>();
  const auto* resize = problem.node->as<op::Resize>();
  if (pad == nullptr && (resize == nullptr || !is_float(problem.inputs[0].dtype))) {
    return {};
  }
  return one_offer(problem, "resample", [&problem, pad, resize](Job& job) {
    const Operand& from = problem.inputs[0];
    const Operand& to = problem.outputs[0];
    std::vector<reference::Resampling> axes;
    axes.reserve(from.rank());
    for (int axis = 0; axis < from.rank(); ++axis) {
      axes.push_back(pad != nullptr ? padding_of(*pad, axis, from.shape()[axis], to.shape()[axis])
                                    : resizing_of(*resize, axis, from.shape()[axis]));
    }
    const Operand fill =
        pad != nullptr ? problem.inputs[1] : job.constant(Tensor::of<float>({}, {resize->extrapolation}));
    add_resampling(job, from, fill, to, axes);
  });
}

}  // namespace strop::cuda
