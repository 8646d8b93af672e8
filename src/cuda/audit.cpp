#include "cuda/audit.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "cuda/planner.h"
#include "reference/layout.h"

namespace strop::cuda {
namespace {

/// Rounding can tip a comparison or a quantisation over, so a few elements may be anything.
constexpr double kMostStrayShare = 0.01;

/// Many times what rounding explains, in parts of an element's size plus that of a typical one.
double leeway_of(Precision precision) {
  return precision == Precision::fp32 ? 1e-3 : 5e-2;
}

Tensor tensor_at(const Operand& operand, const ReadMemory& read) {
  const Layout& layout = operand.layout;
  return reference::strided(read(layout.buffer), layout.shape, layout.strides, layout.offset);
}

/// Adds the tensor of each value that is not a constant.
void add_variables(std::span<Value* const> values, std::span<const Operand> operands, const ReadMemory& read,
                   std::vector<Tensor>& tensors) {
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (!values[index]->constant) {
      tensors.push_back(convert(tensor_at(operands[index], read), values[index]->dtype));
    }
  }
}

/// The mean magnitude of the finite elements.
double typical_size(std::span<const float> elements) {
  double sum = 0;
  for (const float element : elements) {
    sum += std::isfinite(element) ? std::abs(element) : 0;
  }
  return sum / static_cast<double>(elements.size());
}

/// What is not finite on the CPU is not judged, and bytes may be one apart.
bool strays_from(const Tensor& expected, const Tensor& result, double leeway) {
  const std::vector<float> wanted = to_vector<float>(convert(expected, result.dtype()));
  const std::vector<float> got = to_vector<float>(result);
  const double slack = leeway * typical_size(wanted) + (is_byte(result.dtype()) ? 1 : 0);
  double strays = 0;
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    const bool is_close = std::abs(got[at] - wanted[at]) <= slack + leeway * std::abs(wanted[at]);
    strays += std::isfinite(wanted[at]) && !is_close ? 1 : 0;
  }
  return strays > kMostStrayShare * static_cast<double>(wanted.size());
}

}  // namespace

bool Auditor::finds_fault(const Problem& problem, const ReadMemory& read) const {
  std::vector<Tensor> expected;
  try {
    expected = expected_of(problem, read);
  } catch (const Error&) {
    return false;
  }
  for (std::size_t index = 0; index < expected.size(); ++index) {
    if (strays_from(expected[index], tensor_at(problem.outputs[index], read), leeway_of(problem.precision))) {
      return true;
    }
  }
  return false;
}

std::vector<Tensor> Auditor::expected_of(const Problem& problem, const ReadMemory& read) const {
  std::vector<Tensor> inputs;
  add_variables(problem.node->op_inputs(), problem.inputs, read, inputs);
  add_variables(problem.node->epilogue_inputs(), problem.epilogue.operands, read, inputs);
  std::vector<Tensor> results = compute(*problem.node, inputs);
  if (problem.pool == nullptr) {
    return results;
  }
  add_variables(problem.pool->epilogue_inputs(), problem.pool_epilogue.operands, read, results);
  return compute(*problem.pool, results);
}

std::vector<Tensor> Auditor::compute(const Node& node, const std::vector<Tensor>& inputs) const {
  const BackendOptions options = {.threads = threads_, .precision = {.general = {.plain_sums = true}}};
  const std::unique_ptr<Backend> backend = host_.make_backend(options, std::make_shared<WeightStore>());
  const std::unique_ptr<Plan> plan = backend->plan(graph_of(node), false);

  std::vector<Tensor> outputs;
  outputs.reserve(node.outputs.size());
  for (const Value* output : node.outputs) {
    outputs.emplace_back(output->dtype, to_shape(output->shape));
  }
  std::vector<const std::byte*> reads(inputs.size());
  std::vector<std::byte*> writes(outputs.size());
  std::ranges::transform(inputs, reads.begin(), &Tensor::data);
  std::ranges::transform(outputs, writes.begin(), &Tensor::data);
  Workspace workspace;
  plan->new_execution(workspace)->run(reads, writes, {});
  return outputs;
}

}  // namespace strop::cuda
