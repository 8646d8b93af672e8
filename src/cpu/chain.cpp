#include "cpu/chain.h"

#include <algorithm>
#include <memory>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "cpu/band_plan.h"

namespace strop::cpu {
namespace {

constexpr std::size_t kLongestChain = 12;

/// Kernels are a little less efficient on bands than on whole images.
constexpr double kCostOfBands = 1.03;

/// What passing a result from one layer to the next costs when they are not chained: bytes a second through
/// the last-level cache, through main memory and between cores, and the seconds that threads take to meet.
constexpr double kRateThroughCache = 50e9;
constexpr double kRateThroughMemory = 12e9;
constexpr double kRateBetweenCores = 40e9;
constexpr double kSecondsToMeet = 2e-6;

constexpr double kSecondsToStartBand = 0.1e-6;

/// Of the time to fetch weights again, what prefetching does not hide.
constexpr double kUnhiddenShare = 0.125;

struct Chain {
  std::vector<int> layers;
  std::vector<Link> links;
  std::vector<BandPlan> stripes;
  double saving = 0;  ///< seconds
};

const Bands* bands_of(const PreparedLayer& layer) {
  return layer.steps.size() == 1 && layer.steps[0].bands ? &*layer.steps[0].bands : nullptr;
}

/// Adds a later layer's description to that of the chain so far.
void append(Layer& chain, const Layer& layer) {
  for (const std::string& source : layer.sources) {
    if (std::ranges::find(chain.sources, source) == chain.sources.end()) {
      chain.name += (chain.sources.empty() ? "" : " + ") + source;
      chain.sources.push_back(source);
    }
  }
  chain.type = chain.type.ends_with(layer.type) ? chain.type : chain.type + " > " + layer.type;
  chain.tactic += " > " + layer.tactic;
  chain.precision = std::max(chain.precision, layer.precision);
  chain.outputs = layer.outputs;
  chain.flops += layer.flops;
  chain.multiply_adds += layer.multiply_adds;
  chain.weight_bytes += layer.weight_bytes;
}

class Chainer {
 public:
  Chainer(std::vector<PreparedLayer> layers, const std::vector<Buffer>& buffers, const Machine& machine)
      : layers_(std::move(layers)),
        buffers_(buffers),
        machine_(machine),
        readers_(buffers.size()),
        element_sizes_(buffers.size(), sizeof(float)),
        taken_(layers_.size()) {
    for (int layer = 0; layer < std::ssize(layers_); ++layer) {
      for (const int buffer : layers_[layer].use.reads) {
        readers_[buffer].push_back(layer);
      }
      if (bands_of(layers_[layer]) != nullptr && !layers_[layer].description.outputs.empty()) {
        element_sizes_[layers_[layer].outputs[0].buffer] =
            size_of(layers_[layer].description.outputs[0].dtype);
      }
    }
  }

  /// A chain takes the place of its last layer, by when all its inputs are ready.
  std::vector<PreparedLayer> run() && {
    for (int first = 0; first < std::ssize(layers_); ++first) {
      if (!taken_[first] && bands_of(layers_[first]) != nullptr) {
        Chain chain = best_chain_from(first);
        if (chain.layers.size() > 1) {
          join(std::move(chain));
        }
      }
    }
    std::erase_if(layers_, [](const PreparedLayer& layer) { return layer.steps.empty(); });
    return std::move(layers_);
  }

 private:
  /// For a layout in a buffer that is written in bands.
  std::size_t bytes_of(const Layout& layout) const {
    return element_count(layout.shape) * element_sizes_[layout.buffer];
  }

  /// Whether the layout is all of such a buffer, which is temporary, in order.
  bool is_whole(const Layout& layout) const {
    const Buffer& buffer = buffers_[layout.buffer];
    return buffer.kind == Buffer::Kind::temporary && permits(Access::dense, layout) &&
           bytes_of(layout) == buffer.bytes;
  }

