#include "support/random_case.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "base/convert.h"
#include "base/half.h"
#include "graph/infer.h"

namespace strop {

std::int64_t RandomCase::between(std::int64_t low, std::int64_t high) {
  return std::uniform_int_distribution<std::int64_t>(low, high)(random_);
}

bool RandomCase::chance(double probability) {
  return std::bernoulli_distribution(probability)(random_);
}

std::int64_t RandomCase::one_of(const std::vector<std::int64_t>& choices) {
  return choices[between(0, std::ssize(choices) - 1)];
}

Tensor RandomCase::noise(const Shape& shape) {
  // Drawing from a pool keeps big cases quick in an unoptimised test.
  static const std::vector<float> pool = [] {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    std::vector<float> values(40009);
    std::ranges::generate(values, [&] { return normal(random); });
    return values;
  }();
  Tensor tensor(DType::f32, shape);
  float* values = tensor.values<float>().data();
  for (std::int64_t done = 0; done < tensor.size();) {
    const std::int64_t count = std::min(tensor.size() - done, between(500, 1000));
    std::memcpy(values + done, &pool[between(0, std::ssize(pool) - count)], count * sizeof(float));
    done += count;
  }
  for (std::int64_t i = 0; coarse_ && i < tensor.size(); ++i) {
    values[i] = from_bfloat16(to_bfloat16(values[i]));
  }
  return tensor;
}

Tensor RandomCase::integers(DType dtype, const Shape& shape, std::int64_t low, std::int64_t high) {
  const Tensor tensor(DType::i64, shape);
  std::ranges::generate(tensor.values<std::int64_t>(), [&] { return between(low, high); });
  return convert(tensor, dtype);
}

Shape RandomCase::shape(std::int64_t rank, std::int64_t most_elements) {
  Shape sizes;
  while (std::ssize(sizes) < rank) {
    sizes.push_back(
        std::min(one_of({1, 2, 2, 3, 3, 4, 5, 8, 13, 16, 17, 32, 47, 70, 300, 1100}), most_elements));
    most_elements /= sizes.back();
  }
  std::ranges::shuffle(sizes, random_);
  return sizes;
}

Value* RandomCase::input(const Tensor& tensor) {
  inputs.push_back(tensor);
  return graph.add_input(fmt::format("x{}", inputs.size()), {tensor.dtype(), to_dims(tensor.shape())});
}

Value* RandomCase::constant(const Tensor& tensor) {
  return graph.add_constant(tensor);
}

Value* RandomCase::strided_input(const Shape& shape) {
  if (shape.empty() || chance(0.6)) {
    return input(noise(shape));
  }
  op::Slice slice = {Dims(shape.size()), to_dims(shape), std::vector<std::int64_t>(shape.size(), 1)};
  slice.starts.back() = between(0, 3);
  Shape wider = shape;
  wider.back() += between(3, 20);
  return graph.add_node(slice, {input(noise(wider))})->output();
}

Value* RandomCase::with_epilogue(const Op& op, std::vector<Value*> op_inputs) {
  std::vector<Type> types;
  std::ranges::transform(op_inputs, std::back_inserter(types), &Value::type);
  const Shape shape = to_shape(infer(op, types).front().shape);
  Shape partial = shape;
  std::ranges::replace_if(
      partial, [&](std::int64_t) { return chance(0.5); }, 1);

  std::vector<std::pair<Function, Value*>> chain;
  const auto maybe = [&](double probability, Function function, const std::function<Value*()>& operand) {
    if (chance(probability)) {
      chain.emplace_back(function, operand());
    }
  };
  maybe(0.7, Function::add, [&] { return constant(noise({shape.back()})); });
  maybe(0.3, Function::add, [&] { return strided_input(shape); });
  maybe(0.4, Function::maximum, [&] { return constant(Tensor::of<float>({}, {-0.5F})); });
  maybe(0.1, Function::minimum, [&] { return constant(Tensor::of<float>({}, {1e3F})); });
  maybe(0.3, Function::multiply, [&] { return input(noise(partial)); });
  maybe(0.2, Function::prelu, [&] { return constant(noise({shape.back()})); });

  Program program = {.input_count = static_cast<int>(chain.size()) + 1};
  for (int index = 0; index < std::ssize(chain); ++index) {
    const int previous = index == 0 ? 0 : program.input_count + index - 1;
    program.instructions.push_back({chain[index].first, {previous, index + 1}});
    op_inputs.push_back(chain[index].second);
  }
  return graph.add_node(op, op_inputs, {}, program)->output();
}

void RandomCase::output(const Op& op, std::vector<Value*> op_inputs) {
  for (Value* result : graph.add_node(op, std::move(op_inputs))->outputs) {
    output(result);
  }
}

void RandomCase::output(Value* value) {
  if (value->dtype == DType::f32 && value->rank() > 0 && chance(0.4)) {
    Shape guard = to_shape(value->shape);
    guard.back() = between(1, 17);
    // The neighbours are computed first, so that nothing repairs them afterwards.
    Value* neighbour = input(noise(guard));
    const auto negated = [&] { return graph.add_node(op::Apply{Function::negate}, {neighbour})->output(); };
    Value* left = negated();
    Value* right = negated();
    const Node& node = *value->producer;
    if (node.outputs.size() == 1) {
      value = graph.add_node(node.op, node.inputs, {}, node.epilogue)->output();
    }
    value = graph.add_node(op::Concat{value->rank() - 1}, {left, value, right})->output();
  }
  graph.add_output(fmt::format("y{}", graph.outputs().size()), value);
}

std::vector<Tensor> run_plan(const Plan& plan, const Graph& graph, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs;
  std::vector<std::byte*> output_data;
  for (const Port& port : graph.outputs()) {
    outputs.emplace_back(port.value->dtype, to_shape(port.value->shape));
    output_data.push_back(outputs.back().data());
    std::fill_n(outputs.back().data(), outputs.back().byte_size(), std::byte{0xff});
  }
  std::vector<const std::byte*> input_data;
  std::ranges::transform(inputs, std::back_inserter(input_data), &Tensor::data);
  Workspace workspace;
  const std::unique_ptr<Execution> execution = plan.new_execution(workspace);
  execution->run(input_data, output_data, {});
  execution->run(input_data, output_data, {});
  return outputs;
}

void expect_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  ASSERT_EQ(actual.dtype(), expected.dtype());
  ASSERT_EQ(actual.shape(), expected.shape());
  if (expected.dtype() != DType::f32) {
    ASSERT_TRUE(std::equal(actual.data(), actual.data() + actual.byte_size(), expected.data()));
    return;
  }
  const float* got = actual.values<float>().data();
  const float* wanted = expected.values<float>().data();
  const std::int64_t size = expected.size();
  float largest = 1;
  for (std::int64_t i = 0; i < size; ++i) {
    const float magnitude = __builtin_fabsf(wanted[i]);
    largest = magnitude > largest && magnitude < HUGE_VALF ? magnitude : largest;
  }
  for (std::int64_t i = 0; i < size; ++i) {
    const bool close = __builtin_fabsf(got[i] - wanted[i]) <= tolerance * largest || got[i] == wanted[i];
    if (!close && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
      FAIL() << "element " << i << " is " << got[i] << ", not " << wanted[i];
    }
  }
}

}  // namespace strop
