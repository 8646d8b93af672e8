// A GPU's limits, measured with the kernels that networks run on.

#include <algorithm>

#include "cuda/backend.h"

namespace strop::cuda {
namespace {

/// The least time of a graph with one input and one output.
double quickest_run(const GpuDevice& device, const Graph& graph, const BackendOptions& options) {
  constexpr int kRuns = 5;
  const std::unique_ptr<Plan> plan =
      device.make_backend(options, std::make_shared<WeightStore>())->plan(graph, false);
  const auto tensor_at = [](const Port& port) {
    return Tensor::zeros(DType::f32, to_shape(port.value->shape));
  };
  const Tensor input = tensor_at(graph.inputs()[0]);
  const Tensor output = tensor_at(graph.outputs()[0]);
  Workspace workspace;
  const std::unique_ptr<Execution> execution = plan->new_execution(workspace);
  std::vector<LayerTime> times(plan->layers().size());
  double best = std::numeric_limits<double>::infinity();
  for (int run = 0; run < kRuns; ++run) {
    execution->run(std::array<const std::byte*, 1>{input.data()}, std::array{output.data()}, times);
    // The layer that counts lies between one that makes its input and one that sums up its output.
    const LayerTime& middle = times[times.size() / 2];
    best = std::min(best, middle.end - middle.begin);
  }
  return best;
}

/// A graph that spreads a row over a matrix, gives that to `layer`, and sums the result's rows.
Graph graph_around(std::int64_t rows, std::int64_t columns,
                   const std::function<Node*(Graph&, Value*)>& layer) {
  Graph graph;
  Value* const row = graph.add_input("row", {DType::f32, {1, columns}});
  Value* const column = graph.add_constant(Tensor::of<float>({rows, 1}, std::vector<float>(rows, 1)));
  Value* const matrix =
      graph.add_node(op::Elementwise{{2, {{Function::add, {0, 1}}}}}, {row, column})->output();
  Value* const result = layer(graph, matrix)->output();
  graph.add_output("sums", graph.add_node(op::Reduce{op::Reduction::sum, {1}}, {result})->output());
  return graph;
}

}  // namespace

Roofline GpuDevice::measure_roofline(int threads, Precision precision) const {
  constexpr std::int64_t kSide = 2048;
  const std::int64_t rows = 128L * gpu_.chip().multiprocessors;
  const Graph product = graph_around(rows, kSide, [&](Graph& graph, Value* matrix) {
    const Tensor weights = Tensor::of<float>({kSide, kSide}, std::vector<float>(kSide * kSide, 1e-3F));
    return graph.add_node(op::MatMul{true}, {matrix, graph.add_constant(weights)});
  });
  const Graph negation = graph_around(rows, kSide, [](Graph& graph, Value* matrix) {
    return graph.add_node(op::Apply{Function::negate}, {matrix});
  });
  const auto elements = static_cast<double>(rows * kSide);
  const BackendOptions permitted = {.threads = threads, .precision = {.general = {precision}}};
  return {
      .flops = 2 * elements * kSide / quickest_run(*this, product, permitted),
      .bytes_per_second = 2 * elements * sizeof(float) / quickest_run(*this, negation, {.threads = threads})};
}

}  // namespace strop::cuda
