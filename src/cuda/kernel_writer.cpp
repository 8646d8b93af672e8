#include "cuda/kernel_writer.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/error.h"

namespace strop::cuda {
namespace {

struct MergedAxis {
  std::int64_t size = 1;
  std::int64_t stride = 0;
};

/// The axes from the innermost outwards, with neighbours that walk as one made into one.
std::vector<MergedAxis> merge_axes(const Layout& layout, const Axes& axes) {
  std::vector<MergedAxis> merged;
  std::for_each(axes.rbegin(), axes.rend(), [&](int axis) {
    const MergedAxis next = {layout.shape[axis], layout.strides[axis]};
    if (!merged.empty() && next.stride == merged.back().size * merged.back().stride) {
      merged.back().size *= next.size;
    } else if (next.size != 1) {
      merged.push_back(next);
    }
  });
  return merged;
}

std::string axes_text(const Layout& layout, const Axes& axes) {
  const std::vector<MergedAxis> merged = merge_axes(layout, axes);
  std::string text;
  std::int64_t divisor = 1;
  for (const MergedAxis& axis : merged) {
    if (axis.stride != 0) {
      text += fmt::format("{}Axis<{}, {}, {}>", text.empty() ? "" : ", ", divisor,
                          &axis == &merged.back() ? 0 : axis.size, axis.stride);
    }
    divisor *= axis.size;
  }
  return fmt::format("Axes<{}>", text);
}

std::string view_text(const Operand& operand, const Matrix& matrix, int slot) {
  const Layout& layout = operand.layout;
  std::int64_t reach = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    reach += (layout.shape[axis] - 1) * std::abs(layout.strides[axis]);
  }
  require(std::max(reach, operand.size()) <= kMostElements,
          "a tensor of {} elements is too large for the GPU's kernels, which take {}",
          std::max(reach, operand.size()), kMostElements);
  return fmt::format("View<{}, {}, {}, {}, {}>", kernel_type(operand.dtype), slot, run_of(layout, matrix),
                     axes_text(layout, matrix.rows), axes_text(layout, matrix.columns));
}

/// Exact, for infinities and NaNs too.
std::string float_text(float value) {
  return fmt::format("__builtin_bit_cast(float, {:#x}U)", std::bit_cast<std::uint32_t>(value));
}

std::string statement_of(const Instruction& instruction, int slot) {
  std::string operands;
  for (int index = 0; index < arity(instruction.function); ++index) {
    operands += fmt::format("{}v{}", index == 0 ? "" : ", ", instruction.operands[index]);
  }
  return fmt::format("      const auto v{} = function::{}({});\n", slot, name_of(instruction.function),
                     operands);
}

}  // namespace

Matrix Matrix::along(Axes columns, int rank) {
  Axes rows = axis_range(0, rank);
  std::erase_if(rows, [&](int axis) { return std::ranges::count(columns, axis) > 0; });
  return {std::move(rows), std::move(columns)};
}

Matrix Matrix::by_last_axis(int rank) {
  return along(rank > 0 ? Axes{rank - 1} : Axes(), rank);
}

std::int64_t run_of(const Layout& layout, const Matrix& matrix) {
  const std::vector<MergedAxis> columns = merge_axes(layout, matrix.columns);
  if (columns.empty() || columns.front().stride != 1) {
    return 1;
  }
  std::int64_t run = std::gcd(std::gcd(16, layout.offset), columns.front().size);
  for (const MergedAxis& axis : std::span(columns).subspan(1)) {
    run = std::gcd(run, axis.stride);
  }
  for (const MergedAxis& axis : merge_axes(layout, matrix.rows)) {
    run = std::gcd(run, axis.stride);
  }
  return run;
}

std::int64_t count_along(const Shape& shape, const Axes& axes) {
  std::int64_t count = 1;
  for (const int axis : axes) {
    count *= shape[axis];
  }
  return count;
}

std::string_view kernel_type(DType dtype) {
  constexpr std::array<std::string_view, 13> kNames = {
      "float",     "double",        "Half",           "Bfloat",   "signed char",        "short", "int",
      "long long", "unsigned char", "unsigned short", "unsigned", "unsigned long long", "bool"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

void KernelWriter::number(std::string_view name, std::int64_t value) {
  member(fmt::format("static constexpr int {} = {};", name, value));
}

void KernelWriter::flag(std::string_view name, bool value) {
  constant(name, value ? "true" : "false");
}

void KernelWriter::real(std::string_view name, float value) {
  constant(name, float_text(value));
}

void KernelWriter::constant(std::string_view name, std::string_view value) {
  member(fmt::format("static constexpr auto {} = {};", name, value));
}

void KernelWriter::type(std::string_view name, std::string_view type) {
  member(fmt::format("using {} = {};", name, type));
}

void KernelWriter::member(std::string_view text) {
  members_ += fmt::format("  {}\n", text);
}

void KernelWriter::input(std::string_view name, const Operand& operand, const Matrix& matrix) {
  type(name, view(operand, matrix));
}

void KernelWriter::output(std::string_view name, const Operand& operand, const Matrix& matrix) {
  type(name, view_text(operand, matrix, arguments_.write(operand)));
}

std::string KernelWriter::view(const Operand& operand, const Matrix& matrix) {
  return view_text(operand, matrix, arguments_.read(operand));
}

void KernelWriter::epilogue(std::string_view name, const Formula& formula, const Matrix& matrix) {
  const std::string_view parameter_type = formula.in_floats && !formula.program.empty() ? "float" : "auto";
  std::string parameters = fmt::format("{} v0", parameter_type);
  std::string views;
  std::string body;
  int slot = 1;
  for (const Operand& operand : formula.operands) {
    if (operand.literal) {
      body += fmt::format("      constexpr float v{} = {};\n", slot++, float_text(*operand.literal));
    } else {
      parameters += fmt::format(", {} v{}", parameter_type, slot++);
      views += ", " + view(operand.broadcast_to(formula.shape), matrix);
    }
  }
  for (const Instruction& instruction : formula.program.instructions) {
    body += statement_of(instruction, slot++);
  }
  member(fmt::format("struct {}Formula {{\n    static auto apply({}) {{\n{}      return v{};\n    }}\n  }};",
                     name, parameters, body, slot - 1));
  type(name, fmt::format("Epilogue<{}Formula{}>", name, views));
}

Step KernelWriter::finish(const Grid& grid) && {
  number("kThreads", grid.threads);
  const std::string cluster =
      grid.clustered_along_z ? fmt::format("__cluster_dims__(1, 1, {}) ", grid.blocks[2]) : "";
  KernelCall call = {.threads = grid.threads, .shared_bytes = grid.shared_bytes};
  std::ranges::copy(grid.blocks, call.blocks.begin());
  call.source = fmt::format(
      "constexpr int kArgumentCount = {};\n"
      "#include \"{}.cuh\"\n\n"
      "struct Config {{\n{}}};\n\n"
      "extern \"C\" __global__ void {}__launch_bounds__({}, {}) run(const __grid_constant__ Arguments "
      "arguments) {{\n"
      "  {}<Config>(arguments);\n"
      "}}\n",
      arguments_.count(), file_, members_, cluster, grid.threads, grid.resident_blocks, function_);
  return std::move(arguments_).finish(std::move(call));
}

}  // namespace strop::cuda
