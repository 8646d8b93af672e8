#include "calibrate/layers.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "passes/query.h"
#include "passes/rules.h"

namespace strop::calibration {

Graph working_copy(const Graph& imported) {
  Graph graph = specialize(imported, {}, nullptr);
  passes::Rewriter rewriter(graph);
  rewriter.sweep(passes::widening_rules());
  rewriter.sweep(passes::redundancy_rules());
  return graph;
}

std::vector<Siblings> weighted_layers(const Graph& graph) {
  std::vector<Siblings> all;
  std::unordered_map<const Value*, std::size_t> place_of_input;
  std::map<std::string, int> repeats;
  for (Node* node : graph.nodes()) {
    if (!passes::has_constant_weights(node) || node->as<op::ConvTranspose>() != nullptr ||
        passes::produced_by<op::Dequantize>(before_rearranging(node->inputs[0])) != nullptr) {
      continue;
    }
    const std::string source = node->sources.empty() ? "" : node->sources.front();
    const int count = ++repeats[source];
    const auto [place, is_new] = place_of_input.emplace(node->inputs[0], all.size());
    if (is_new) {
      all.emplace_back();
    }
    all[place->second].layers.push_back(
        {count == 1 ? source : fmt::format("{}#{}", source, count), source, node});
  }
  return all;
}

const Value* before_rearranging(const Value* value) {
  while (value->producer != nullptr && holds_any<op::Transpose, op::Reshape>(value->producer->op)) {
    value = value->producer->inputs[0];
  }
  return value;
}

Range narrowed_by_producer(Range range, const Value* value) {
  const Node* producer = before_rearranging(value)->producer;
  while (producer != nullptr && producer->as<op::Pool>() != nullptr) {
    producer = before_rearranging(producer->inputs[0])->producer;
  }
  const std::optional<passes::Interval> bounds = passes::interval_of(producer);
  if (!bounds) {
    return range;
  }
  return {static_cast<float>(std::clamp<double>(bounds->low, range.low, 0)),
          static_cast<float>(std::clamp<double>(bounds->high, 0, range.high))};
}

}  // namespace strop::calibration
