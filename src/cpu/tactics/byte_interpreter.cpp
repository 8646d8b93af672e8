#include "cpu/tactics/byte_interpreter.h"

#include <algorithm>
#include <array>
#include <utility>

#include "cpu/tactics/integer_stages.h"
#include "cpu/tactics/programs.h"
#include "graph/query.h"

namespace strop::cpu {
namespace {

/// A stage is about this large, so that a few fit the first-level cache; but never lower than a few tiles.
constexpr std::int64_t kStageFloats = 3072;
constexpr std::int64_t kLeastStageRows = 16;

}  // namespace

TypedRows::TypedRows(const Layout& layout, DType dtype)
    : dtype_(dtype), element_size_(static_cast<std::int64_t>(size_of(dtype))) {
  std::vector<Layout> rows = {without_axes(layout, layout.rank() - 1)};
  merge_axes(rows, rows[0].rank());
  rows_ = rows[0].rank() > 0 ? rows[0] : Layout{layout.buffer, layout.offset, {1}, {0}};
}

ByteInterpreter::Operand ByteInterpreter::Operand::of(const Value& value, Layout layout) {
  return {std::move(layout), value.dtype, scalar_of(&value)};
}

bool ByteInterpreter::takes(std::span<Value* const> inputs, const Value& output) {
  return inputs.size() + 2 <= kMostBuffers && std::ranges::all_of(inputs, [&](const Value* input) {
           return input->dtype == DType::f32 || input->shape == output.shape;
         });
}

ByteInterpreter::ByteInterpreter(Program program, const std::vector<Operand>& inputs, const Operand& output,
                                 bool first_is_staged, std::int64_t pitch, Isa isa)
    : kernels_(&kernels<IntegerLineKernels>(isa)),
      pitch_(pitch),
      most_rows_(std::max(kStageFloats / pitch, kLeastStageRows)) {
  Shape staged_shape = output.layout.shape;
  staged_shape.back() = pitch;
  std::vector<Layout> layouts;
  const auto add = [&](const Operand& operand, bool is_staged) {
    const int slot = static_cast<int>(layouts.size());
    const Layout& own = operand.layout;
    buffers_.push_back(own.buffer);
    layouts.push_back(is_staged ? Layout{slot, 0, output.layout.shape, dense_strides(staged_shape)}
                                : Layout{slot, own.offset, own.shape, own.strides});
    return slot;
  };
  for (const Operand& input : inputs) {
    if (layouts.empty() && first_is_staged) {
      stages_.push_back({add(input, true)});
    } else if (is_byte(input.dtype) && is_read_from(program, 0, static_cast<int>(layouts.size()))) {
      stages_.push_back({add(input, true), TypedRows(input.layout, input.dtype)});
    } else {
      add(input, false);
    }
  }
  const int output_slot = add(output, is_byte(output.dtype));
  if (is_byte(output.dtype)) {
    std::vector<std::optional<double>> scalars;
    std::ranges::transform(inputs, std::back_inserter(scalars), &Operand::scalar);
    // Regrouping is harmless where rounding has been at work already. Other floats often lie on a half.
    const AffineStage last =
        take_last_stage(program, scalars, !stages_.empty() && stages_[0].slot == 0, !stages_.empty());
    narrowing_ = {static_cast<float>(last.gains[0]), static_cast<float>(last.shifts[0]),
                  last.limits_for(output.dtype)};
    narrow_output_.emplace(output.layout, output.dtype);
    if (stages_.empty()) {
      stages_.push_back({output_slot});
    }
    layouts.back().buffer = stages_.front().slot;
  }
  interpreter_ = Interpreter(program, {layouts.begin(), layouts.end() - 1}, layouts.back(), isa);
}

ByteBlock ByteInterpreter::block_of(const TypedRows& bytes, Range rows, Range columns, const Frame& frame,
                                    float* floats) const {
  ByteBlock block = {rows.size(),
                     columns.size(),
                     bytes.dtype() == DType::i8,
                     bytes.at(rows.begin, columns.begin, frame),
                     bytes.stride(),
                     floats,
                     pitch_};
  if (block.columns == pitch_ && block.byte_stride == pitch_) {
    block.columns *= std::exchange(block.rows, 1);
  }
  return block;
}

void ByteInterpreter::run(Range rows, Range columns, const Frame& frame, float* scratch) const {
  std::array<std::uintptr_t, kMostBuffers> buffers;
  std::ranges::transform(buffers_, buffers.begin(), [&](int buffer) { return frame.buffers[buffer]; });
  float* floats = scratch;
  for (const Stage& stage : stages_) {
    buffers[stage.slot] =
        reinterpret_cast<std::uintptr_t>(floats) - (rows.begin * pitch_ + columns.begin) * sizeof(float);
    if (stage.bytes) {
      kernels_->widen(block_of(*stage.bytes, rows, columns, frame, floats));
    }
    floats += rows.size() * pitch_;
  }
  interpreter_.run(rows, columns, {buffers.data()});
  if (narrow_output_) {
    kernels_->narrow(block_of(*narrow_output_, rows, columns, frame, scratch), narrowing_);
  }
}

}  // namespace strop::cpu
