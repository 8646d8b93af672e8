// Every scale here is a power of two, so that all the arithmetic is exact, and results must be equal.

#include <gtest/gtest.h>

#include <cmath>
#include <utility>

#include "base/convert.h"
#include "cpu/tactic_check.h"
#include "graph/infer.h"

namespace strop::cpu {
namespace {

Tensor random_codes(RandomCase& test, DType dtype, const Shape& shape) {
  const std::int64_t lowest = dtype == DType::i8 ? -128 : 0;
  const std::int64_t end = lowest + 255 * test.between(0, 1);
  // Codes that are all at one end of their range make the largest sums.
  return test.chance(0.1) ? test.integers(dtype, shape, end, end)
                          : test.integers(dtype, shape, lowest, lowest + 255);
}

/// An input of bytes that is often a slice of a wider one.
Value* pitched_codes(RandomCase& test, DType dtype, const Shape& shape) {
  Shape wider = shape;
  wider.back() += test.one_of({0, 0, 3, 16});
  Value* whole = test.input(random_codes(test, dtype, wider));
  const op::Slice slice = {Dims(shape.size()), to_dims(shape), std::vector<std::int64_t>(shape.size(), 1)};
  return wider == shape ? whole : test.graph.add_node(slice, {whole})->output();
}

DType either_byte(RandomCase& test, double chance_of_signed) {
  return test.chance(chance_of_signed) ? DType::i8 : DType::u8;
}

/// Writes programs like those that the passes give, and some that no kernel holds whole.
class RandomProgram {
 public:
  RandomProgram(RandomCase& test, Shape shape) : test_(test), shape_(std::move(shape)) {}

  /// Gives the type of the result.
  DType write(bool first_is_sums) {
    const Shape channels = {shape_.back()};
    if (first_is_sums) {
      const Tensor scale = powers_of_two(test_.chance(0.6) ? channels : Shape(), -12, -8);
      then(Function::multiply, {test_.chance(0.2) ? test_.input(scale) : test_.constant(scale)});
    }
    then(Function::add,
         {test_.constant(test_.integers(DType::f32, test_.chance(0.5) ? channels : Shape(), -40, 40))});
    for (std::int64_t stage = test_.between(0, 3); stage > 0; --stage) {
      if (test_.chance(0.4)) {
        then(Function::maximum, {number(0)});
      }
      if (test_.chance(stage == 1 ? 0.5 : 0.1)) {
        then(Function::abs, {});
      }
      then(Function::divide, {test_.constant(powers_of_two({}, -1, 1))});
      then(Function::round, {});
      then(Function::clamp, {number(-test_.between(0, 140)), number(test_.between(0, 140))});
      if (stage == 1) {
        then(Function::add, {number(test_.between(-5, 130))});
        return test_.chance(0.2) ? DType::f32 : either_byte(test_, 0.3);
      }
      then(Function::multiply, {test_.constant(powers_of_two({}, -2, 0))});
      if (test_.chance(0.3)) {
        then(Function::add, {test_.constant(test_.integers(DType::f32, channels, -9, 9))});
      }
      if (test_.chance(0.5)) {
        add_codes();
      }
      if (test_.chance(0.2)) {
        break;
      }
    }
    return test_.chance(0.7) ? DType::f32 : either_byte(test_, 0.5);
  }

  /// Input 0 is not among these.
  std::vector<Value*> inputs;

  Program program() const {
    Program result = {static_cast<int>(inputs.size()) + 1, instructions_};
    for (Instruction& instruction : result.instructions) {
      for (int& slot : instruction.operands) {
        slot = slot < 0 ? result.input_count - 1 - slot : slot;
      }
    }
    return result;
  }

 private:
  Value* number(std::int64_t value) { return test_.constant(test_.integers(DType::f32, {}, value, value)); }

  Tensor powers_of_two(const Shape& shape, int lowest, int highest) {
    Tensor powers = test_.integers(DType::f32, shape, lowest, highest);
    std::ranges::transform(powers.values<float>(), powers.values<float>().begin(),
                           [](float x) { return std::exp2(x); });
    return powers;
  }

