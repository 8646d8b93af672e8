#include "measure/layer_log.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/convert.h"
#include "measure/statistics.h"

namespace strop {
namespace {

/// The positions of the totals that lie between the quartiles.
std::vector<std::size_t> middle_half(const std::vector<double>& totals) {
  std::vector<std::size_t> order(totals.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t run) { return totals[run]; });
  const auto quarter = (std::ssize(order) + 1) / 4;
  return {order.begin() + quarter, order.end() - quarter};
}

}  // namespace

std::vector<double> apportion(std::span<const Timeline::Event> events, std::size_t layer_count) {
  struct Edge {
    double time;
    bool is_end;
    std::size_t layer;

    // NOLINTNEXTLINE(modernize-use-nullptr): Clang 14 sees a 0 in the comparison that it generates
    auto operator<=>(const Edge&) const = default;
  };
  std::vector<Edge> edges;
  edges.reserve(2 * events.size());
  for (const Timeline::Event& event : events) {
    // A layer with nothing to do has no time of its own, and does not end a gap.
    if (event.end > event.begin) {
      edges.push_back({event.begin, false, event.layer});
      edges.push_back({event.end, true, event.layer});
    }
  }
  std::sort(edges.begin(), edges.end());

  // `earned` is what a layer would have been given had it run from the start, so a call gets its increase.
  std::vector<double> shares(layer_count);
  double earned = 0;
  double now = 0;
  int running = 0;
  for (const Edge& edge : edges) {
    const double elapsed = edge.time - std::exchange(now, edge.time);
    if (running == 0) {
      shares[edge.layer] += elapsed;
    } else {
      earned += elapsed / running;
    }
    shares[edge.layer] += edge.is_end ? earned : -earned;
    running += edge.is_end ? -1 : 1;
  }
  return shares;
}

std::string_view precision_of(const Layer& layer) {
  constexpr std::array<std::string_view, 5> kNames = {"float32", "tf32", "bfloat16", "float16", "int8"};
  if (layer.precision != Precision::fp32) {
    return kNames.at(static_cast<std::size_t>(layer.precision));
  }
  for (const std::vector<Type>* types : {&layer.outputs, &layer.inputs}) {
    const auto found = std::ranges::find_if(*types, is_float, &Type::dtype);
    if (found != types->end()) {
      return name_of(found->dtype);
    }
  }
  return layer.outputs.empty() ? "" : name_of(layer.outputs.front().dtype);
}

double TimedLayer::weight_traffic() const {
  // A look-up reads only as much of its table as it uses.
  return calls * std::min(static_cast<double>(layer.weight_bytes), layer.flops * sizeof(float));
}

std::size_t TimedLayer::output_bytes() const {
  std::size_t bytes = 0;
  for (const Type& type : layer.outputs) {
    bytes += is_constant(type.shape) ? element_count(to_shape(type.shape)) * size_of(type.dtype) : 0;
  }
  return bytes;
}

Timeline& LayerLog::begin_run() {
  timeline_.begin_run();
  return timeline_;
}

void LayerLog::end_run() {
  const std::vector<Timeline::Event>& events = timeline_.events();
  const std::size_t run = totals_.size();
  tallies_.resize(timeline_.layers().size());
  const std::vector<double> shares = apportion(events, tallies_.size());
  for (const Timeline::Event& event : events) {
    Tally& tally = tallies_[event.layer];
    tally.calls += 1;
    if (tally.seconds.size() <= run) {
      tally.seconds.resize(run + 1);
      tally.seconds.back() = shares[event.layer];
      tally.starts += event.begin;
      tally.runs_called += 1;
    }
  }

  totals_.push_back(std::accumulate(shares.begin(), shares.end(), 0.0));
  if (run == 0 || totals_.back() < least_total_) {
    least_total_ = totals_.back();
    fastest_run_ = events;
  }
}

void LayerLog::forget_runs() {
  tallies_.clear();
  totals_.clear();
}

std::vector<TimedLayer> LayerLog::layers() const {
  const std::vector<std::size_t> typical_runs = middle_half(totals_);
  std::vector<TimedLayer> layers;
  for (std::size_t index = 0; index < tallies_.size(); ++index) {
    const Tally& tally = tallies_[index];
    std::vector<double> seconds = tally.seconds;
    seconds.resize(totals_.size());
    double typical = 0;
    for (const std::size_t run : typical_runs) {
      typical += seconds[run] / static_cast<double>(typical_runs.size());
    }
    const Statistics summary = summarize(seconds);
    layers.push_back({.layer = timeline_.layers()[index],
                      .typical = typical,
                      .mean = summary.mean,
                      .median = summary.median,
                      .first = seconds.front(),
                      .start = tally.starts / std::max(tally.runs_called, 1.0),
                      .calls = tally.calls / static_cast<double>(totals_.size())});
  }
  return layers;
}

}  // namespace strop
