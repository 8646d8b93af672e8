#include "calibrate/quantize.h"

#include <cmath>

#include "base/convert.h"
#include "passes/optimize.h"
#include "reference/evaluate.h"
#include "support/network.h"

namespace strop {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// What 8 bits cost a few layers.
constexpr double kUsualError = 0.025;

GraphRunner by_reference(std::shared_ptr<const Graph> graph) {
  return [graph = std::move(graph)](std::span<const Tensor> inputs) {
    return reference::evaluate_graph(*graph, {inputs.begin(), inputs.end()});
  };
}

/// A network of one input and one output.
class Quantize : public testing::Test, protected passes::Network {
 protected:
  Value* named(const std::string& name, Value* x) {
    set_sources({name});
    return x;
  }

  /// Uniform in [0, 1], before `shape_sample` has its say.
  Tensor sample() {
    const Value* x = graph().inputs()[0].value;
    Shape shape;
    for (const Dim& size : x->shape) {
      shape.push_back(value_of(size));
    }
    const Tensor tensor(DType::f32, shape);
    std::ranges::generate(tensor.values<float>(),
                          [&] { return std::uniform_real_distribution<float>()(random_engine()); });
    shape_sample(tensor.values<float>());
    return convert(tensor, x->dtype);
  }

  Calibration calibrated(Value* output, int count = 8) {
    graph().add_output("y", output);
    return calibrate(
        graph(), [&] { return count-- > 0 ? std::optional(Sample{sample()}) : std::nullopt; }, by_reference);
  }

  /// Relative, on a sample that calibration has not seen, and after the passes.
  double error_of(const Quantized& quantized) {
    verify(quantized.graph);
    const Tensor x = sample();
    const Graph optimized = optimize(specialize(quantized.graph, {}, nullptr));
    const std::vector<double> expected = to_vector<double>(reference::evaluate_graph(graph(), {x})[0]);
    const std::vector<double> actual = to_vector<double>(reference::evaluate_graph(optimized, {x})[0]);
    double error = 0;
    double norm = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      error += std::pow(actual.at(i) - expected[i], 2);
      norm += std::pow(expected[i], 2);
    }
    return std::sqrt(error / norm);
  }

  /// Two channels-first blocks after a stem with a pool.
  Value* residual_network() {
    Value* x = relu(planar_conv(named("stem", input({1, 3, 16, 16})), 8, {3, 1, 1}));
    x = channels_first(pool(channels_last(named("pool", x)), op::Pooling::maximum, {2, 2}));
    for (const std::string block : {"a", "b"}) {
      Value* const branch = multiply(planar_conv(named(block, x), 8, {3, 1, 1}), 0.2);
      x = relu(add(x, named(block + " sum", branch)));
    }
    return planar_conv(named("head", x), 4);
  }

  std::function<void(std::span<float>)> shape_sample = [](std::span<float>) {};
};

std::vector<std::string> layers_in_int8(const Quantized& quantized) {
  std::vector<std::string> names;
  for (const QuantizedLayer& layer : quantized.layers) {
    if (layer.in_int8) {
      names.push_back(layer.name);
    }
  }
  return names;
}

/// Those that read what a layer computed, rather than bytes or what was made of them.
std::vector<std::string> sums_of_floats(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node* node : graph.nodes()) {
    if (node->name().ends_with("sum") && name_of(node->op) == "add") {
      const Node* source = node->inputs[0]->producer;
      while (source->as<op::Transpose>() != nullptr || name_of(source->op) == "multiply") {
        source = source->inputs[0]->producer;
      }
      if (source->as<op::Dequantize>() == nullptr) {
        names.push_back(node->name());
      }
    }
  }
  return names;
}

/// The type that each node of this kind gives.
template <class T>
std::vector<DType> types_from(const Graph& graph) {
  std::vector<DType> types;
  for (const Node* node : graph.nodes()) {
    if (node->as<T>() != nullptr) {
      types.push_back(node->output()->dtype);
    }
  }
  return types;
}

