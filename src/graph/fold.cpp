#include "graph/fold.h"

#include <algorithm>
#include <utility>

#include "base/convert.h"
#include "base/overloaded.h"
#include "graph/folding_budget.h"

namespace strop {
namespace {

template <class T>
bool all_are(const std::vector<T>& items, std::int64_t number) {
  return std::ranges::count(items, T(number)) == std::ssize(items);
}

bool is_worth_keeping(const std::vector<Tensor>& inputs, const std::vector<Type>& outputs) {
  constexpr std::int64_t kFreeBytes = std::int64_t{4} << 20;

  std::int64_t input_elements = 0;
  for (const Tensor& input : inputs) {
    input_elements += input.size();
  }
  // A size that is still open counts what the operator finds in its inputs.
  return std::ranges::all_of(outputs, [&](const Type& output) {
    const std::int64_t count = is_constant(output.shape) ? element_count(to_shape(output.shape)) : 0;
    return count <= input_elements || count * static_cast<std::int64_t>(size_of(output.dtype)) <= kFreeBytes;
  });
}

/// What may be the weights of an integer layer. The passes fold those that turn out not to be.
bool dequantizes_weights(const Node& node) {
  return node.as<op::Dequantize>() != nullptr && is_byte(node.inputs[0]->dtype) &&
         node.inputs[0]->rank() >= 2;
}

std::optional<DType> dtype_of_integer_product(const Op& op) {
  if (const auto* conv = std::get_if<op::IntegerConv>(&op)) {
    return conv->dtype;
  }
  const auto* matmul = std::get_if<op::IntegerMatMul>(&op);
  return matmul != nullptr ? std::optional(matmul->dtype) : std::nullopt;
}

}  // namespace

bool changes_nothing(const Op& op, std::span<Value* const> inputs, const std::vector<Type>& outputs) {
  if (inputs.empty() || outputs.size() != 1 || inputs[0]->dtype != outputs[0].dtype ||
      inputs[0]->shape != outputs[0].shape) {
    return false;
  }
  return std::visit(
      Overloaded{
          [](const op::Transpose& transpose) { return std::ranges::is_sorted(transpose.permutation); },
          [](const op::Slice& slice) { return all_are(slice.starts, 0) && all_are(slice.steps, 1); },
          [](const op::Pad& pad) { return all_are(pad.before, 0) && all_are(pad.after, 0); },
          [&](const auto&) {
            return holds_any<op::Cast, op::Reshape, op::Expand, op::Concat, op::Reduce>(op);
          },
      },
      op);
}

std::optional<std::vector<Tensor>> fold(const Node& node, const std::vector<Type>& outputs,
                                        Evaluator evaluator, FoldingBudget& budget) {
  std::vector<Tensor> inputs;
  for (const Value* input : node.inputs) {
    if (!input->constant) {
      return std::nullopt;
    }
    inputs.push_back(*input->constant);
  }
  if (holds_any<op::Random, op::If, op::Loop>(node.op) || dequantizes_weights(node) ||
      (!is_dynamic(node.op) && !symbols_in(node.op).empty())) {
    return std::nullopt;
  }
  if (const auto* from_dims = node.as<op::FromDims>()) {
    return std::vector{tensor_of(*from_dims)};
  }
  if (evaluator == nullptr || !is_worth_keeping(inputs, outputs) || !budget.spend(node.op, inputs, outputs)) {
    return std::nullopt;
  }
  return evaluate_node(node, std::move(inputs), evaluator);
}

std::vector<Tensor> evaluate_node(const Node& node, std::vector<Tensor> inputs, Evaluator evaluator) {
  if (node.epilogue.empty()) {
    return evaluator(node.op, inputs);
  }
  const auto extra = inputs.end() - (node.epilogue.input_count - 1);
  const std::optional<DType> dtype = dtype_of_integer_product(node.op);
  std::vector<Tensor> operands =
      evaluator(dtype ? with_dtype(node.op, DType::f32) : node.op, {inputs.begin(), extra});
  operands.insert(operands.end(), extra, inputs.end());
  return evaluator(op::IntegerElementwise{node.epilogue, dtype.value_or(DType::f32)}, operands);
}

void bind_own_symbols(const Op& op, const std::vector<Tensor>& results, Bindings& bindings) {
  if (const auto* to_dims = std::get_if<op::ToDims>(&op)) {
    bind_symbols(to_dims->symbols, to_vector<std::int64_t>(results[0]), bindings);
    return;
  }
  // The others each count something, and their last result has a row for each.
  for (const SymbolId count : symbols_bound_by(op)) {
    bindings[count] = results.back().shape()[0];
  }
}

Tensor tensor_of(const op::FromDims& op) {
  return convert(Tensor::of(op.shape, to_shape(op.elements)), op.dtype);
}

}  // namespace strop
