#include "engine/engines.h"

#include <random>

#include "base/convert.h"
#include "base/error.h"
#include "engine/engine_file.h"

namespace strop::testing {

Engine EngineTest::engine(Options options) {
  graph_->remove_unused();
  Blueprint blueprint = {.origin = {"test", "test"}, .graph = graph_};
  for (const Port& port : graph_->inputs()) {
    blueprint.ports.inputs.push_back(describe_port(port.name, port.value->dtype, port.value->shape));
  }
  for (const Port& port : graph_->outputs()) {
    blueprint.ports.outputs.push_back(describe_port(port.name, port.value->dtype, port.value->shape));
  }
  write_engine_file(scratch_ / "graph.engine", blueprint);
  options.cache = false;
  options.tune = false;
  return Engine::load(scratch_ / "graph.engine", options);
}

void EngineTest::expect_reference_results(const Engine& engine, const std::vector<Tensor>& inputs) const {
  const std::vector<Tensor> actual = engine.run(inputs);
  const std::vector<Tensor> expected = reference::evaluate_graph(*graph_, inputs);
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t index = 0; index < actual.size(); ++index) {
    EXPECT_EQ(actual[index].dtype(), expected[index].dtype());
    EXPECT_EQ(actual[index].shape(), expected[index].shape());
    EXPECT_THAT(to_vector<float>(actual[index]),
                ::testing::Pointwise(::testing::FloatNear(1e-4F), to_vector<float>(expected[index])));
  }
}

Tensor noise(const Shape& shape) {
  Tensor tensor(DType::f32, shape);
  std::minstd_rand generator(tensor.size());
  for (float& value : tensor.values<float>()) {
    value = std::uniform_real_distribution<float>(-1, 1)(generator);
  }
  return tensor;
}

}  // namespace strop::testing