TEST_F(Quantize, KeepsAResidualNetworkInBytes) {
  const Quantized quantized = quantize(graph(), calibrated(residual_network()));
  EXPECT_THAT(layers_in_int8(quantized), ElementsAre("stem", "a", "b", "head"));
  EXPECT_THAT(sums_of_floats(quantized.graph), ElementsAre());
  EXPECT_THAT(types_from<op::Pool>(quantized.graph), ElementsAre(DType::u8));
  EXPECT_EQ(quantized.layers[0].multiply_adds, 16 * 16 * 8 * 27);
  EXPECT_LT(error_of(quantized), kUsualError);
}

TEST_F(Quantize, GivesFloatsToLayersThatAreLeftOut) {
  const Calibration calibration = calibrated(residual_network());
  const Quantized some = quantize(graph(), calibration, {"stem", "b"});
  EXPECT_THAT(layers_in_int8(some), ElementsAre("a", "head"));
  EXPECT_THAT(sums_of_floats(some.graph), ElementsAre("b sum"));
  EXPECT_LT(error_of(quantize(graph(), calibration, {"stem", "a", "b", "head"})), 1e-5);
}

TEST_F(Quantize, LeavesOutputsUnrounded) {
  Value* const x = relu(conv(named("first", input({1, 4, 4, 3})), 8));
  graph().add_output("features", x);
  const Calibration calibration = calibrated(conv(named("second", x), 8));
  EXPECT_LT(error_of(quantize(graph(), calibration, {"first"})), 1e-5);
}

TEST_F(Quantize, JoinsPadsAndEnlargesBytes) {
  Value* const x = input({1, 6, 6, 4});
  Value* const small = pool(relu(conv(named("left", x), 4)), op::Pooling::maximum, {2, 2});
  Value* const large = emit(op::Resize{{{1}, {6}, {6}, {4}}}, {small});
  Value* const joined = pad(concat({large, conv(named("right", x), 4)}, 3), {0, 1, 1, 0});
  const Quantized quantized = quantize(graph(), calibrated(conv(named("last", joined), 4, {3}, 2)));
  EXPECT_THAT(types_from<op::Resize>(quantized.graph), ElementsAre(DType::u8));
  EXPECT_THAT(types_from<op::Concat>(quantized.graph), ElementsAre(DType::u8));
  EXPECT_THAT(types_from<op::Pad>(quantized.graph), ElementsAre(DType::u8));
  EXPECT_LT(error_of(quantized), kUsualError);
}

TEST_F(Quantize, ServesEveryShapeOfProduct) {
  Value* const x = named("attention", input({symbol(2), symbol(9), 16}));
  Value* const sum = add(dense(x, 12), emit(op::MatMul{true}, {x, weights({12, 16})}));
  const Quantized quantized =
      quantize(graph(), calibrated(matmul(named("scores", sum), transpose(sum, {0, 2, 1}))));
  EXPECT_THAT(layers_in_int8(quantized), ElementsAre("attention", "attention#2"));
  EXPECT_EQ(quantized.layers[1].source, "attention");
  EXPECT_THAT(types_from<op::Quantize>(quantized.graph), ElementsAre(DType::u8));
  EXPECT_LT(error_of(quantized), kUsualError);
}

TEST_F(Quantize, ServesHalfPrecisionModels) {
  Value* const x = named("dense", input({8, 16}, DType::f16));
  const Quantized quantized = quantize(graph(), calibrated(matmul(x, cast(weights({16, 8}), DType::f16))));
  EXPECT_THAT(layers_in_int8(quantized), ElementsAre("dense"));
  EXPECT_LT(error_of(quantized), kUsualError);
}

TEST_F(Quantize, EvensOutAChannelThatDrownsTheOthers) {
  std::vector<float> factors(16, 1);
  factors[5] = 300;
  Value* const loud = constant(Tensor::of({16, 1, 1}, factors));
  Value* const x = named("layer", multiply(input({1, 16, 6, 6}), loud));
  Value* const kernel = divide(weights({16, 16}), reshape(loud, {16, 1}));
  Value* const y = emit(op::Conv{Window(2)}, {channels_last(x), reshape(kernel, {1, 1, 16, 16})});
  Calibration calibration = calibrated(add(named("sum", channels_first(y)), divide(add(x, 0.0), loud)));

  const Quantized quantized = quantize(graph(), calibration);
  EXPECT_TRUE(quantized.layers[0].equalized);
  EXPECT_LT(error_of(quantized), kUsualError);
  calibration.layers["layer"].channels = {};
  EXPECT_GT(error_of(quantize(graph(), calibration)), 10 * kUsualError);
}