  int slot_of(Value* input) {
    inputs.push_back(input);
    return static_cast<int>(inputs.size());
  }

  /// Until the inputs are counted, instruction i has the slot -1 - i.
  void then(Function function, const std::vector<Value*>& operands) {
    Instruction instruction = {function, {running_}};
    std::ranges::transform(operands, instruction.operands.begin() + 1, [&](Value* x) { return slot_of(x); });
    instructions_.push_back(instruction);
    running_ = -static_cast<int>(instructions_.size());
  }

  void add_codes() {
    const int sum = std::exchange(running_, slot_of(pitched_codes(test_, either_byte(test_, 0.2), shape_)));
    then(Function::add, {number(-test_.between(0, 255))});
    Value* const scale = test_.constant(powers_of_two({}, -2, 0));
    if (test_.chance(0.3)) {
      instructions_.push_back({Function::multiply_add, {running_, slot_of(scale), sum}});
    } else {
      then(Function::multiply, {scale});
      instructions_.push_back({Function::add, {running_, sum}});
    }
    running_ = -static_cast<int>(instructions_.size());
  }

  RandomCase& test_;
  Shape shape_;
  std::vector<Instruction> instructions_;
  int running_ = 0;
};

/// Bytes often go between others, so that a stray store shows.
void output_codes(RandomCase& test, Value* value) {
  if (value->dtype == DType::f32 || value->rank() == 0 || test.chance(0.6)) {
    test.output(value);
    return;
  }
  Shape guard = to_shape(value->shape);
  guard.back() = test.between(1, 17);
  Value* neighbour = test.input(test.integers(DType::f32, guard, 0, 100));
  const auto cast = [&] { return test.graph.add_node(op::Cast{value->dtype}, {neighbour})->output(); };
  Value* left = cast();
  Value* right = cast();
  const Node& node = *value->producer;
  value = test.graph.add_node(node.op, node.inputs, {}, node.epilogue)->output();
  test.output(test.graph.add_node(op::Concat{value->rank() - 1}, {left, value, right})->output());
}

/// An integer product of x and weights, with random zero points and a random epilogue.
Value* integer_layer(RandomCase& test, const Op& op, Value* x, Value* weights, std::int64_t outputs) {
  const bool on_floats = x->dtype == DType::f32;
  const Tensor zero_point = on_floats ? Tensor::zeros(DType::f32, {}) : random_codes(test, DType::u8, {});
  const std::int64_t middle = weights->dtype == DType::i8 ? 0 : 128;
  const Tensor weight_zero_points =
      test.chance(0.6) ? test.integers(weights->dtype, {}, middle, middle)
                       : random_codes(test, weights->dtype, test.chance(0.5) ? Shape{outputs} : Shape());
  std::vector<Value*> inputs = {
      x, weights, !on_floats && test.chance(0.3) ? test.input(zero_point) : test.constant(zero_point),
      test.constant(weight_zero_points)};
  if (test.chance(0.2)) {
    return test.graph.add_node(with_dtype(op, test.chance(0.7) ? DType::i32 : DType::f32), inputs)->output();
  }
  RandomProgram epilogue(test, to_shape(infer(op, types_of(inputs))[0].shape));
  const DType dtype = epilogue.write(true);
  inputs.insert(inputs.end(), epilogue.inputs.begin(), epilogue.inputs.end());
  return test.graph.add_node(with_dtype(op, dtype), inputs, {}, epilogue.program())->output();
}

/// A window of so many axes, and the shape of an image with these channels that is large enough for it.
std::pair<Window, Shape> window_over_image(RandomCase& test, std::int64_t rank, std::int64_t channels) {
  Window window;
  Shape image = {test.one_of({1, 1, 2, 3})};
  while (std::ssize(window) < rank) {
    const WindowAxis axis = {test.one_of({1, 2, 3, 3, rank == 3 ? 1 : 5}), test.one_of({1, 1, 2, 3}),
                             test.one_of({1, 1, 1, 2}), test.one_of({0, 0, 1, 2, 6}),
                             test.one_of({0, 0, 1, 2})};
    const std::int64_t least =
        (axis.size - 1) * axis.dilation + 1 - (axis.pad_before + axis.pad_after).value();
    image.push_back(std::max<std::int64_t>(least, 1) + test.between(0, rank == 1 ? 60 : 24 / rank / rank));
    window.push_back(axis);
  }
  image[rank] += rank == 2 && test.chance(0.3) ? 25 : 0;
  image.push_back(channels);
  return {window, image};
}

Value* integer_convolution(RandomCase& test, Value* x, const Window& window, std::int64_t groups,
                           std::int64_t outputs) {
  Shape shape;
  std::ranges::transform(window, std::back_inserter(shape), &WindowAxis::size);
  shape.insert(shape.end(), {x->shape.back().value() / groups, outputs});
  return integer_layer(test, op::IntegerConv{window, groups}, x,
                       test.constant(random_codes(test, either_byte(test, 0.7), shape)), outputs);
}

TEST(IntegerTactics, Convolve) {
  check_tactics(
      {"integer_direct"}, 150,
      [](RandomCase& test) {
        const std::int64_t groups = test.one_of({1, 1, 1, 2, 3, 8});
        const std::int64_t channels = groups * test.one_of({1, 3, 4, groups > 1 ? 2 : 21, 8});
        const auto [window, image] = window_over_image(test, test.one_of({1, 2, 2, 2, 3}), channels);
        const std::int64_t outputs =
            groups * test.one_of(groups > 1 ? Shape{1, 2, 5} : Shape{1, 8, 16, 24, 47, 70});
        output_codes(
            test, integer_convolution(test, pitched_codes(test, DType::u8, image), window, groups, outputs));
      },
      0);
}

TEST(IntegerTactics, ConvolveByWinograd) {
  if (std::ranges::none_of(supported_isas(), has_int16_dots)) {
    GTEST_SKIP() << "this processor lacks the instructions";
  }
  check_tactics(
      {"integer_winograd"}, 60,
      [](RandomCase& test) {
        const std::int64_t channels = test.one_of({1, 5, 16, 33, 224, 227, 450});
        const std::int64_t most = channels > 100 ? 6 : 24;
        const Window window = {{3, 1, 1, test.between(0, 2), test.between(0, 2)},
                               {3, 1, 1, test.between(0, 2), 1}};
        const Shape image = {test.one_of({1, 1, 2}), test.between(3, most), test.between(2, most), channels};
        const std::int64_t outputs = test.one_of({1, 9, 16, channels > 100 ? 3 : 70});
        output_codes(test,
                     integer_convolution(test, pitched_codes(test, DType::u8, image), window, 1, outputs));
      },
      0);
}

TEST(IntegerTactics, SumTheLargestTermsExactly) {
  check_tactics(
      {"integer_direct", "integer_winograd"}, 8,
      [seed = 0](RandomCase& test) mutable {
        const std::int64_t code = seed % 2 * 255;
        const std::int64_t weight = seed / 2 % 2 * 255 - 128;
        const std::int64_t channels = seed++ / 4 == 0 ? 224 : 449;
        test.output(op::IntegerConv{Window(2, {3, 1, 1, 1, 1})},
                    {test.input(test.integers(DType::u8, {1, 6, 6, channels}, code, code)),
                     test.constant(test.integers(DType::i8, {3, 3, channels, 2}, weight, weight)),
                     test.constant(test.integers(DType::u8, {}, 255 - code, 255 - code)),
                     test.constant(Tensor::zeros(DType::i8, {}))});
      },
      0);
}

TEST(IntegerTactics, ConvolveDepthwise) {
  check_tactics(
      {"integer_depthwise"}, 120,
      [](RandomCase& test) {
        const std::int64_t channels = test.one_of({1, 3, 8, 16, 24, 33});
        auto [window, image] = window_over_image(test, test.one_of({1, 2, 2, 2}), channels);
        if (test.chance(0.5)) {
          window.back() = {3, test.between(1, 2), 1, 1, 1};
        }
        output_codes(test, integer_convolution(test, pitched_codes(test, DType::u8, image), window, channels,
                                               channels));
      },
      0);
}

/// A product with weights that are constant and one matrix, or else neither.
void output_integer_product(RandomCase& test, DType dtype, bool batched) {
  const std::int64_t depth = test.one_of({1, 3, 4, 17, 32, 130});
  const std::int64_t columns = test.one_of({1, 5, 16, 33, 64, 100});
  const std::int64_t rows = dtype == DType::f32 ? test.between(1, 3) : test.one_of({1, 2, 5, 7, 13, 50, 110});
  const bool transposed = test.chance(0.5);
  const Shape left = {test.one_of({1, 2}), 1, rows, depth};
  Shape right = transposed ? Shape{columns, depth} : Shape{depth, columns};
  if (batched) {
    right.insert(right.begin(), test.one_of({1, 2}));
  }
  Value* x = dtype == DType::f32 ? test.input(test.integers(dtype, left, -99, 99))
                                 : pitched_codes(test, dtype, left);
  const DType stored = either_byte(test, 0.5);
  Value* weights =
      batched ? pitched_codes(test, stored, right) : test.constant(random_codes(test, stored, right));
  output_codes(test, integer_layer(test, op::IntegerMatMul{transposed}, x, weights, columns));
}

TEST(IntegerTactics, MultiplyByWeights) {
  check_tactics(
      {"integer_direct"}, 80, [](RandomCase& test) { output_integer_product(test, DType::u8, false); }, 0);
}

TEST(IntegerTactics, MultiplyActivations) {
  check_tactics(
      {"integer_batched"}, 80, [](RandomCase& test) { output_integer_product(test, DType::u8, true); }, 0);
}

TEST(IntegerTactics, MultiplyFloatsByBytes) {
  check_tactics(
      {"integer_weights"}, 60, [](RandomCase& test) { output_integer_product(test, DType::f32, false); }, 0);
}

TEST(IntegerTactics, PoolMaxima) {
  check_tactics(
      {"integer_pool"}, 60,
      [](RandomCase& test) {
        const auto [window, image] =
            window_over_image(test, test.between(1, 2), test.one_of({1, 5, 16, 24, 64, 70}));
        const op::Pool pool = {op::Pooling::maximum, window};
        output_codes(test, test.graph.add_node(pool, {pitched_codes(test, DType::u8, image)})->output());
      },
      0);
}

TEST(IntegerTactics, RunPrograms) {
  check_tactics(
      {"integer_elementwise", "integer_table"}, 150,
      [](RandomCase& test) {
        const Shape shape = test.shape(test.between(1, 4));
        RandomProgram chain(test, shape);
        const DType dtype = chain.write(false);
        std::vector<Value*> inputs = {test.chance(0.3)
                                          ? test.input(test.integers(DType::f32, shape, -300, 300))
                                          : pitched_codes(test, either_byte(test, 0.5), shape)};
        inputs.insert(inputs.end(), chain.inputs.begin(), chain.inputs.end());
        output_codes(test,
                     test.graph.add_node(op::IntegerElementwise{chain.program(), dtype}, inputs)->output());
      },
      0);
}

TEST(IntegerTactics, RunInChainsOfBands) {
  check_tactics(
      {"integer_d"}, 8,
      [](RandomCase& test) {
        const Window padded(2, {3, 1, 1, 1, 1});
        Value* x =
            test.input(random_codes(test, DType::u8, {test.between(1, 2), test.between(30, 50), 30, 8}));
        for (const bool depthwise : {false, true, false}) {
          const std::int64_t channels = x->shape.back().value();
          Value* y = nullptr;
          while (y == nullptr || y->dtype != DType::u8) {
            y = depthwise ? integer_convolution(test, x, padded, channels, channels)
                          : integer_convolution(test, x, Window(2), 1, 16);
          }
          x = y;
        }
        test.output(x);
        test.graph.remove_unused();
      },
      0);
}

}  // namespace
}  // namespace strop::cpu
