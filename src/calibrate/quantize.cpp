#include "calibrate/quantize.h"

#include <algorithm>

#include "base/error.h"
#include "calibrate/encoding.h"
#include "calibrate/layers.h"
#include "calibrate/rounding.h"
#include "passes/query.h"

namespace strop::calibration {
namespace {

class Quantizer {
 public:
  Quantizer(const Graph& imported, const Calibration& calibration, const std::set<std::string>& left_out)
      : calibration_(calibration), left_out_(left_out), graph_(working_copy(imported)) {}

  Quantized run() && {
    for (const Siblings& siblings : weighted_layers(graph_)) {
      quantize_siblings(siblings);
    }
    graph_.remove_unused();
    return {std::move(graph_), std::move(report_)};
  }

 private:
  void quantize_siblings(const Siblings& siblings) {
    const Activation* input = nullptr;
    std::vector<passes::ChannelMap> maps;
    std::vector<Node*> chosen;
    std::vector<std::size_t> places;  // in the report
    for (const WeightedLayer& layer : siblings.layers) {
      const passes::ChannelMap map(*layer.node);
      const double terms = static_cast<double>(map.weights().size()) / static_cast<double>(map.outputs());
      report_.push_back({.name = layer.name,
                         .source = layer.source,
                         .multiply_adds = terms * passes::estimated_size(layer.node->output())});
      if (const Activation* activation = usable_activation(layer.name, map)) {
        input = activation;
        maps.push_back(map);
        chosen.push_back(layer.node);
        places.push_back(report_.size() - 1);
      }
    }
    if (input == nullptr) {
      return;
    }
    const Encoding encoding = choose_encoding(maps, *input);
    Value* const x = round_input(graph_, chosen, encoding);
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      const EncodedWeights weights = encode_weights(maps[i], *input, encoding);
      QuantizedLayer& entry = report_[places[i]];
      entry.in_int8 = true;
      entry.equalized = !encoding.gains.empty();
      entry.expected_error = weights.expected_error;
      rebuild(*chosen[i], x, weights);
    }
  }

  /// Null where the layer is to stay in float.
  const Activation* usable_activation(const std::string& name, const passes::ChannelMap& map) const {
    const auto found = calibration_.layers.find(name);
    if (found == calibration_.layers.end() || left_out_.contains(name)) {
      return nullptr;
    }
    const Activation& activation = found->second;
    const std::int64_t channels = std::ssize(activation.channels.mean);
    require(channels == 0 || channels == map.inputs(),
            "the calibration gives layer '{}' {} channels, but it reads {}; calibrate again", name, channels,
            map.inputs());
    return is_encodable(map, activation) ? &activation : nullptr;
  }

  Value* emit(Op op, std::vector<Value*> inputs, const std::vector<std::string>& sources) {
    return graph_.add_node(std::move(op), std::move(inputs), sources)->output();
  }

  void rebuild(const Node& layer, Value* x, const EncodedWeights& encoded) {
    Value* const weights = emit(op::Dequantize{},
                                {graph_.add_constant(encoded.levels), graph_.add_constant(encoded.scales),
                                 graph_.add_constant(Tensor::zeros(DType::i8, {}))},
                                layer.sources);
    Value* result = emit(layer.op, {x, weights}, layer.sources);
    if (const std::vector<float>& means = encoded.lost_means; !means.empty()) {
      Value* const correction = graph_.add_constant(Tensor::of({std::ssize(means)}, means));
      result = emit(op::Apply{Function::add}, {result, correction}, layer.sources);
    }
    graph_.replace(layer.output(), result);
  }

  const Calibration& calibration_;
  const std::set<std::string>& left_out_;
  Graph graph_;
  std::vector<QuantizedLayer> report_;
};

}  // namespace
}  // namespace strop::calibration

namespace strop {

Quantized quantize(const Graph& imported, const Calibration& calibration,
                   const std::set<std::string>& left_out) {
  return calibration::Quantizer(imported, calibration, left_out).run();
}

}  // namespace strop
