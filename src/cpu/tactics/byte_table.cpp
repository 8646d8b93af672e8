#include "cpu/tactics/byte_table.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "cpu/tactics/programs.h"
#include "graph/query.h"
#include "reference/evaluate.h"

namespace strop::cpu {
namespace {

/// The results of the first instructions that need nothing but input 0 and constant scalars.
std::vector<Tensor> tabulated_results(const Program& program, const Tensor& first,
                                      std::span<Value* const> others) {
  std::vector<std::optional<Tensor>> slots = {first};
  for (const Value* input : others) {
    const bool is_scalar = scalar_of(input) && input->dtype == DType::f32;
    slots.push_back(is_scalar ? std::optional(input->constant->reshaped({})) : std::nullopt);
  }
  std::vector<Tensor> results;
  for (const Instruction& instruction : program.instructions) {
    std::vector<Tensor> operands = {first};  // which gives the result its shape
    for (const int slot : operands_of(instruction)) {
      if (!slots[slot]) {
        return results;
      }
      operands.push_back(*slots[slot]);
    }
    const op::Elementwise step = {program_applying(instruction.function, 1)};
    results.push_back(reference::evaluate(step, operands).front());
    slots.emplace_back(results.back());
  }
  return results;
}

/// Whether the instructions after the first `done` need no earlier result than the last of those.
bool hands_over_one_value(const Program& program, int done) {
  for (int index = 0; index + 1 < done; ++index) {
    if (is_read_from(program, done, program.input_count + index)) {
      return false;
    }
  }
  return !is_read_from(program, done, 0);
}

}  // namespace

std::optional<ByteTable> ByteTable::of(const Program& program, const std::vector<float>& values,
                                       std::span<Value* const> others, DType result) {
  const std::vector<Tensor> results = tabulated_results(program, Tensor::of({kSize}, values), others);
  ByteTable table = {static_cast<int>(results.size())};
  if (!results.empty() && results.size() == program.instructions.size() && is_byte(result)) {
    const Tensor bytes = convert(results.back(), result);
    std::copy_n(reinterpret_cast<const std::uint8_t*>(bytes.data()), kSize, table.entries.begin());
    table.is_complete = true;
    return table;
  }
  for (; table.instructions > 0; --table.instructions) {
    const std::span<const float> numbers = results[table.instructions - 1].values<const float>();
    const float lowest = std::ranges::min(numbers);
    const auto fits = [=](float x) {
      return x == std::round(x) && x - lowest < kSize && std::abs(x) < 0x1p20F;
    };
    if (std::ranges::all_of(numbers, fits) && hands_over_one_value(program, table.instructions)) {
      table.offset = static_cast<std::int32_t>(lowest);
      std::ranges::transform(numbers, table.entries.begin(),
                             [=](float x) { return static_cast<std::uint8_t>(x - lowest); });
      return table;
    }
  }
  return std::nullopt;
}

}  // namespace strop::cpu
