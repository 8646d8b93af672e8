// The vector functions, programs of them, and element-wise work on other types.

#include <gtest/gtest.h>

#include <bit>
#include <cfloat>
#include <cmath>

#include "base/convert.h"
#include "cpu/kernels/elementwise.h"
#include "cpu/tactic_check.h"
#include "reference/evaluate.h"

namespace strop::cpu {
namespace {

const std::vector<float> kSpecialFloats = {
    0.0F,     -0.0F,   1,       -1,       2,       -2,        3,          0.5F,    -0.5F,
    1.5F,     2.5F,    -2.5F,   88.5F,    -87,     200,       -200,       0x1p23F, 0x1p31F,
    -0x1p31F, 0x1p63F, FLT_MAX, -FLT_MAX, FLT_MIN, HUGE_VALF, -HUGE_VALF, NAN};

/// The special values, floats of every magnitude, and a close look at where networks work.
Tensor float_sweep() {
  std::vector<float> values = kSpecialFloats;
  for (std::uint32_t bits = std::bit_cast<std::uint32_t>(FLT_MIN); bits < 0x7F800000; bits += 400'009) {
    values.insert(values.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  for (int i = -5000; i < 5000; ++i) {
    values.push_back(static_cast<float>(i) * 0.00237F);
  }
  return Tensor::of({std::ssize(values)}, values);
}

/// Every pair of special values, and then noise, as operand `index` of a function.
Tensor operand_sweep(int index) {
  const auto count = std::ssize(kSpecialFloats);
  Tensor values = RandomCase(index).noise({count * count + 3001});
  for (std::int64_t i = 0; i < count * count; ++i) {
    values.values<float>()[i] = kSpecialFloats[index == 0 ? i / count : (i + index * 7) % count];
  }
  return values;
}

/// What math.h promises: a few units in the last place, or less where it says so.
double error_bound(Function function, double x, double result) {
  const double last_places = 4 * FLT_EPSILON * std::abs(result) + 2 * FLT_MIN;
  switch (function) {
    case Function::sin:
    case Function::cos:
      return 2e-7;
    case Function::sigmoid:
      return last_places + (x < 0 && result > 0 ? 1e-7 * -x * result : 0);
    case Function::silu:
    case Function::gelu:
    case Function::gelu_tanh:
    case Function::hard_swish:
      return last_places + 1e-7 * std::abs(x);
    case Function::multiply_add:
      return last_places + 1e-6;
    case Function::power:
      return 8 * last_places;
    default:
      return last_places;
  }
}

bool is_bit_function(Function function) {
  return function == Function::bit_not ||
         (function >= Function::bit_and && function <= Function::shift_right);
}

void check_function(Function function, Isa isa) {
  const int count = arity(function);
  std::vector<Tensor> operands;
  BlockOperation block;
  for (int i = 0; i < count; ++i) {
    operands.push_back(count == 1 ? float_sweep() : operand_sweep(i));
    block.operands[i].data = operands[i].values<float>().data();
  }
  const Program program = {count, {{function, {0, count > 1 ? 1 : 0, count > 2 ? 2 : 0}}}};
  const Tensor expected = reference::evaluate(op::Elementwise{program}, operands)[0];
  std::vector<float> results(expected.size());
  block.rows = 1;
  block.columns = expected.size();
  block.result = results.data();
  kernels<ElementwiseKernels>(isa).kernel_for(function)(block);

  float* wanted = expected.values<float>().data();
  for (std::int64_t i = 0; i < block.columns; ++i) {
    const float x = block.operands[0].data[i];
    const float y = block.operands[count > 1 ? 1 : 0].data[i];
    // Only a NaN in the first operand is promised to pass through these.
    const bool bounds =
        function == Function::minimum || function == Function::maximum || function == Function::clamp;
    // Without a fused instruction, the product is rounded, and may overflow, by itself.
    if (function == Function::multiply_add && isa == Isa::sse4) {
      wanted[i] = x * y + block.operands[2].data[i];
    }
    const bool agree =
        results[i] == wanted[i] ||
        (std::isnan(wanted[i]) && (std::isnan(results[i]) || (bounds && !std::isnan(x)))) ||
        (std::isfinite(wanted[i]) && std::abs(results[i] - wanted[i]) <= error_bound(function, x, wanted[i]));
    ASSERT_TRUE(agree) << name_of(function) << " of " << x << ", " << y << " on " << name_of(isa) << " is "
                       << results[i] << ", not " << wanted[i];
  }
}

TEST(VectorFunctions, StayWithinTheirBounds) {
  for (const Isa isa : supported_isas()) {
    for (int index = 0; index <= static_cast<int>(Function::multiply_add); ++index) {
      if (!is_bit_function(static_cast<Function>(index))) {
        check_function(static_cast<Function>(index), isa);
      }
    }
  }
}

/// A shape that broadcasts to this one.
Shape narrowed(RandomCase& test, Shape shape) {
  if (test.chance(0.4)) {
    return shape;
  }
  for (std::int64_t& size : shape) {
    size = test.chance(0.5) ? 1 : size;
  }
  shape.erase(shape.begin(), shape.begin() + test.between(0, std::ssize(shape)));
  return shape;
}

TEST(Elementwise, RunsRandomProgramsUnderBroadcasts) {
  check_tactics({"elementwise"}, 400, [](RandomCase& test) {
    const Function functions[] = {
        Function::abs,      Function::tanh,    Function::sigmoid, Function::add,   Function::subtract,
        Function::multiply, Function::maximum, Function::prelu,   Function::clamp, Function::multiply_add};
    const Shape shape = test.shape(test.between(0, 4), test.chance(0.05) ? 40'000 : 3000);
    Program program = {static_cast<int>(test.between(1, 5))};
    std::vector<Value*> inputs;
    while (std::ssize(inputs) < program.input_count) {
      const Shape own = narrowed(test, shape);
      inputs.push_back(test.chance(0.3) ? test.constant(test.noise(own)) : test.strided_input(own));
    }
    for (std::int64_t left = test.between(1, 8); left > 0; --left) {
      const std::int64_t slots = program.input_count + std::ssize(program.instructions);
      Instruction instruction = {functions[test.between(0, std::ssize(functions) - 1)]};
      for (int operand = 0; operand < arity(instruction.function); ++operand) {
        instruction.operands[operand] =
            static_cast<int>(test.chance(0.3) ? slots - 1 : test.between(0, slots - 1));
      }
      program.instructions.push_back(instruction);
    }
    test.output(op::Elementwise{program}, inputs);
  });
}

/// Small numbers, so that some are equal, and the ends of the type's range.
Value* numbers(RandomCase& test, DType dtype, const Shape& shape) {
  const Tensor values = test.chance(0.5) ? test.integers(DType::f32, shape, -3, 3) : test.noise(shape);
  const float scale = test.chance(0.5) ? 1 : 150;
  for (float& value : values.values<float>()) {
    value =
        test.chance(0.1) ? kSpecialFloats[test.between(0, std::ssize(kSpecialFloats) - 1)] : value * scale;
  }
  return test.input(convert(values, dtype));
}

DType one_of(RandomCase& test, const std::vector<DType>& dtypes) {
  return dtypes[test.between(0, std::ssize(dtypes) - 1)];
}

TEST(TypedElementwise, AppliesFunctionsToIntegersBooleansAndComparisons) {
  check_tactics(
      {"typed"}, 600,
      [](RandomCase& test) {
        const auto function =
            static_cast<Function>(test.chance(0.1) ? test.between(0, 1)
                                                   : test.between(static_cast<int>(Function::is_nan),
                                                                  static_cast<int>(Function::clamp)));
        DType dtype = one_of(test, {DType::i32, DType::i64, DType::u8, DType::boolean});
        if (function == Function::atan2 ||
            (test.chance(0.4) && (gives_boolean(function) || function == Function::select))) {
          dtype = DType::f32;
        }
        const Shape shape = test.shape(test.between(0, 3), test.chance(0.05) ? 8000 : 300);
        std::vector<Value*> operands;
        operands.reserve(arity(function));
        for (int i = 0; i < arity(function); ++i) {
          operands.push_back(numbers(test, function == Function::select && i == 0 ? DType::boolean : dtype,
                                     narrowed(test, shape)));
        }
        test.output(op::Apply{function}, operands);
      },
      0);
}

TEST(TypedElementwise, Casts) {
  check_tactics(
      {"typed"}, 400,
      [](RandomCase& test) {
        const std::vector<DType> dtypes = {DType::f32, DType::f32, DType::f16, DType::i8,
                                           DType::u8,  DType::i32, DType::i64, DType::boolean};
        test.output(op::Cast{one_of(test, dtypes)},
                    {numbers(test, one_of(test, dtypes), test.shape(2, 400))});
      },
      0);
}

TEST(TypedElementwise, QuantizesAndDequantizes) {
  check_tactics(
      {"typed"}, 100,
      [](RandomCase& test) {
        const Shape shape = test.shape(test.between(1, 3), 2000);
        const Shape parameters = narrowed(test, shape);
        const DType dtype = one_of(test, {DType::i8, DType::u8, DType::i32});
        Value* scale = test.input(test.integers(DType::f32, parameters, 1, 4));
        Value* zero_point = test.input(test.integers(dtype, parameters, 0, 100));
        test.output(op::Quantize{}, {numbers(test, DType::f32, shape), scale, zero_point});
        test.output(op::Dequantize{}, {numbers(test, dtype, shape), scale, zero_point});
      },
      1e-7);
}

}  // namespace
}  // namespace strop::cpu
