// Quantisation that training simulated, which stays float arithmetic, and weights stored as integers.

#include <cmath>
#include <limits>

#include "base/convert.h"
#include "import/tensorflow/call.h"

namespace strop::tensorflow {
namespace {

/// The least and the greatest integer of a representation.
struct Levels {
  double lowest = 0;
  double highest = 0;
};

Levels levels_of(std::int64_t bits, bool is_signed, bool is_narrow) {
  require(bits >= 1 && bits <= 32, "{} bits are not supported", bits);
  const double count = std::ldexp(1.0, static_cast<int>(bits));
  const double lowest = is_signed ? -count / 2 : 0;
  return {is_narrow ? lowest + 1 : lowest, lowest + count - 1};
}

Value* round_half_up(Builder& b, Value* x) {
  return b.apply(Function::floor, b.add(x, 0.5));
}

Value* limited(Builder& b, Value* x, Value* low, Value* high) {
  return b.emit(op::Apply{Function::clamp}, {x, low, high});
}

/// A range for each position along the attribute `axis`, where there is one, shaped to broadcast against x.
Value* along_axis(Call& call, Value* bound) {
  const std::int64_t axis = call.integer("axis", -1);
  const int rank = call.input(0)->rank();
  Dims shape(axis == -1 ? 0 : rank - normalize_axis(axis, rank), 1);
  if (!shape.empty()) {
    shape.front() = product(bound->shape);
  }
  return call.builder().reshape(bound, shape);
}

/// Rounds to evenly spaced levels of a range, which first moves so that zero is one of them.
Value* fake_quantize(Call& call, Value* low, Value* high) {
  Builder& b = call.builder();
  const Levels levels = levels_of(call.integer("num_bits", 8), false, call.flag("narrow_range"));
  Value* width = b.subtract(high, low);
  Value* is_empty = b.apply(Function::equal, width, 0.0);
  Value* one = b.scalar(1, width->dtype);
  width = b.select(is_empty, one, width);
  Value* step = b.divide(width, levels.highest - levels.lowest);
  Value* zero = round_half_up(
      b, b.clamp(b.subtract(levels.lowest, b.divide(low, step)), levels.lowest, levels.highest));
  Value* inverse_step = b.divide(levels.highest - levels.lowest, width);

  // A range without width gives zeros.
  step = b.select(is_empty, b.scalar(0, step->dtype), step);
  Value* least = b.multiply(b.subtract(levels.lowest, zero), step);
  Value* greatest = b.multiply(b.subtract(levels.highest, zero), step);
  Value* shifted = b.subtract(limited(b, call.input(0), least, greatest), least);
  return b.add(b.multiply(round_half_up(b, b.multiply(shifted, inverse_step)), step), least);
}

Outputs fake_quantize_by_attributes(Call& call) {
  Builder& b = call.builder();
  return fake_quantize(call, b.scalar(call.number("min", -6), DType::f32),
                       b.scalar(call.number("max", 6), DType::f32));
}

Outputs fake_quantize_by_inputs(Call& call) {
  return fake_quantize(call, call.input(1), call.input(2));
}

/// The extreme of x, apart from the attribute `axis`.
Value* observed_bound(Call& call, op::Reduction reduction) {
  Value* x = call.input(0);
  Integers axes;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (axis != call.integer("axis", -1)) {
      axes.push_back(axis);
    }
  }
  return call.builder().reduce(reduction, x, axes, true);
}

/// Rounds to the levels of the finest scale that holds the range, with no zero point.
Outputs quantize_and_dequantize(Call& call) {
  Builder& b = call.builder();
  const bool bits_are_input = call.operands().size() > 3;
  const std::int64_t bits = bits_are_input ? call.constant(3, "num_bits") : call.integer("num_bits", 8);
  const bool is_signed = call.flag("signed_input", true);
  const Levels levels = levels_of(bits, is_signed, call.flag("narrow_range") && is_signed);
  const bool is_given = call.flag("range_given", bits_are_input);
  Value* low = is_given ? along_axis(call, call.input(1)) : observed_bound(call, op::Reduction::minimum);
  Value* high = is_given ? along_axis(call, call.input(2)) : observed_bound(call, op::Reduction::maximum);

  const auto scale_for = [&](Value* bound, double level) {
    Value* has_sign_of_level = b.apply(Function::less, 0.0, b.multiply(bound, level));
    return b.select(has_sign_of_level, b.divide(level, bound),
                    b.scalar(std::numeric_limits<float>::max(), bound->dtype));
  };
  Value* scale = b.apply(Function::minimum, scale_for(low, levels.lowest), scale_for(high, levels.highest));
  Value* scaled = b.clamp(b.multiply(call.input(0), scale), levels.lowest, levels.highest);
  const bool rounds_up = call.choice<bool>("round_mode", {{"HALF_TO_EVEN", false}, {"HALF_UP", true}});
  return b.divide(rounds_up ? round_half_up(b, scaled) : b.apply(Function::round, scaled), scale);
}

Outputs dequantize(Call& call) {
  enum class Mode : std::uint8_t { min_combined, min_first, scaled };
  const Mode mode = call.choice<Mode>(
      "mode",
      {{"MIN_COMBINED", Mode::min_combined}, {"MIN_FIRST", Mode::min_first}, {"SCALED", Mode::scaled}});
  Builder& b = call.builder();
  const DType stored = call.input(0)->dtype;
  const bool is_narrow = call.flag("narrow_range") && mode == Mode::scaled;
  const Levels levels =
      levels_of(static_cast<std::int64_t>(8 * size_of(stored)), !is_unsigned(stored), is_narrow);
  Value* x = b.cast(call.input(0), DType::f32);
  Value* low = along_axis(call, call.input(1));
  Value* high = along_axis(call, call.input(2));
  const DType dtype = call.dtype("dtype", DType::f32);

  if (mode == Mode::scaled) {
    Value* step = b.divide(high, levels.highest);
    if (!is_unsigned(stored)) {
      step = b.apply(Function::maximum, step, b.divide(low, levels.lowest));
    }
    return b.cast(b.multiply(x, step), dtype);
  }
  Value* step = b.divide(b.subtract(high, low), levels.highest - levels.lowest);
  if (mode == Mode::min_first) {
    Value* on_a_level = b.multiply(b.apply(Function::round, b.divide(low, step)), step);
    low = b.select(b.apply(Function::equal, step, 0.0), low, on_a_level);
  }
  return b.cast(b.add(b.multiply(b.subtract(x, levels.lowest), step), low), dtype);
}

}  // namespace

std::vector<Operation> quantization_operations() {
  return {
      {"Dequantize", dequantize},
      {"FakeQuantWithMinMaxArgs", fake_quantize_by_attributes},
      {"FakeQuantWithMinMaxVars", fake_quantize_by_inputs},
      {"FakeQuantWithMinMaxVarsPerChannel", fake_quantize_by_inputs},
      {"QuantizeAndDequantizeV2", quantize_and_dequantize},
      {"QuantizeAndDequantizeV3", quantize_and_dequantize},
      {"QuantizeAndDequantizeV4", quantize_and_dequantize},
  };
}

}  // namespace strop::tensorflow
