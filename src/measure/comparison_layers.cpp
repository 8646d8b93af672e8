#include "measure/comparison_layers.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "base/half.h"
#include "engine/rehearsal.h"
#include "engine/watched.h"
#include "measure/layer_log.h"

namespace strop {
namespace {

constexpr double kEndless = std::numeric_limits<double>::infinity();

/// What one node gave.
struct Tap {
  const Node* node = nullptr;
  Tensor result;
  Difference blank;  ///< with the layer's names, and nothing measured

  bool has_codes() const { return is_byte(result.dtype()) || gives_codes(*node); }
};

struct Taps {
  std::shared_ptr<const Lowering> lowering;  ///< owns the nodes
  std::vector<Tap> list;
};

Taps run_tapped(const Network& network, const Sample& inputs) {
  Taps taps = {network.select(inputs).lowering};
  const Graph& graph = taps.lowering->graph();
  std::vector<const Value*> values;
  for (const Node* node : graph.nodes()) {
    if (!holds_any<op::Reshape, op::Transpose, op::Slice, op::Expand, op::FromDims, op::Iota>(node->op)) {
      values.push_back(node->output());
    }
  }
  network.blueprint().check_unread();
  const PrecisionPolicy& policy = taps.lowering->policy;
  Rehearsal rehearsal(with_outputs(graph, values), network.device(), network.target().threads, policy,
                      taps.lowering->planner.snapshot());
  const std::vector<Tensor> results = rehearsal.run(inputs);

  std::map<std::string, std::string> precisions;
  for (const Layer& layer : rehearsal.layers()) {
    precisions.try_emplace(layer.type + layer.name, precision_of(layer));
  }
  for (const Value* value : values) {
    const Node& node = *value->producer;
    Tap tap = {&node,
               results[graph.outputs().size() + taps.list.size()],
               {node.name(), std::string(name_of(node.op))}};
    tap.blank.precision =
        precisions.try_emplace(tap.blank.type + node.name(), name_of(value->dtype)).first->second;
    // As an output the tensor is float32, which hides what the engine's own 16 bits would do to it.
    const auto may_be_half = [&](const Node* at) { return policy.of(at->id).precision == Precision::fp16; };
    if (network.device().accelerator() != nullptr && value->dtype == DType::f32 && value->exports == 0 &&
        may_be_half(&node) && std::ranges::all_of(value->users, may_be_half) &&
        census_of(tap.result).largest_result > kLargestHalf) {
      tap.blank.fault = "beyond the range of fp16";
    }
    taps.list.push_back(std::move(tap));
  }
  return taps;
}

/// The share of their sources that two layers have in common; 0 where they cannot be counterparts.
double likeness(const Tap& one, const Tap& other) {
  const auto is_product = [](const Node* node) {
    return sums_products(*node) || is_integer_product(node->op);
  };
  if (one.result.shape() != other.result.shape() || is_product(one.node) != is_product(other.node)) {
    return 0;
  }
  const std::vector<std::string>& ours = one.node->sources;
  const std::vector<std::string>& theirs = other.node->sources;
  const auto shared = static_cast<double>(std::ranges::count_if(
      ours, [&](const std::string& source) { return std::ranges::count(theirs, source) > 0; }));
  const bool is_same_node = one.node->id == other.node->id && ours == theirs;
  // A layer that ends elsewhere computes something else, unless what it adds is only a Quantize.
  const bool ends_alike = !ours.empty() && !theirs.empty() &&
                          (ours.back() == theirs.back() || one.has_codes() != other.has_codes());
  if (is_same_node || !ends_alike) {
    return is_same_node ? 2 : 0;
  }
  return shared / (static_cast<double>(ours.size() + theirs.size()) - shared);
}

/// Finds a layer's likest among those of another graph.
class Counterparts {
 public:
  explicit Counterparts(const std::vector<Tap>& taps) {
    for (const Tap& tap : taps) {
      for (const std::string& source : tap.node->sources) {
        by_source_[source].push_back(&tap);
      }
    }
  }

