#include "support/network.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "passes/optimize.h"
#include "reference/evaluate.h"

namespace strop::passes {
namespace {

Window window_of(Square square, const Value* image) {
  return Window(image->shape.size() - 2,
                {square.size, square.stride, square.dilation, square.pad, square.pad});
}

Shape kernel_shape(Square square, const Value* image, std::int64_t outputs, std::int64_t groups) {
  Shape shape(image->shape.size() - 2, square.size);
  shape.push_back(image->shape.back().value() / groups);
  shape.push_back(outputs);
  return shape;
}

/// The largest difference, as a share of the largest finite element or of 1. Infinities and NaNs must agree.
double difference(const Tensor& actual, const Tensor& expected) {
  const std::vector<double> got = to_vector<double>(actual);
  const std::vector<double> wanted = to_vector<double>(expected);
  double largest = 1;
  double worst = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (std::isfinite(wanted[i]) && std::isfinite(got[i])) {
      largest = std::max(largest, std::abs(wanted[i]));
      worst = std::max(worst, std::abs(got[i] - wanted[i]));
    } else if (got[i] != wanted[i] && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
      return INFINITY;
    }
  }
  return worst / largest;
}

void expect_same_ports(const std::vector<Port>& actual, const std::vector<Port>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(actual[i].name, expected[i].name);
    EXPECT_TRUE(actual[i].value->type() == expected[i].value->type()) << actual[i].name;
  }
}

void expect_same_answers(const Graph& optimized, const Graph& original, const std::vector<Tensor>& inputs,
                         double tolerance) {
  const std::vector<Tensor> expected = reference::evaluate_graph(original, inputs);
  const std::vector<Tensor> actual = reference::evaluate_graph(optimized, inputs);
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(actual[i].shape(), expected[i].shape());
    ASSERT_LE(difference(actual[i], expected[i]), tolerance) << "output " << i << " of\n"
                                                             << to_string(original) << "which became\n"
                                                             << to_string(optimized);
  }
}

}  // namespace

Network::Network(std::unique_ptr<Graph> graph, unsigned seed)
    : Builder(*graph, reference::evaluate), original_(std::move(graph)), random_engine_(seed) {}

Dim Network::symbol(std::int64_t value) {
  Dim size = Dim::size_symbol(fmt::format("n{}", bindings_.size()));
  bindings_[size.symbols().front()] = value;
  return size;
}

Value* Network::input(const Dims& shape, DType dtype) {
  return graph().add_input(fmt::format("x{}", graph().inputs().size()), {dtype, shape});
}

Tensor Network::random_tensor(const Shape& shape) {
  Tensor tensor(DType::f32, shape);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::ranges::generate(tensor.values<float>(), [&] { return uniform(random_engine_); });
  return tensor;
}

Value* Network::weights(const Shape& shape) {
  return constant(random_tensor(shape));
}

Value* Network::indices(const Shape& shape, const std::vector<std::int64_t>& elements) {
  return constant(Tensor::of(shape, elements));
}

Value* Network::pad(Value* x, const Dims& amounts, double fill) {
  return emit(op::Pad{amounts, amounts}, {x, scalar(fill, x->dtype)});
}

Value* Network::dense(Value* x, std::int64_t outputs) {
  return matmul(x, weights({x->shape.back().value(), outputs}));
}

Value* Network::biased(Value* x) {
  return add(x, weights({x->shape.back().value()}));
}

Value* Network::batch_norm(Value* x) {
  return biased(multiply(x, weights({x->shape.back().value()})));
}

Value* Network::conv(Value* x, std::int64_t outputs, Square window, std::int64_t groups) {
  return emit(op::Conv{window_of(window, x), groups}, {x, weights(kernel_shape(window, x, outputs, groups))});
}

Value* Network::conv_transpose(Value* x, std::int64_t outputs, Square window) {
  return emit(op::ConvTranspose{window_of(window, x)}, {x, weights(kernel_shape(window, x, outputs, 1))});
}

Value* Network::pool(Value* x, op::Pooling pooling, Square window) {
  return emit(op::Pool{pooling, window_of(window, x)}, {x});
}

Value* Network::planar_conv(Value* x, std::int64_t outputs, Square window) {
  return channels_first(biased(conv(channels_last(x), outputs, window)));
}

Layers Network::optimized(const std::vector<Value*>& outputs, double tolerance) {
  for (Value* output : outputs) {
    graph().add_output(fmt::format("y{}", graph().outputs().size()), output);
  }
  const Log log([this](std::string_view line) { log_ += fmt::format("{}\n", line); });
  result_ = optimize(specialize(graph(), {}, reference::evaluate), log);
  expect_same_ports(result_.inputs(), graph().inputs());
  expect_same_ports(result_.outputs(), graph().outputs());

  std::vector<Tensor> inputs;
  for (const Port& port : graph().inputs()) {
    // Rounding makes about half of the booleans false, and the integers -1, 0 and 1.
    Tensor numbers = random_tensor(to_shape(substitute(port.value->shape, bindings_)));
    for (float& number : numbers.values<float>()) {
      number = is_float(port.value->dtype) ? number : std::round(number);
    }
    inputs.push_back(convert(numbers, port.value->dtype));
  }
  for (const State& state : graph().states()) {
    inputs.push_back(state.initial);
  }
  expect_same_answers(result_, graph(), inputs, tolerance);
  return layers_of(result_);
}

Layers layers_of(const Graph& graph) {
  Layers layers;
  for (const Node* node : graph.nodes()) {
    const auto* elementwise = node->as<op::Elementwise>();
    const Program& program = elementwise != nullptr ? elementwise->program : node->epilogue;
    const std::string name(elementwise != nullptr ? "" : name_of(node->op));
    if (node->as<op::Reshape>() == nullptr) {
      layers.push_back(program.empty() ? name : fmt::format("{}({})", name, to_string(program)));
    }
  }
  return layers;
}

}  // namespace strop::passes
