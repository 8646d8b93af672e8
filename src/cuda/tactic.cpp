#include "cuda/tactic.h"

#include <fmt/core.h>

#include <numeric>

namespace strop::cuda {

Operand Operand::broadcast_to(const Shape& target) const {
  return with(
      {layout.buffer, layout.offset, target, broadcast_strides(layout.shape, layout.strides, target)});
}

Operand Operand::transposed() const {
  Axes permutation = axis_range(0, rank());
  std::swap(permutation[rank() - 1], permutation[rank() - 2]);
  return with(layout.transposed(permutation));
}

double Problem::bytes() const {
  double total = 0;
  for (const auto* operands : {&inputs, &epilogue.operands, &pool_epilogue.operands, &outputs}) {
    for (const Operand& operand : *operands) {
      total += operand.bytes();
    }
  }
  return total;
}

Operand Job::add_memory(Memory memory, const Shape& shape) {
  memory.bytes = element_count(shape) * size_of(memory.dtype);
  const Memory& added = fragment_.memories.emplace_back(std::move(memory));
  return {added.dtype, Layout::dense(-static_cast<int>(fragment_.memories.size()), shape), added.kind};
}

Operand Job::temporary(DType dtype, const Shape& shape) {
  return add_memory({Memory::Kind::temporary, dtype}, shape);
}

Operand Job::pinned(DType dtype, const Shape& shape) {
  return add_memory({Memory::Kind::pinned, dtype}, shape);
}

Operand Job::constant(const Tensor& tensor) {
  return add_memory({.kind = Memory::Kind::constant, .dtype = tensor.dtype(), .constant = tensor},
                    tensor.shape());
}

Operand Job::parts_of(const Operand& result, std::int64_t count) {
  Shape shape = result.shape();
  shape.insert(shape.begin(), count);
  return temporary(DType::f32, shape);
}

Operand Job::packed(const Node& node, const std::string& form, DType dtype, const Shape& shape,
                    std::function<void(std::byte*)> pack) {
  return add_memory({.kind = Memory::Kind::constant,
                     .dtype = dtype,
                     .key = fmt::format("{} cuda {} {} {}", node.id, form, name_of(dtype), to_string(shape)),
                     .pack = std::move(pack)},
                    shape);
}

Operand Job::fault(std::string message) {
  return add_memory({.kind = Memory::Kind::pinned, .dtype = DType::i32, .fault = std::move(message)}, {});
}

int StepArguments::read(const Operand& operand) {
  step_.use.reads.push_back(operand.layout.buffer);
  step_.addresses.push_back({operand.layout.buffer, operand.layout.offset * size_of(operand.dtype)});
  return count() - 1;
}

int StepArguments::write(const Operand& operand) {
  step_.use.writes.push_back(operand.layout.buffer);
  step_.addresses.push_back({operand.layout.buffer, operand.layout.offset * size_of(operand.dtype)});
  return count() - 1;
}

Step StepArguments::finish(decltype(Step::call) call) && {
  step_.call = std::move(call);
  return std::move(step_);
}

DType storage_of(Precision precision) {
  switch (precision) {
    case Precision::fp16:
      return DType::f16;
    case Precision::bf16:
      return DType::bf16;
    case Precision::int8:
      return DType::u8;
    default:
      return DType::f32;
  }
}

}  // namespace strop::cuda
