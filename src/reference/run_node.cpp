#include "reference/run_node.h"

#include <algorithm>

#include "base/convert.h"
#include "base/error.h"
#include "graph/fold.h"
#include "reference/evaluate.h"
#include "reference/operators.h"

namespace strop::reference {
namespace {

template <class T>
T only_element(const Tensor& tensor) {
  return tensor.dtype() == dtype_of<T>() && tensor.size() == 1 ? tensor.values<T>()[0]
                                                               : to_vector<T>(tensor).at(0);
}

/// Sizes that only a trip would have told are zero.
Tensor empty_stack(const Type& type) {
  Shape shape;
  for (const Dim& size : type.shape) {
    shape.push_back(size.is_constant() && !shape.empty() ? size.value() : 0);
  }
  return {type.dtype, shape};
}

Tensors run_loop(const op::Loop& loop, const Tensors& inputs, const RunSubgraph& run_subgraph) {
  const auto limit = only_element<std::int64_t>(inputs[0]);
  bool going = only_element<bool>(inputs[1]);
  Tensors arguments(inputs.begin() + 1, inputs.end());
  std::vector<Tensors> stacks(loop.results.size() - loop.carried_count);
  for (std::int64_t trip = 0; going && trip < limit; ++trip) {
    arguments[0] = Tensor::of<std::int64_t>({}, {trip});
    Tensors outputs = run_subgraph(0, arguments);
    going = only_element<bool>(outputs[0]);
    std::move(outputs.begin() + 1, outputs.begin() + 1 + loop.carried_count, arguments.begin() + 1);
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      const Tensor& item = outputs[1 + loop.carried_count + i];
      Shape shape = item.shape();
      shape.insert(shape.begin(), 1);
      stacks[i].push_back(item.reshaped(shape));
    }
  }

  Tensors results(arguments.begin() + 1, arguments.begin() + 1 + loop.carried_count);
  for (const Tensors& stack : stacks) {
    results.push_back(stack.empty() ? empty_stack(loop.results[results.size()])
                                    : evaluate(op::Concat{0}, stack)[0]);
  }
  return results;
}

}  // namespace

Tensors run_node(const Node& node, const Tensors& inputs, Bindings& bindings,
                 const RunSubgraph& run_subgraph) {
  try {
    const Op op = substitute(node.op, bindings);
    Tensors results;
    if (holds_any<op::If>(op)) {
      results = run_subgraph(only_element<bool>(inputs[0]) ? 0 : 1, {inputs.begin() + 1, inputs.end()});
    } else if (const auto* loop = std::get_if<op::Loop>(&op)) {
      results = run_loop(*loop, inputs, run_subgraph);
    } else {
      results = evaluate_fused(op, node.epilogue, inputs);
      bind_own_symbols(op, results, bindings);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      bind_symbols(node.outputs[i]->shape, results[i].shape(), bindings);
    }
    return results;
  } catch (const Error& error) {
    fail("node '{}': {}", node.name(), error.what());
  }
}

}  // namespace strop::reference
