#include "cpu/tactics/interpreter.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/memory.h"
#include "cpu/tactics/programs.h"
#include "cpu/tactics/tasks.h"

namespace strop::cpu {
namespace {

/// All intermediate blocks together: well within any first-level cache.
constexpr std::int64_t kIntermediateFloats = 4096;
constexpr std::int64_t kLargestBlock = 2048;

void insert_unit_axis(Layout& layout, int axis) {
  layout.shape.insert(layout.shape.begin() + axis, 1);
  layout.strides.insert(layout.strides.begin() + axis, 0);
}

}  // namespace

Interpreter::Interpreter(const Program& program, const std::vector<Layout>& inputs, const Layout& output,
                         Isa isa)
    : tensors_(in_one_shape(inputs, output)) {
  merge_axes(tensors_, std::max(output.rank() - 1, 0));
  for (Layout& tensor : tensors_) {
    while (tensor.rank() < 2) {
      insert_unit_axis(tensor, 0);
    }
  }
  compile(program, isa);
}

Interpreter Interpreter::flat(const Program& program, const std::vector<Layout>& inputs, const Layout& output,
                              Isa isa) {
  std::vector<Layout> tensors = in_one_shape(inputs, output);
  merge_axes(tensors, output.rank());
  // Dropping a last axis of size one can leave a strided axis in its place.
  if (!std::ranges::all_of(tensors, has_rows)) {
    for (Layout& tensor : tensors) {
      insert_unit_axis(tensor, tensor.rank());
    }
  }
  return {program, {tensors.begin(), tensors.end() - 1}, tensors.back(), isa};
}

void Interpreter::run_elements(Range elements, const Frame& frame) const {
  if (operations_.empty()) {
    return;
  }
  const std::int64_t width = columns();
  while (!elements.empty()) {
    const std::int64_t row = elements.begin / width;
    const std::int64_t column = elements.begin % width;
    const std::int64_t rows = column == 0 ? std::max<std::int64_t>(elements.size() / width, 1) : 1;
    const Range columns = {column, std::min(width, column + elements.size())};
    run_rows({row, row + rows}, columns, frame);
    elements.begin += rows * columns.size();
  }
}

void Interpreter::compile(const Program& program, Isa isa) {
  const int count = static_cast<int>(program.instructions.size());
  std::vector<int> last_use(program.input_count + count, -1);
  for (int index = 0; index < count; ++index) {
    for (const int slot : operands_of(program.instructions[index])) {
      last_use[slot] = index;
    }
  }
  std::vector<Place> places;
  places.reserve(program.input_count + program.instructions.size());
  for (int input = 0; input < program.input_count; ++input) {
    places.push_back({.tensor = input});
  }
  std::vector<int> busy_until;  // by block
  for (int index = 0; index < count; ++index) {
    const Instruction& instruction = program.instructions[index];
    Operation operation = {kernels<ElementwiseKernels>(isa).kernel_for(instruction.function),
                           arity(instruction.function)};
    require(operation.kernel != nullptr, "a fused chain cannot hold {}", name_of(instruction.function));
    for (int operand = 0; operand < operation.arity; ++operand) {
      operation.operands[operand] = places[instruction.operands[operand]];
    }
    if (index + 1 == count) {
      operation.result.tensor = program.input_count;
    } else {
      const auto free_block = std::ranges::find_if(busy_until, [&](int until) { return until <= index; });
      operation.result.block = static_cast<int>(free_block - busy_until.begin());
      busy_until.resize(std::max<std::size_t>(busy_until.size(), operation.result.block + 1));
      busy_until[operation.result.block] = last_use[places.size()];
    }
    places.push_back(operation.result);
    operations_.push_back(operation);
  }
  const std::int64_t lines =
      kIntermediateFloats / kFloatsPerLine / std::max<std::int64_t>(std::ssize(busy_until), 1);
  require(lines > 0, "a fused chain holds too many values at once");
  block_floats_ = count == 1 ? std::int64_t{1} << 40 : std::min(lines * kFloatsPerLine, kLargestBlock);
}

void Interpreter::run_rows(Range rows, Range columns, const Frame& frame) const {
  const Shape& shape = tensors_.front().shape;
  const std::int64_t evenly_spaced_rows = shape[shape.size() - 2];
  const std::int64_t block_rows = std::max<std::int64_t>(block_floats_ / columns.size(), 1);
  for (std::int64_t row = rows.begin; row < rows.end;) {
    const std::int64_t spacing_end = shape.size() == 2 ? rows.end : round_up(row + 1, evenly_spaced_rows);
    const std::int64_t end = std::min({rows.end, spacing_end, row + block_rows});
    for (std::int64_t column = columns.begin; column < columns.end; column += block_floats_) {
      run_block(row, end - row, {column, std::min(column + block_floats_, columns.end)}, frame);
    }
    row = end;
  }
}

void Interpreter::run_block(std::int64_t first_row, std::int64_t rows, Range columns,
                            const Frame& frame) const {
  const Shape& shape = tensors_.front().shape;
  const int row_axis = static_cast<int>(shape.size()) - 2;
  std::array<std::int64_t, kMostAxes> position;
  for (int axis = row_axis; axis > 0; --axis) {
    position[axis] = first_row % shape[axis];
    first_row /= shape[axis];
  }
  position[0] = first_row;

  alignas(kCacheLine) float blocks[kIntermediateFloats];
  const auto locate = [&](const Place& place) -> BlockOperation::Operand {
    if (place.block >= 0) {
      return {blocks + place.block * block_floats_, columns.size(), false};
    }
    const Layout& tensor = tensors_[place.tensor];
    const std::int64_t column_stride = tensor.strides[row_axis + 1];
    std::int64_t offset = tensor.offset + columns.begin * column_stride;
    for (int axis = 0; axis <= row_axis; ++axis) {
      offset += position[axis] * tensor.strides[axis];
    }
    return {frame.at(tensor.buffer, offset), tensor.strides[row_axis], column_stride == 0};
  };

  BlockOperation block = {rows, columns.size()};
  for (const Operation& operation : operations_) {
    for (int operand = 0; operand < operation.arity; ++operand) {
      block.operands[operand] = locate(operation.operands[operand]);
    }
    const BlockOperation::Operand result = locate(operation.result);
    block.result = const_cast<float*>(result.data);
    block.result_stride = result.row_stride;
    operation.kernel(block);
  }
}

Step program_step(const Program& program, const std::vector<Layout>& inputs, const Layout& output,
                  const Machine& machine) {
  const Interpreter interpreter = Interpreter::flat(program, inputs, output, machine.isa);
  const std::int64_t count = element_count(output.shape);
  const std::int64_t granule = interpreter.columns() > kLargestBlock ? kFloatsPerLine : interpreter.columns();
  const double seconds = machine.seconds_for(static_cast<double>(count) * (instruction_count(program) + 2));
  const auto body = [interpreter](Range elements, const Frame& frame) {
    interpreter.run_elements(elements, frame);
  };
  return shared_step(machine, seconds, {count, granule}, body);
}

}  // namespace strop::cpu
