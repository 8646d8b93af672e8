#include "engine/spare_weights.h"

#include <algorithm>
#include <string>
#include <vector>

#include "engine/schedule.h"

namespace strop {
namespace {

/// A back end may read smaller constants whenever it plans.
constexpr std::size_t kLargestAlwaysRead = std::size_t{64} << 10;

struct ConstantUses {
  std::set<const std::byte*> packed;
  std::set<const std::byte*> read;

  void add(const Graph& graph, const WeightStore& store) {
    // What does not follow from the arguments may be folded when sizes are bound, which reads the weights.
    std::vector<bool> varies(graph.value_count());
    for (const Value* argument : arguments_of(graph)) {
      varies[argument->index] = true;
    }
    const auto is_varying = [&](const Value* value) -> bool { return varies[value->index]; };

    for (const Node* node : graph.nodes()) {
      const bool node_varies = std::ranges::any_of(node->inputs, is_varying);
      for (const Value* output : node->outputs) {
        varies[output->index] = node_varies;
      }
      const bool has_weights = holds_any<op::Conv, op::ConvTranspose, op::MatMul, op::Recurrent>(node->op) ||
                               is_integer_product(node->op);
      for (std::size_t index = 0; index < node->inputs.size(); ++index) {
        if (const std::optional<Tensor>& constant = node->inputs[index]->constant) {
          const bool is_packed = has_weights && index == 1 && node_varies &&
                                 constant->byte_size() > kLargestAlwaysRead &&
                                 constant->byte_size() <= store.packed_bytes(std::to_string(node->id) + ' ');
          (is_packed ? packed : read).insert(constant->data());
        }
      }
      for (const Graph* subgraph : subgraphs_of(node->op)) {
        add(*subgraph, store);
      }
    }
    for (const Value* result : results_of(graph)) {
      read.insert(result->constant ? result->constant->data() : nullptr);
    }
    for (const State& state : graph.states()) {
      read.insert(state.initial.data());
    }
  }
};

}  // namespace

std::set<const std::byte*> spare_weights(const Graph& graph, const WeightStore& store) {
  ConstantUses uses;
  uses.add(graph, store);
  std::erase_if(uses.packed, [&](const std::byte* elements) { return uses.read.contains(elements); });
  return uses.packed;
}

}  // namespace strop
