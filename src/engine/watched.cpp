#include "engine/watched.h"

#include <algorithm>

#include "base/convert.h"
#include "engine/precision_request.h"
#include "engine/rehearsal.h"

namespace strop {
namespace {

bool is_wide_float(const Value& value) {
  return value.dtype == DType::f32 || value.dtype == DType::f64;
}

/// Whether a tiny change in the node's input can change its result wholly.
bool decides(const Node& node) {
  const bool truncates =
      node.as<op::Cast>() != nullptr && is_float(node.inputs[0]->dtype) && is_integer(node.output()->dtype);
  return truncates ||
         holds_any<op::ArgExtreme, op::TopK, op::NonMaxSuppression, op::NonZero, op::Unique>(node.op);
}

/// Whether the program holds a Quantize that the passes have spelled out.
bool quantizes(const Program& program) {
  const auto has = [&](Function function) {
    return std::ranges::count(program.instructions, function, &Instruction::function) > 0;
  };
  return has(Function::round) && has(Function::clamp);
}

/// Null unless the value is the probabilities of a softmax, perhaps rearranged.
const Value* logits_of(const Value* value) {
  const Node* node = value->producer;
  while (node != nullptr && holds_any<op::Reshape, op::Transpose, op::Cast>(node->op)) {
    node = node->inputs[0]->producer;
  }
  const auto* softmax = node != nullptr ? node->as<op::Softmax>() : nullptr;
  return softmax != nullptr && !softmax->logarithm ? node->inputs[0] : nullptr;
}

/// Which values rounding can reach, and which of those lie beyond a decision.
class Lineage {
 public:
  explicit Lineage(const Graph& graph)
      : rounded_(graph.value_count()), decided_(graph.value_count()), seen_(graph.value_count()) {
    for (const Port& input : graph.inputs()) {
      rounded_[input.value->index] = is_float(input.value->dtype);
    }
    for (const Node* node : graph.nodes()) {
      bool rounded = sums_products(*node) || is_integer_product(node->op) || !subgraphs_of(node->op).empty();
      bool decided = false;
      for (const Value* input : node->inputs) {
        rounded = rounded || rounded_[input->index];
        decided = decided || decided_[input->index];
      }
      for (const Value* output : node->outputs) {
        rounded_[output->index] = rounded;
        decided_[output->index] = decided || (rounded && decides(*node));
      }
    }
  }

  bool is_smooth(const Value& value) const { return is_wide_float(value) && !decided_[value.index]; }

  /// Adds the last smooth values on the way to `start`, each only once.
  void find_scores(const Value* start, std::vector<const Value*>& scores) {
    std::vector<const Value*> pending = {start};
    while (!pending.empty()) {
      const Value* value = pending.back();
      pending.pop_back();
      if (value->producer == nullptr || !rounded_[value->index] || seen_[value->index]) {
        continue;
      }
      seen_[value->index] = true;
      if (const Value* logits = logits_of(value)) {
        pending.push_back(logits);
      } else if (!is_smooth(*value)) {
        pending.insert(pending.end(), value->producer->inputs.begin(), value->producer->inputs.end());
      } else if (value->exports == 0) {
        scores.push_back(value);
      }
    }
  }

 private:
  std::vector<bool> rounded_;
  std::vector<bool> decided_;
  std::vector<bool> seen_;
};

}  // namespace

Watched watch(const Graph& graph, Precision precision) {
  // float32 promises its bound for the outputs themselves, but only as far as float32 can settle them.
  const bool is_full = precision == Precision::fp32;
  const Demand of_smooth = is_full ? Demand::close_if_stable : Demand::close;

  Lineage lineage(graph);
  std::vector<Demand> demands;
  std::vector<const Value*> scores;
  for (const Port& port : graph.outputs()) {
    const Value& output = *port.value;
    const bool is_judged = is_wide_float(output) && (is_full || logits_of(&output) == nullptr);
    if (is_judged && lineage.is_smooth(output)) {
      demands.push_back(of_smooth);
    } else {
      demands.push_back(is_judged ? Demand::close_if_stable : Demand::finite);
      lineage.find_scores(&output, scores);
    }
  }
  demands.insert(demands.end(), scores.size(), of_smooth);
  return {with_outputs(graph, scores), std::move(demands)};
}

bool sums_products(const Node& node) {
  return holds_any<op::Conv, op::ConvTranspose, op::MatMul, op::Attention, op::Recurrent>(node.op) &&
         is_float(node.output()->dtype);
}

bool gives_codes(const Node& node) {
  const auto* chain = node.as<op::Elementwise>();
  const bool may_quantize =
      is_integer_product(node.op) || holds_any<op::Quantize, op::IntegerElementwise>(node.op);
  return (may_quantize && is_byte(node.output()->dtype)) ||
         quantizes(chain != nullptr ? chain->program : node.epilogue);
}

bool rounds_activations(const Graph& graph) {
  return std::ranges::any_of(all_nodes(graph), [](const Node* node) {
    return gives_codes(*node) || node->as<op::Quantize>() != nullptr ||
           (is_integer_product(node->op) && is_byte(node->inputs[0]->dtype));
  });
}

}  // namespace strop
