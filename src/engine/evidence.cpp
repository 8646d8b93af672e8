#include "engine/evidence.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "plan/deviation.h"

namespace strop {
namespace {

/// Errors that build up in a state show only after some runs.
constexpr int kStepsWithState = 4;
constexpr std::size_t kSamplesInBatch = 4;
constexpr std::size_t kMostExpectedBytes = std::size_t{512} << 20;

/// A result this small can come near zero by chance, so it is measured against the whole batch.
constexpr std::int64_t kFewElements = 16;

/// A first layer gives a signal near 1 for the inputs that it was trained on. One that answers unit inputs
/// with less than this is meant for far larger ones.
constexpr double kFaintResponse = 0.04;

/// Nobody asked for the check of a float32 build, so it may cost less.
RunLimits limits_when_seeded(Precision precision) {
  if (precision == Precision::fp32) {
    return {.flops = 5e11, .bytes = std::size_t{2} << 30, .seconds = 1};
  }
  return {.flops = 5e13, .bytes = std::size_t{16} << 30, .seconds = 10};
}

/// The share of a number by which it may be rounded.
double unit_roundoff(Precision precision) {
  if (precision == Precision::fp32) {
    return 0x1p-23;
  }
  return precision == Precision::fp16 || precision == Precision::tf32 ? 0x1p-11 : 0x1p-8;
}

std::shared_ptr<const Graph> with_first_response(const Watched& watched, const GuardSetting& setting) {
  const Value* const response = setting.samples.empty() ? first_response(*watched.graph) : nullptr;
  return response != nullptr ? with_outputs(*watched.graph, {&response, 1}) : watched.graph;
}

bool is_faint(const Tensor& one_response, const Tensor& another) {
  Deviation deviation;
  if (one_response.shape() == another.shape()) {
    deviation.add(one_response, another);
  }
  return deviation.squared_difference <=
         kFaintResponse * kFaintResponse * static_cast<double>(deviation.compared);
}

bool has_nan(const std::vector<Tensor>& results) {
  return std::ranges::any_of(results, [](const Tensor& result) { return census_of(result).nans > 0; });
}

bool has_nothing_finite(const std::vector<Tensor>& results) {
  return std::ranges::all_of(results, [](const Tensor& result) { return census_of(result).compared == 0; });
}

/// The error of one result over the samples of a batch.
class ErrorTally {
 public:
  /// float32's bound is promised for the plain relative error.
  explicit ErrorTally(Precision precision) : by_spread_(precision != Precision::fp32) {}

  void add(const Tensor& result, const Tensor& expected, Demand demand) {
    ++count_;
    if (result.shape() != expected.shape()) {
      squares_ += demand == Demand::close ? 1 : 0;
    } else if (expected.size() < kFewElements) {
      small_.add(result, expected);
    } else {
      Deviation deviation;
      deviation.add(result, expected);
      squares_ += std::pow(by_spread_ ? deviation.relative_to_spread() : deviation.relative(), 2);
    }
  }

  double error(Demand demand) const {
    const double error = std::max(small_.relative(), std::sqrt(squares_ / count_));
    return demand == Demand::finite && std::isfinite(error) ? 0 : error;
  }

