#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/rehearsal.h"
#include "engine/seeded_inputs.h"
#include "engine/watched.h"

namespace strop {

/// Where the guard works, and on what.
struct GuardSetting {
  const Device* device = nullptr;
  int threads = 1;
  PrecisionRequest request;
  /// The user's. Without any, inputs are seeded.
  std::vector<Sample> samples;
  /// The inputs for which a graph was lowered late. Seeded ones take its shapes and its integers.
  std::optional<Sample> example;
  /// Those of the graph's open sizes that are known to be typical.
  Bindings sizes;
  Log log;
  /// Gets each note that means a result may be wrong, or that the precision asked for is not used.
  std::function<void(const std::string& note)> warn = [](const std::string& /*note*/) {};
  /// Called before each trial, which it may cancel by throwing.
  std::function<void()> poll = [] {};
};

/// Samples that are judged together, with their results in float32.
struct Batch {
  std::string name;
  /// The model does not seem to be meant for such inputs.
  bool doubtful = false;
  std::vector<Demand> demands;
  std::vector<Sample> samples;
  std::vector<std::vector<Tensor>> expected;
};

/// What a graph gives in float32, against which other builds of it are measured.
class Evidence {
 public:
  /// Runs the samples under `policy`. `precision` is the one that will be judged.
  Evidence(const Watched& watched, Precision precision, const GuardSetting& setting,
           PrecisionPolicy policy = {}, WeightStore store = {});

  /// Empty if nothing could be run, and then the notes say why.
  std::vector<Batch>& batches() { return batches_; }
  const std::vector<std::string>& notes() const { return notes_; }
  const Rehearsal& reference() const { return reference_; }

  /// Such as "32 samples".
  std::string describe() const;

  /// The error of the worst result, as a root mean square over the batch. Infinite if a run fails.
  double error_of(Rehearsal& build, const Batch& batch) const;

  /// The time of one run, until it ends or fails.
  double seconds_of(Rehearsal& build) const;

  /// Stops judging those of the batch's results that float32 itself cannot settle, and notes them.
  void excuse_unstable(Batch& batch, double tolerance);

 private:
  struct Outcome {
    Sample sample;
    std::vector<Tensor> results;
  };

  void add_samples();
  void add_seeded();
  void add_seeded_at(const std::vector<Shape>& shapes);
  std::vector<Outcome> run_seeded(const std::vector<Shape>& shapes, std::initializer_list<Spread> spreads);
  Outcome run(Sample sample, const RunLimits& limits);
  void add_batch(std::string name, std::vector<Outcome> outcomes, bool doubtful = false);
  void drop_undefined();
  std::optional<std::vector<Tensor>> try_run(Rehearsal& build, const Sample& sample) const;
  std::vector<double> errors_of(Rehearsal& build, const Batch& batch, std::span<const Sample> samples) const;

  const GuardSetting& setting_;
  Precision precision_;
  std::vector<Demand> demands_;
  /// Has one more output than is watched, where the graph has a first response.
  Rehearsal reference_;
  double slowest_run_ = 0;
  std::vector<Batch> batches_;
  std::vector<std::string> notes_;
};

}  // namespace strop
