#include "classify/scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/convert.h"
#include "base/error.h"
#include "engine/network.h"

namespace strop {
namespace {

/// The last node that changes more than the type or the arrangement of the value.
const Node* deciding_node(const Value* value) {
  while (value->producer != nullptr &&
         holds_any<op::Reshape, op::Transpose, op::Slice, op::Cast, op::Quantize, op::Dequantize>(
             value->producer->op)) {
    value = value->producer->inputs.front();
  }
  return value->producer;
}

bool ends_in_sigmoid(const Node& node) {
  const auto* const chain = node.as<op::Elementwise>();
  const auto* const byte_chain = node.as<op::IntegerElementwise>();
  std::vector<Instruction> program = node.epilogue.instructions;
  if (chain != nullptr || byte_chain != nullptr) {
    program = (chain != nullptr ? chain->program : byte_chain->program).instructions;
  }
  // A quantisation is a division, the rounding, and steps that move and bound the result.
  const auto rounding =
      std::ranges::find(program.rbegin(), program.rend(), Function::round, &Instruction::function);
  if (program.rend() - rounding > 2) {
    program.erase(rounding.base() - 2, program.end());
  }
  if (!program.empty()) {
    return program.back().function == Function::sigmoid;
  }
  const auto* const apply = node.as<op::Apply>();
  return apply != nullptr && apply->function == Function::sigmoid;
}

}  // namespace

std::optional<bool> gives_logits(const Engine& engine) {
  if (const auto entry = engine.metadata().find(kScoresEntry); entry != engine.metadata().end()) {
    require(entry->second == "logits" || entry->second == "probabilities",
            "scores are logits or probabilities, not '{}'", entry->second);
    return entry->second == "logits";
  }
  const Graph* const graph = engine.network().graph();
  const Node* const node = graph != nullptr ? deciding_node(graph->outputs().front().value) : nullptr;
  if (node == nullptr) {
    return std::nullopt;
  }
  if (const auto* const softmax = node->as<op::Softmax>()) {
    return softmax->logarithm;
  }
  if (ends_in_sigmoid(*node)) {
    return false;
  }
  return holds_any<op::MatMul, op::Conv>(node->op) || is_integer_product(node->op) ? std::optional(true)
                                                                                   : std::nullopt;
}

std::vector<float> real_scores(const Tensor& result, const TensorInfo& output, std::int64_t place,
                               std::int64_t batch) {
  const std::int64_t classes = result.size() / batch;
  const std::size_t row_bytes = classes * size_of(result.dtype());
  std::vector<float> scores =
      to_vector<float>(Tensor(result.dtype(), {classes}, result.data() + place * row_bytes));
  for (float& score : scores) {
    score = output.scale == 0 ? score : (score - static_cast<float>(output.zero_point)) * output.scale;
    require(score < INFINITY, "output '{}' has the score {}; the recipe may not suit the model", output.name,
            score);
  }
  return scores;
}

bool is_distribution(std::span<const float> scores, const TensorInfo& output) {
  // Quantisation may round each score by half a step.
  const double tolerance = 0.01 + static_cast<double>(scores.size()) * output.scale / 2;
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  const auto [least, most] = std::ranges::minmax(scores);
  return least >= 0 && most <= 1 && std::abs(total - 1) <= tolerance;
}

void apply_softmax(std::span<float> scores) {
  if (scores.size() == 1) {
    scores[0] = 1 / (1 + std::exp(-scores[0]));
    return;
  }
  const float most = std::ranges::max(scores);
  double total = 0;
  for (float& score : scores) {
    score = score == most ? 1 : std::exp(score - most);
    total += score;
  }
  for (float& score : scores) {
    score = static_cast<float>(score / total);
  }
}

}  // namespace strop