  /// The last of equals, which is where a node of the model that became several layers ends. May be null.
  const Tap* of(const Tap& tap) const {
    const Tap* best = nullptr;
    double best_likeness = 0;
    for (const std::string& source : tap.node->sources) {
      const auto found = by_source_.find(source);
      for (const Tap* other : found == by_source_.end() ? std::span<const Tap* const>() : found->second) {
        const double score = likeness(tap, *other);
        if (score > best_likeness || (score > 0 && score == best_likeness && other > best)) {
          best = other;
          best_likeness = score;
        }
      }
    }
    return best;
  }

 private:
  std::map<std::string, std::vector<const Tap*>> by_source_;
};

/// Codes have their scales in the programs around them. So they are mapped onto the floats by least squares,
/// with a line for each channel where there are rows enough to fit one.
Tensor fitted(const Tensor& codes, const Tensor& floats) {
  constexpr std::int64_t kFewestRows = 32;
  const std::int64_t last = codes.rank() > 0 ? std::max<std::int64_t>(codes.shape().back(), 1) : 1;
  const std::size_t channels = codes.size() / last >= kFewestRows ? last : 1;
  std::vector<double> x = to_vector<double>(codes);
  const std::vector<double> y = to_vector<double>(floats);

  struct Sums {
    double x = 0;
    double y = 0;
    double xx = 0;
    double xy = 0;
  };
  std::vector<Sums> sums(channels);
  for (std::size_t at = 0; at < x.size(); ++at) {
    Sums& sum = sums[at % channels];
    sum = {sum.x + x[at], sum.y + y[at], sum.xx + x[at] * x[at], sum.xy + x[at] * y[at]};
  }
  const double rows = static_cast<double>(x.size()) / static_cast<double>(channels);
  for (std::size_t at = 0; at < x.size(); ++at) {
    const Sums& sum = sums[at % channels];
    const double spread = rows * sum.xx - sum.x * sum.x;
    const double scale = spread > 0 ? (rows * sum.xy - sum.x * sum.y) / spread : 0;
    x[at] = scale * (x[at] - sum.x / rows) + sum.y / rows;
  }
  return Tensor::of(codes.shape(), x);
}

Difference difference_of(const Tap& ours, const Tap& theirs) {
  Tensor result = ours.result;
  Tensor reference = theirs.result;
  if (ours.has_codes()) {
    result = theirs.has_codes() ? convert(result, DType::f32) : fitted(result, reference);
  } else if (theirs.has_codes()) {
    reference = fitted(reference, result);
  }
  Difference difference = ours.blank;
  add_difference(result, reference, difference);
  return difference;
}

}  // namespace

void add_difference(const Tensor& result, const Tensor& reference, Difference& total) {
  if (result.shape() != reference.shape()) {
    total.fault =
        fmt::format("its shape is {}, not {}", to_string(result.shape()), to_string(reference.shape()));
    total.error = kEndless;
    return;
  }
  Deviation& deviation = total.deviation;
  deviation.add(result, reference);
  if (total.error == kEndless || deviation.unmatched > 0) {
    total.error = kEndless;
  } else if (is_float(result.dtype())) {
    total.error = deviation.relative();
  } else {
    total.error = static_cast<double>(deviation.differing) /
                  static_cast<double>(std::max<std::int64_t>(deviation.compared, 1));
  }
}

std::vector<Difference> compare_layers(const Network& ours, const Sample& our_inputs, const Network& theirs,
                                       const Sample& their_inputs) {
  const Taps our_taps = run_tapped(ours, our_inputs);
  const Taps their_taps = run_tapped(theirs, their_inputs);
  const Counterparts among_ours(our_taps.list);
  const Counterparts among_theirs(their_taps.list);
  std::vector<Difference> layers;
  for (const Tap& tap : our_taps.list) {
    if (const Tap* other = among_theirs.of(tap); other != nullptr && among_ours.of(*other) == &tap) {
      layers.push_back(difference_of(tap, *other));
    }
  }
  return layers;
}

std::vector<Difference> inspect_layers(const Network& network, const Sample& inputs) {
  std::vector<Difference> layers;
  for (const Taps taps = run_tapped(network, inputs); const Tap& tap : taps.list) {
    Difference layer = tap.blank;
    layer.deviation = census_of(tap.result);
    layer.fault = layer.deviation.nans > 0 ? "gives NaN" : layer.fault;
    if (!layer.fault.empty() || layer.deviation.infinities > 0) {
      layers.push_back(std::move(layer));
    }
  }
  return layers;
}

}  // namespace strop
