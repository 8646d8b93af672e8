#include "plan/branches.h"

#include <algorithm>
#include <numeric>

#include "plan/producers.h"

namespace strop {
namespace {

constexpr double kSecondsToMeet = 0.7e-6;
constexpr double kBytesPerSecondBetweenLanes = 15e9;

/// The time of a layer that all lanes share, or that one runs where sharing would not pay.
double shared_seconds(double seconds, int lanes) {
  const double swapping = std::min(0.12 * seconds, 8e-6);
  return std::min(seconds, seconds / lanes + kSecondsToMeet + swapping);
}

struct Edge {
  int from = 0;
  double seconds = 0;  ///< to pass the result to another lane
};

class BranchPlanner {
 public:
  BranchPlanner(const std::vector<LayerSketch>& layers, const std::vector<Buffer>& buffers, int lanes)
      : layers_(layers), lanes_(lanes), edges_(layers.size()), last_reader_(layers.size()) {
    std::vector<std::vector<int>> writers(buffers.size());
    for (int layer = 0; layer < std::ssize(layers); ++layer) {
      last_reader_[layer] = static_cast<int>(layers.size());
      std::vector<int> written = layers[layer].use.writes;
      for (const int buffer : layers[layer].use.reads) {
        last_input_reader_ = buffers[buffer].kind == Buffer::Kind::input ? layer : last_input_reader_;
        for (const int writer : writers[buffer]) {
          const double share =
              static_cast<double>(buffers[buffer].bytes) / static_cast<double>(writers[buffer].size());
          edges_[layer].push_back({writer, kSecondsToMeet + share / kBytesPerSecondBetweenLanes});
          last_reader_[writer] = layer;
        }
        // Later readers wait for this one, and so for all of the writers.
        if (writers[buffer].size() > kMostLinkedWriters) {
          writers[buffer].clear();
          written.push_back(buffer);
        }
      }
      for (const int buffer : written) {
        writers[buffer].push_back(layer);
      }
    }
  }

  /// Layers that no result bypasses cut the network into regions, which are decided one by one.
  std::vector<Assignment> run() {
    int begin = 0;
    int bypassed_until = last_input_reader_;
    for (int layer = 0; layer < std::ssize(layers_); ++layer) {
      if (bypassed_until <= layer) {
        assign_region(begin, layer);
        result_.push_back({layer, std::nullopt});
        begin = layer + 1;
      }
      bypassed_until = std::max(bypassed_until, last_reader_[layer]);
    }
    assign_region(begin, static_cast<int>(layers_.size()));
    return std::move(result_);
  }

 private:
  /// The layers by the length of the longest path from each to the end of the region, longest first.
  std::vector<int> by_urgency(int begin, int end) const {
    std::vector<double> remaining(end - begin);
    for (int layer = end - 1; layer >= begin; --layer) {
      remaining[layer - begin] += layers_[layer].seconds;
      for (const Edge& edge : edges_[layer]) {
        if (edge.from >= begin) {
          remaining[edge.from - begin] = std::max(remaining[edge.from - begin], remaining[layer - begin]);
        }
      }
    }
    std::vector<int> order(end - begin);
    std::iota(order.begin(), order.end(), begin);
    std::ranges::stable_sort(order, std::greater(), [&](int layer) { return remaining[layer - begin]; });
    return order;
  }

  /// List scheduling: each layer goes to the lane where it can start first.
  void assign_region(int begin, int end) {
    std::vector<Assignment> assignments;
    std::vector<double> free_at(lanes_);
    std::vector<double> finished_at(end - begin);
    std::vector<int> lane_of(end - begin);
    double shared = 0;
    for (const int layer : by_urgency(begin, end)) {
      std::vector<double> starts = free_at;
      for (const Edge& edge : edges_[layer]) {
        for (int lane = 0; lane < lanes_ && edge.from >= begin; ++lane) {
          const double passing = lane_of[edge.from - begin] == lane ? 0 : edge.seconds;
          starts[lane] = std::max(starts[lane], finished_at[edge.from - begin] + passing);
        }
      }
      const auto lane = static_cast<int>(std::ranges::min_element(starts) - starts.begin());
      free_at[lane] = finished_at[layer - begin] = starts[lane] + layers_[layer].seconds;
      lane_of[layer - begin] = lane;
      assignments.push_back({layer, lane});
      shared += shared_seconds(layers_[layer].seconds, lanes_);
    }
    const bool pays = std::ranges::max(free_at) + 3 * kSecondsToMeet < shared;
    for (int index = 0; index < end - begin; ++index) {
      result_.push_back(pays ? assignments[index] : Assignment{begin + index, std::nullopt});
    }
  }

  const std::vector<LayerSketch>& layers_;
  int lanes_;
  std::vector<std::vector<Edge>> edges_;  ///< into each layer
  std::vector<int> last_reader_;          ///< the end, for a result that no layer reads
  int last_input_reader_ = 0;
  std::vector<Assignment> result_;
};

}  // namespace

std::vector<Assignment> assign_branches(const std::vector<LayerSketch>& layers,
                                        const std::vector<Buffer>& buffers, int lanes) {
  return BranchPlanner(layers, buffers, lanes).run();
}

}  // namespace strop