 private:
  bool by_spread_;
  Deviation small_;
  double squares_ = 0;
  int count_ = 0;
};

}  // namespace

Evidence::Evidence(const Watched& watched, Precision precision, const GuardSetting& setting,
                   PrecisionPolicy policy, WeightStore store)
    : setting_(setting),
      precision_(precision),
      demands_(watched.demands),
      reference_(with_first_response(watched, setting), *setting.device, setting.threads, std::move(policy),
                 std::move(store)) {
  if (setting.samples.empty()) {
    add_seeded();
  } else {
    add_samples();
  }
  drop_undefined();
}

std::string Evidence::describe() const {
  std::size_t count = 0;
  std::string names;
  for (const Batch& batch : batches_) {
    count += batch.samples.size();
    names += (names.empty() ? "" : "; ") + batch.name;
  }
  if (setting_.samples.empty()) {
    return fmt::format("seeded inputs ({})", names);
  }
  return fmt::format("{} of the given samples", count);
}

double Evidence::error_of(Rehearsal& build, const Batch& batch) const {
  const std::vector<double> errors = errors_of(build, batch, batch.samples);
  return errors.empty() ? 0 : std::ranges::max(errors);
}

double Evidence::seconds_of(Rehearsal& build) const {
  const Stopwatch stopwatch;
  try_run(build, batches_.front().samples.front());
  return stopwatch.seconds();
}

void Evidence::excuse_unstable(Batch& batch, double tolerance) {
  if (std::ranges::count(batch.demands, Demand::close_if_stable) == 0) {
    return;
  }
  // Plain sums still bring a result closer that float32 settles only to some times the tolerance.
  const double most_change = precision_ == Precision::fp32 ? 20 * tolerance : tolerance;
  std::vector<Sample> samples;
  for (const Sample& sample : batch.samples) {
    samples.push_back(nudged(sample, unit_roundoff(precision_)));
  }
  const std::vector<double> changes = errors_of(reference_, batch, samples);
  for (std::size_t index = 0; index < changes.size(); ++index) {
    if (batch.demands[index] == Demand::close_if_stable && changes[index] > most_change) {
      batch.demands[index] = Demand::finite;
      notes_.push_back(fmt::format(
          "Even in fp32, '{}' jumps when its inputs ({}) are rounded, so there it need only be finite.",
          reference_.graph().outputs()[index].name, batch.name));
    }
  }
}

void Evidence::add_samples() {
  const std::vector<Sample>& samples = setting_.samples;
  std::size_t bytes = 0;
  for (std::size_t first = 0; first < samples.size() && bytes < kMostExpectedBytes;
       first += kSamplesInBatch) {
    const std::size_t end = std::min(first + kSamplesInBatch, samples.size());
    std::vector<Outcome> outcomes;
    for (std::size_t index = first; index < end; ++index) {
      setting_.poll();
      outcomes.push_back(
          with_context(fmt::format("sample {}", index + 1), [&] { return run(samples[index], {}); }));
      for (const Tensor& result : outcomes.back().results) {
        bytes += result.byte_size();
      }
    }
    add_batch(fmt::format("samples {} to {}", first + 1, end), std::move(outcomes));
  }
}

void Evidence::add_seeded() {
  std::vector<std::vector<Shape>> tries;
  if (setting_.example) {
    std::ranges::transform(*setting_.example, std::back_inserter(tries.emplace_back()), &Tensor::shape);
  } else {
    tries = shapes_to_try(reference_.graph(), setting_.sizes);
  }
  std::string cause;
  for (const std::vector<Shape>& shapes : tries) {
    try {
      add_seeded_at(shapes);
      return;
    } catch (const Error& error) {
      cause = cause.empty() ? error.what() : cause;
    }
    if (!batches_.empty()) {
      break;
    }
  }
  notes_.push_back(fmt::format("The model does not run on {} seeded inputs: {}.",
                               batches_.empty() ? "any" : "some",
                               tries.empty() ? "they would be too large" : cause));
}

void Evidence::add_seeded_at(const std::vector<Shape>& shapes) {
  if (setting_.example) {
    add_batch("the run's own", {run(*setting_.example, {})});
  }
  if (precision_ == Precision::int8) {
    for (const Spread spread : {Spread::normal, Spread::unit, Spread::signed_unit, Spread::levels}) {
      add_batch(std::string(name_of(spread)), run_seeded(shapes, {spread, spread}));
    }
    return;
  }
  std::vector<Outcome> unit = run_seeded(shapes, {Spread::normal, Spread::unit});
  const bool has_response = unit.front().results.size() > demands_.size();
  const bool takes_unit = has_response && !is_faint(unit.front().results.back(), unit.back().results.back());
  const bool has_floats = std::ranges::any_of(unit.front().sample, is_float, &Tensor::dtype);
  if (!has_floats) {
    add_batch("integers", std::move(unit));
  } else if (precision_ == Precision::fp32) {
    add_batch(fmt::format("{} and {}", name_of(Spread::normal), name_of(Spread::unit)), std::move(unit));
  } else {
    // The search spends most of this tolerance, so a mild spread must not be averaged with a harsh one.
    for (const Spread spread : {Spread::normal, Spread::unit}) {
      add_batch(std::string(name_of(spread)), run_seeded(shapes, {spread, spread}));
    }
  }

  // float32 has no range to outgrow, so only the scale that a model is meant for matters.
  if (has_floats && (!takes_unit || precision_ != Precision::fp32)) {
    add_batch(std::string(name_of(Spread::levels)), run_seeded(shapes, {Spread::levels, Spread::levels}),
              takes_unit);
  }
}

std::vector<Evidence::Outcome> Evidence::run_seeded(const std::vector<Shape>& shapes,
                                                    std::initializer_list<Spread> spreads) {
  std::vector<Outcome> outcomes;
  for (const Spread spread : spreads) {
    Sample sample = seeded_sample(reference_.graph(), shapes, spread, static_cast<int>(outcomes.size()));
    for (std::size_t index = 0; setting_.example && index < sample.size(); ++index) {
      sample[index] = is_float(sample[index].dtype()) ? sample[index] : (*setting_.example)[index];
    }
    outcomes.push_back(run(std::move(sample), limits_when_seeded(precision_)));
  }
  return outcomes;
}

Evidence::Outcome Evidence::run(Sample sample, const RunLimits& limits) {
  const Stopwatch stopwatch;
  std::vector<Tensor> results = reference_.run(sample, kStepsWithState, limits);
  slowest_run_ = std::max(slowest_run_, stopwatch.seconds());
  return {std::move(sample), std::move(results)};
}

void Evidence::add_batch(std::string name, std::vector<Outcome> outcomes, bool doubtful) {
  Batch& batch = batches_.emplace_back(Batch{std::move(name), doubtful, demands_});
  for (Outcome& outcome : outcomes) {
    outcome.results.resize(demands_.size());
    batch.samples.push_back(std::move(outcome.sample));
    batch.expected.push_back(std::move(outcome.results));
  }
}

/// A sample that gives NaN is outside the model's domain, unless they all do. Then what is finite counts.
void Evidence::drop_undefined() {
  const bool all_have_nan = std::ranges::all_of(
      batches_, [](const Batch& batch) { return std::ranges::all_of(batch.expected, has_nan); });
  std::size_t dropped = 0;
  for (Batch& batch : batches_) {
    for (auto index = std::ssize(batch.samples) - 1; index >= 0; --index) {
      if (all_have_nan ? has_nothing_finite(batch.expected[index]) : has_nan(batch.expected[index])) {
        batch.samples.erase(batch.samples.begin() + index);
        batch.expected.erase(batch.expected.begin() + index);
        ++dropped;
      }
    }
  }
  std::erase_if(batches_, [](const Batch& batch) { return batch.samples.empty(); });
  if (dropped > 0) {
    notes_.push_back(fmt::format("Even fp32 gives NaN on {} of the inputs, which were left out.", dropped));
  }
  if (all_have_nan && !batches_.empty()) {
    notes_.emplace_back("Even fp32 gives some NaN on every input, so only its finite results were compared.");
  }
  if (std::ranges::all_of(batches_, &Batch::doubtful)) {
    std::ranges::for_each(batches_, [](Batch& batch) { batch.doubtful = false; });
  }
}

std::optional<std::vector<Tensor>> Evidence::try_run(Rehearsal& build, const Sample& sample) const {
  // Rounding can keep a loop from ending, or put an index out of range.
  try {
    return build.run(sample, kStepsWithState, {.seconds = 5 + 20 * slowest_run_});
  } catch (const Error& error) {
    setting_.log("  A trial failed: {}", error.what());
    return std::nullopt;
  }
}

std::vector<double> Evidence::errors_of(Rehearsal& build, const Batch& batch,
                                        std::span<const Sample> samples) const {
  std::vector<ErrorTally> tallies(demands_.size(), ErrorTally(precision_));
  std::vector<double> errors(demands_.size(), std::numeric_limits<double>::infinity());
  for (std::size_t at = 0; at < samples.size(); ++at) {
    const std::optional<std::vector<Tensor>> results = try_run(build, samples[at]);
    if (!results) {
      return errors;
    }
    for (std::size_t index = 0; index < tallies.size(); ++index) {
      tallies[index].add((*results)[index], batch.expected[at][index], batch.demands[index]);
    }
  }
  std::ranges::transform(tallies, batch.demands, errors.begin(), &ErrorTally::error);
  return errors;
}

}  // namespace strop