TEST_F(Quantize, PredictsALayersError) {
  shape_sample = [](std::span<float> x) { std::ranges::for_each(x, [](float& value) { value -= 0.5F; }); };
  const Quantized quantized = quantize(graph(), calibrated(dense(input({64, 64}), 64)));
  EXPECT_NEAR(quantized.layers[0].expected_error / error_of(quantized), 1, 0.1);
}

TEST_F(Quantize, MakesUpForTheMeanOfRoundedWeights) {
  // Exact in bytes, so that all the error is the weights'.
  shape_sample = [](std::span<float> x) {
    std::ranges::for_each(x, [](float& value) { value = value < 0.5F ? 250 : 255; });
  };
  Calibration calibration = calibrated(dense(input({32, 64}), 16));
  const double corrected = error_of(quantize(graph(), calibration));
  calibration.layers.begin()->second.channels = {};
  EXPECT_LT(corrected, error_of(quantize(graph(), calibration)) / 20);
}

TEST_F(Quantize, CancelsRoundingAcrossAWindowOnSmoothPictures) {
  // Four channels, each of them flat, and exact in bytes.
  shape_sample = [](std::span<float> x) {
    for (std::size_t i = 0; i < x.size(); ++i) {
      x[i] = i < 4 ? std::round(255 * x[i]) : x[i % 4];
    }
  };
  Calibration calibration = calibrated(conv(input({1, 7, 7, 4}), 64, {7}));
  Activation& input = calibration.layers.begin()->second;
  input = {.range = {0, 255}, .correlation = input.correlation};
  const double with_feedback = error_of(quantize(graph(), calibration));
  input.correlation = 0;
  EXPECT_LT(with_feedback, error_of(quantize(graph(), calibration)) / 2);
}

TEST_F(Quantize, LeavesInFloatWhatBytesCannotHold) {
  Value* const x = input({4, 2});
  Value* const dead = dense(named("dead", relu(multiply(x, -1.0))), 2);
  Value* const infinite = dense(named("infinite input", divide(x, 0.0)), 2);
  Value* const masked =
      matmul(named("infinite weight", x), constant(Tensor::of<float>({2, 2}, {1, 2, 3, -INFINITY})));
  Value* const zeros = matmul(named("zero weights", x), constant(Tensor::zeros(DType::f32, {2, 2})));
  const Quantized quantized = quantize(graph(), calibrated(concat({dead, infinite, masked, zeros}, 1)));
  EXPECT_EQ(quantized.layers.size(), 4);
  EXPECT_THAT(layers_in_int8(quantized), ElementsAre("zero weights"));
}

TEST_F(Quantize, LeavesAQuantizedModelAlone) {
  const Quantized once = quantize(graph(), calibrated(residual_network()));
  EXPECT_TRUE(made_up_calibration(once.graph).layers.empty());
}

TEST_F(Quantize, TakesMadeUpRanges) {
  graph().add_output("y", residual_network());
  EXPECT_THAT(layers_in_int8(quantize(graph(), made_up_calibration(graph()))),
              ElementsAre("stem", "a", "b", "head"));
}

TEST_F(Quantize, RefusesWhatDoesNotFit) {
  Value* const y = dense(named("dense", input({2, 4})), 4);
  Calibration calibration = calibrated(y);
  calibration.layers["dense"].channels.mean.push_back(0);
  EXPECT_THAT([&] { quantize(graph(), calibration); }, ThrowsMessage<Error>(HasSubstr("'dense' 5 channels")));
  EXPECT_THAT([&] { calibrated(y, 0); }, ThrowsMessage<Error>(HasSubstr("no samples")));
  shape_sample = [](std::span<float> x) { x[3] = NAN; };
  EXPECT_THAT([&] { calibrated(y); }, ThrowsMessage<Error>(HasSubstr("sample 1: input 'x0' holds a NaN")));
}

}  // namespace
}  // namespace strop
