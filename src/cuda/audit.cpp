#include "cuda/audit.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "cuda/planner.h"
#include "reference/layout.h"

namespace strop::cuda {
namespace {

/// Rounding can tip a comparison or a quantisation over, so a few elements may be anything.
constexpr double kMostStrayShare = 0.01;

struct Margins {
  /// Many times what rounding explains, in parts of an element's size plus that of a typical one.
  double leeway;
  /// A change of the operands, in parts of their size, that does more than a kernel's rounding.
  float tremor;
};

Margins margins_of(Precision precision) {
  return precision == Precision::fp32 ? Margins{1e-3, 1e-5F} : Margins{5e-2, 5e-3F};
}

Tensor tensor_at(const Operand& operand, const ReadMemory& read) {
  const Layout& layout = operand.layout;
  const Tensor memory = read(layout.buffer);
  const bool is_all_of_it = memory.size() == operand.size() && permits(Access::dense, layout);
  return is_all_of_it ? memory.reshaped(layout.shape)
                      : reference::strided(memory, layout.shape, layout.strides, layout.offset);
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

/// Moves each float up or down by this part of its size, in a copy.
void shake(std::vector<Tensor>& tensors, float tremor) {
  std::minstd_rand random(1);
  for (Tensor& tensor : tensors) {
    if (tremor > 0 && tensor.dtype() == DType::f32) {
      tensor = tensor.clone();
      for (float& value : tensor.values<float>()) {
        value *= random() % 2 == 0 ? 1 + tremor : 1 - tremor;
      }
    }
  }
}

/// Enough elements to tell a share by, as they would be stored. The step between them has no factor in common
/// with any axis, so they meet all its positions alike.
std::vector<float> sample_of(const Tensor& tensor, DType stored) {
  constexpr std::int64_t kMostElementsJudged = 1 << 16;
  std::int64_t step = ceil_div(tensor.size(), kMostElementsJudged);
  while (std::gcd(step, tensor.size()) != 1) {
    ++step;
  }
  return to_vector<float>(
      convert(reference::strided(tensor, {ceil_div(tensor.size(), step)}, {step}, 0), stored));
}

/// The mean magnitude of the finite elements.
double typical_size(std::span<const float> elements) {
  double sum = 0;
  for (const float element : elements) {
    sum += std::isfinite(element) ? std::abs(element) : 0;
  }
  return sum / static_cast<double>(elements.size());
}

/// Whether a NaN, such as the root of negative noise, may become a bound. A GPU keeps it, and a CPU does not.
bool computes_a_bound(const Program& program) {
  return std::ranges::any_of(program.instructions, [&](const Instruction& instruction) {
    const Function function = instruction.function;
    return (function == Function::minimum || function == Function::maximum || function == Function::clamp) &&
           std::ranges::max(std::span(instruction.operands).subspan(1, arity(function) - 1)) >=
               program.input_count;
  });
}

/// The share of elements that are far from those expected. What is not finite on the CPU is not judged, and
/// bytes may be one apart.
double stray_share(const Problem& problem, DType stored, const Tensor& expected, const Tensor& result) {
  constexpr double kAsGoodAsZero = 1e-30;  // a CPU drops denormals
  const auto* chain = problem.node->as<op::Elementwise>();
  const bool may_be_nan = computes_a_bound(chain != nullptr ? chain->program : problem.epilogue.program);
  const std::vector<float> wanted = sample_of(expected, stored);
  const std::vector<float> got = sample_of(result, stored);
  const double leeway = margins_of(problem.precision).leeway;
  const double slack = leeway * typical_size(wanted) + (is_byte(stored) ? 1 : kAsGoodAsZero);
  double strays = 0;
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    const bool is_judged = std::isfinite(wanted[at]) && !(may_be_nan && std::isnan(got[at]));
    const bool is_close = std::abs(got[at] - wanted[at]) <= slack + leeway * std::abs(wanted[at]);
    strays += is_judged && !is_close ? 1 : 0;
  }
  return strays / static_cast<double>(wanted.size());
}

}  // namespace

bool Auditor::finds_fault(const Problem& problem, const ReadMemory& read) const {
  try {
    const std::vector<Tensor> expected = expected_of(problem, read, 0);
    for (std::size_t index = 0; index < expected.size(); ++index) {
      const Operand& output = problem.outputs[index];
      const auto strays_in = [&](const Tensor& result) {
        return stray_share(problem, output.dtype, expected[index], result);
      };
      // Some layers magnify any rounding, as a chaotic recurrence does. The CPU then strays from itself too.
      const double excess = strays_in(tensor_at(output, read)) - kMostStrayShare;
      const float tremor = margins_of(problem.precision).tremor;
      if (excess > 0 && excess > 2 * strays_in(expected_of(problem, read, tremor)[index])) {
        return true;
      }
    }
    return false;
  } catch (const Error&) {
    return false;
  }
}

std::vector<Tensor> Auditor::expected_of(const Problem& problem, const ReadMemory& read, float tremor) const {
  std::vector<Tensor> inputs;
  add_variables(problem.node->op_inputs(), problem.inputs, read, inputs);
  add_variables(problem.node->epilogue_inputs(), problem.epilogue.operands, read, inputs);
  shake(inputs, tremor);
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