  /// The layer as the chain's next link, if all that it reads of the chain comes in bands.
  std::optional<Link> link_for(const Chain& chain, int index) const {
    const PreparedLayer& layer = layers_[index];
    const Bands* bands = bands_of(layer);
    if (bands == nullptr || taken_[index]) {
      return std::nullopt;
    }
    Link link = {*bands, layer.outputs[0].buffer,
                 static_cast<std::int64_t>(bytes_of(layer.outputs[0])) / bands->rows};
    if (chain.links.empty()) {
      return link;
    }
    if (layer.use.first_lane != layers_[chain.layers[0]].use.first_lane || !is_whole(layer.inputs[0]) ||
        layer.inputs[0].buffer != chain.links.back().buffer ||
        bands->input_rows != chain.links.back().bands.rows) {
      return std::nullopt;
    }
    for (const Layout& input : std::span(layer.inputs).subspan(1)) {
      const auto source = std::ranges::find(chain.links, input.buffer, &Link::buffer);
      if (source == chain.links.end()) {
        continue;
      }
      if (!is_whole(input) || input.shape != layer.outputs[0].shape || source->bands.rows != bands->rows) {
        return std::nullopt;
      }
      link.also_reads.push_back(static_cast<int>(source - chain.links.begin()));
    }
    return link;
  }

  /// Whether nothing outside the chain reads what passes along it.
  bool is_closed(const Chain& chain) const {
    return std::all_of(chain.links.begin(), chain.links.end() - 1, [&](const Link& link) {
      return std::ranges::all_of(readers_[link.buffer],
                                 [&](int reader) { return std::ranges::count(chain.layers, reader) > 0; });
    });
  }

  Chain best_chain_from(int first) const {
    Chain best;
    Chain chain;
    for (int next = first; chain.links.size() < kLongestChain;) {
      std::optional<Link> link = link_for(chain, next);
      if (!link) {
        break;
      }
      chain.layers.push_back(next);
      chain.links.push_back(std::move(*link));
      if (chain.links.size() > 1 && is_closed(chain)) {
        plan_stripes(chain);
        best = chain.saving > best.saving ? chain : best;
      }
      const Layout& output = layers_[next].outputs[0];
      if (!is_whole(output) || readers_[output.buffer].empty()) {
        break;
      }
      next = readers_[output.buffer].front();
    }
    return best;
  }

  /// How many threads share a layer when it stands alone.
  double sharers_of(int layer) const {
    return static_cast<double>(std::min<std::int64_t>(layers_[layer].steps[0].tasks, machine_.threads));
  }

  void plan_stripes(Chain& chain) const {
    double sharers = 1;
    for (const int layer : chain.layers) {
      sharers = std::max(sharers, sharers_of(layer));
    }
    const Bands& last = chain.links.back().bands;
    const auto count = static_cast<std::int64_t>(sharers);
    const auto boundary = [&](std::int64_t stripe) {
      return boundary_before(
          last, std::min(last.rows * stripe / count + (stripe > 0 ? last.granule / 2 : 0), last.rows));
    };
    chain.stripes.clear();
    double slowest = 0;
    for (std::int64_t stripe = 0; stripe < count; ++stripe) {
      const Range rows = {boundary(stripe), boundary(stripe + 1)};
      if (!rows.empty()) {
        chain.stripes.emplace_back(chain.links, rows, machine_.l2_bytes / 16);
        slowest = std::max(slowest, stripe_seconds(chain, chain.stripes.back()));
      }
    }
    chain.saving = separate_seconds(chain) - kCostOfBands * slowest;
  }

  /// The time that it takes to write so many bytes and read them back, beyond what it takes in cache.
  double spilling_seconds(double bytes) const {
    if (bytes < static_cast<double>(machine_.l2_bytes) / 4) {
      return 0;
    }
    return bytes /
           (bytes < static_cast<double>(machine_.l3_bytes) / 4 ? kRateThroughCache : kRateThroughMemory);
  }

  double separate_seconds(const Chain& chain) const {
    double seconds = 0;
    for (const int layer : chain.layers) {
      const double sharers = sharers_of(layer);
      seconds += layers_[layer].seconds / sharers;
      if (layer != chain.layers.back()) {
        const double bytes = static_cast<double>(buffers_[layers_[layer].outputs[0].buffer].bytes) / sharers;
        seconds += spilling_seconds(bytes) + (sharers > 1 ? kSecondsToMeet + bytes / kRateBetweenCores : 0);
      }
    }
    return seconds;
  }

