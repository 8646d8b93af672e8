#include "measure/comparison.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "engine/inquiry.h"
#include "engine/runner.h"
#include "measure/comparison_layers.h"

namespace strop {
namespace {

constexpr double kPromisedError = 1e-4;

double usual_tolerance(const Network& network) {
  const PrecisionRequest& request = network.precision().request;
  double tolerance = std::max(kPromisedError, default_tolerance(request.floats_on(network.device())));
  for (const PrecisionRequest::Override& entry : request.overrides) {
    tolerance = std::max(tolerance, default_tolerance(entry.precision));
  }
  const bool is_quantized =
      request.int8 || (network.graph() != nullptr && rounds_activations(*network.graph()));
  return is_quantized ? default_tolerance(Precision::int8) : tolerance;
}

/// For each of `ours`, the position of its partner: by name where all have one, and otherwise by position.
std::vector<std::size_t> partners_of(const std::vector<TensorInfo>& ours,
                                     const std::vector<TensorInfo>& theirs, std::string_view kind) {
  const auto position_of = [&](const TensorInfo& port) {
    return static_cast<std::size_t>(std::ranges::find(theirs, port.name, &TensorInfo::name) - theirs.begin());
  };
  const bool by_name =
      std::ranges::all_of(ours, [&](const TensorInfo& port) { return position_of(port) < theirs.size(); });
  require(by_name || ours.size() == theirs.size(), "the two have {} and {} {}, with other names", ours.size(),
          theirs.size(), kind);
  std::vector<std::size_t> partners;
  partners.reserve(ours.size());
  for (const TensorInfo& port : ours) {
    partners.push_back(by_name ? position_of(port) : partners.size());
  }
  return partners;
}

template <class T>
std::vector<T> picked(const std::vector<T>& items, const std::vector<std::size_t>& positions) {
  std::vector<T> chosen;
  chosen.reserve(positions.size());
  for (const std::size_t position : positions) {
    chosen.push_back(items[position]);
  }
  return chosen;
}

/// Quantised integers as the real numbers that they stand for.
Tensor real_values(const Tensor& tensor, const TensorInfo& port) {
  if (port.scale == 0 || is_float(tensor.dtype())) {
    return tensor;
  }
  Tensor reals = convert(tensor, DType::f64);
  for (double& value : reals.values<double>()) {
    value = (value - static_cast<double>(port.zero_point)) * port.scale;
  }
  return reals;
}

/// A network that runs each sample from its initial state, with the same random numbers as any other.
class Contender {
 public:
  explicit Contender(std::shared_ptr<const Network> network) : runner_(std::move(network)) {}

  const Ports& ports() const { return runner_.network().ports(); }

  std::vector<Tensor> run(const Sample& sample) {
    runner_.reset(0, 0);
    std::vector<Tensor> results = runner_.run(sample);
    std::ranges::transform(results, ports().outputs, results.begin(), real_values);
    return results;
  }

 private:
  Runner runner_;
};

class Comparer {
 public:
  Comparer(const Engine& engine, const Reference& reference)
      : network_(engine.network()), reference_(reference), ours_(reference_to(engine).network) {
    const std::vector<TensorInfo>& outputs = ours_.ports().outputs;
    if (reference.network) {
      theirs_.emplace(reference.network);
      their_inputs_ = partners_of(reference.network->ports().inputs, ours_.ports().inputs, "inputs");
      their_outputs_ = partners_of(outputs, reference.network->ports().outputs, "outputs");
    }
    for (const auto& named : reference.results) {
      require(std::ranges::count(outputs, named.first, &TensorInfo::name) > 0,
              "there is no output '{}'; name an inner tensor with --output to make it one", named.first);
    }
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      if (reference.network || reference.results.contains(outputs[index].name)) {
        compared_.push_back(index);
        totals_.push_back(
            {.name = outputs[index].name, .precision = std::string(name_of(outputs[index].dtype))});
      }
    }
    require(!compared_.empty(), "there is no reference for any output");
  }

  void add(const Sample& sample) {
    const std::vector<Tensor> results = picked(ours_.run(sample), compared_);
    const std::vector<Tensor> expected = expected_of(sample);
    for (std::size_t index = 0; index < results.size(); ++index) {
      add_difference(results[index], expected[index], totals_[index]);
      Difference alone;
      add_difference(results[index], expected[index], alone);
      if (alone.error > worst_error_) {
        worst_error_ = alone.error;
        worst_sample_ = sample;
        std::ranges::transform(worst_sample_, worst_sample_.begin(), &Tensor::clone);
      }
    }
  }

  const std::vector<Difference>& outputs() const { return totals_; }

  std::vector<Difference> layers() const {
    if (!reference_.network) {
      return inspect_layers(network_, worst_sample_);
    }
    return compare_layers(network_, worst_sample_, *reference_.network, picked(worst_sample_, their_inputs_));
  }

 private:
  std::vector<Tensor> expected_of(const Sample& sample) {
    if (theirs_) {
      return picked(theirs_->run(picked(sample, their_inputs_)), their_outputs_);
    }
    std::vector<Tensor> expected;
    for (const TensorInfo& output : picked(ours_.ports().outputs, compared_)) {
      expected.push_back(real_values(reference_.results.at(output.name), output));
    }
    return expected;
  }

  const Network& network_;
  const Reference& reference_;
  Contender ours_;
  std::optional<Contender> theirs_;
  std::vector<std::size_t> their_inputs_;
  std::vector<std::size_t> their_outputs_;
  std::vector<std::size_t> compared_;  ///< positions among our outputs
  std::vector<Difference> totals_;
  double worst_error_ = -1;
  Sample worst_sample_;
};

}  // namespace

bool Discrepancy::passed() const {
  return std::ranges::none_of(outputs, [&](const Difference& output) { return output.exceeds(tolerance); });
}

std::optional<std::size_t> Discrepancy::first_diverging() const {
  const auto found =
      std::ranges::find_if(layers, [&](const Difference& layer) { return layer.exceeds(tolerance); });
  return found == layers.end() ? std::nullopt : std::optional<std::size_t>(found - layers.begin());
}

Discrepancy compare(const Engine& engine, const Reference& reference, const SampleStream& samples,
                    std::optional<double> tolerance) {
  const double usual = std::max(usual_tolerance(engine.network()),
                                reference.network ? usual_tolerance(*reference.network) : 0);
  Discrepancy result = {.subject = reference_to(engine).description,
                        .reference = reference.description,
                        .tolerance = tolerance.value_or(usual)};
  Comparer comparer(engine, reference);
  for (std::optional<Sample> sample = samples(); sample; sample = samples()) {
    require(++result.samples == 1 || reference.network,
            "saved results are those of one sample, and there are more");
    comparer.add(*sample);
  }
  require(result.samples > 0, "there are no inputs to compare on");
  result.outputs = comparer.outputs();
  result.layers = comparer.layers();
  return result;
}

SampleStream only(Sample sample) {
  return [left = std::optional(std::move(sample))]() mutable { return std::exchange(left, std::nullopt); };
}

}  // namespace strop
