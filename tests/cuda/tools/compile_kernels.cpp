// compile_kernels ARCHITECTURE PRECISION MODEL: plans a model of fixed shapes as for such a GPU, compiles its
// kernels, and prints each layer's tactic. It needs no GPU.

#include <fmt/core.h>

#include "base/error.h"
#include "cpu/backend.h"
#include "cuda/compiler.h"
#include "cuda/planner.h"
#include "import/model.h"
#include "passes/optimize.h"

int main(int count, char** arguments) try {
  using namespace strop;
  require(count == 4, "usage: compile_kernels ARCHITECTURE PRECISION MODEL");
  const cuda::Chip chip = {.architecture = std::stoi(arguments[1])};
  const PrecisionPolicy policy = {.general = {precision_named(arguments[2]).value_or(Precision::fp32)}};
  const auto model = open_model(read_model_file(arguments[3]), arguments[3]);
  const Graph graph = optimize(model->lower({}));

  const cuda::Planner planner(graph, chip, policy);
  std::vector<const cuda::Offer*> choices;
  for (const cuda::Task& task : planner.tasks()) {
    choices.push_back(task.offers.data());
  }
  const cuda::Outline outline =
      planner.outline(choices, *cpu::make_backend({}, std::make_shared<WeightStore>()));
  cuda::BackgroundCompiler compiler({chip.architecture}, 0);
  for (const cuda::Step& step : outline.steps) {
    const auto* call = std::get_if<cuda::KernelCall>(&step.call);
    const Layer& layer = outline.layers[step.layer];
    fmt::print("{}\t{}\t{}\n", layer.type, layer.tactic,
               call != nullptr ? compiler.code_of(call->source).size() : 0);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
