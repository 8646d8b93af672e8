#include "engine/timeline.h"

#include <algorithm>

namespace strop {

void Timeline::begin_run() {
  events_.clear();
  latest_end_ = 0;
  run_ = {};
}

void Timeline::run(const Stage& stage, const StageSizes& sizes, const Plan& plan, Execution& execution,
                   std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs) {
  const auto [entry, is_new] = of_stages_[&stage].try_emplace(sizes);
  if (is_new) {
    entry->second = add(plan.layers());
  }
  const Span span = entry->second;
  times_.resize(span.count);

  const double start = run_.seconds();
  execution.run(inputs, outputs, times_);
  for (std::size_t index = 0; index < span.count; ++index) {
    events_.push_back({span.first + index, start + times_[index].begin, start + times_[index].end});
    latest_end_ = std::max(latest_end_, events_.back().end);
  }
}

void Timeline::finish_on_host(const Node& node) {
  const double now = run_.seconds();
  const auto [entry, is_new] = of_nodes_.try_emplace(&node);
  if (is_new) {
    entry->second = add({unplanned_layer(node, std::string(kHostTactic))}).first;
  }
  events_.push_back({entry->second, std::exchange(latest_end_, now), now});
}

Timeline::Span Timeline::add(std::vector<Layer> layers) {
  const Span span = {layers_.size(), layers.size()};
  for (Layer& layer : layers) {
    layer.name = layer.name.empty() ? layer.type : layer.name;
  }
  append_layers(std::move(layers), layers_);
  return span;
}

}  // namespace strop