  double stripe_seconds(const Chain& chain, const BandPlan& stripe) const {
    auto working_set = static_cast<double>(stripe.window_bytes());
    std::size_t scratch = 0;
    for (std::size_t link = 0; link < chain.links.size(); ++link) {
      working_set += static_cast<double>(chain.links[link].bands.weight_bytes);
      scratch = std::max(scratch, layers_[chain.layers[link]].steps[0].scratch_bytes);
    }
    const double overflow = std::clamp(
        (working_set + static_cast<double>(scratch)) / static_cast<double>(machine_.l2_bytes) - 0.75, 0.0,
        1.0);

    double seconds = 0;
    for (int link = 0; link < std::ssize(chain.links); ++link) {
      const Bands& bands = chain.links[link].bands;
      const auto rows = static_cast<double>(stripe.rows_of(link).size());
      const auto band_count = static_cast<double>(stripe.band_count(link));
      const auto weights = static_cast<double>(bands.weight_bytes);
      const double arithmetic = layers_[chain.layers[link]].seconds * rows / static_cast<double>(bands.rows);
      // A stripe too short for its weights waits for them; and what overflows the cache is fetched again.
      seconds += std::max(arithmetic, machine_.seconds_to_stream(weights, 4 * weights)) +
                 band_count * kSecondsToStartBand;
      seconds += overflow * (band_count - 1) * kUnhiddenShare * weights / kRateThroughCache;
      if (link + 1 < std::ssize(chain.links)) {
        seconds += overflow * rows * static_cast<double>(chain.links[link].row_bytes) / kRateThroughCache;
      }
    }
    return seconds;
  }

  void join(Chain chain) {
    PreparedLayer joined = {.description = layers_[chain.layers[0]].description};
    joined.use = layers_[chain.layers.back()].use;
    joined.use.reads.clear();
    std::size_t scratch = 0;
    for (const int index : chain.layers) {
      PreparedLayer& layer = layers_[index];
      if (index != chain.layers[0]) {
        append(joined.description, layer.description);
      }
      std::ranges::copy_if(layer.use.reads, std::back_inserter(joined.use.reads), [&](int buffer) {
        return std::none_of(chain.links.begin(), chain.links.end() - 1,
                            [&](const Link& link) { return link.buffer == buffer; });
      });
      std::ranges::copy(layer.weights, std::back_inserter(joined.weights));
      scratch = std::max<std::size_t>(scratch, round_up(layer.steps[0].scratch_bytes, kCacheLine));
      layer.steps.clear();
      taken_[index] = true;
    }
    const std::vector<Type>& inputs = joined.description.inputs;
    const std::size_t first_size = inputs.empty() ? sizeof(float) : size_of(inputs[0].dtype);
    joined.description.activation_bytes =
        element_count(layers_[chain.layers[0]].inputs[0].shape) * first_size +
        bytes_of(layers_[chain.layers.back()].outputs[0]);
    const int last = chain.layers.back();
    const auto shared = std::make_shared<const Chain>(std::move(chain));
    const auto run = [shared, scratch](std::int64_t task, const Frame& frame) {
      shared->stripes[task].run(shared->links, frame.scratch + scratch, frame);
    };
    const std::size_t windows =
        std::ranges::max_element(shared->stripes, {}, &BandPlan::window_bytes)->window_bytes();
    joined.steps.push_back({std::ssize(shared->stripes), run, scratch + windows});
    layers_[last] = std::move(joined);
  }

  std::vector<PreparedLayer> layers_;
  const std::vector<Buffer>& buffers_;
  const Machine& machine_;
  std::vector<std::vector<int>> readers_;  ///< by buffer, in order
  std::vector<std::size_t> element_sizes_;
  std::vector<bool> taken_;
};

}  // namespace

std::vector<PreparedLayer> chain_layers(std::vector<PreparedLayer> layers, const std::vector<Buffer>& buffers,
                                        const Machine& machine) {
  return Chainer(std::move(layers), buffers, machine).run();
}

}  // namespace strop::cpu
