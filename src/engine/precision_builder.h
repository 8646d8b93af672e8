#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "calibrate/calibration.h"
#include "engine/blueprint.h"
#include "engine/evidence.h"

namespace strop {

/// The part of one load that has to do with precision: samples, calibration and the guard.
class PrecisionBuilder {
 public:
  /// The options outlive the builder.
  PrecisionBuilder(const Options& options, const Device& device, int threads,
                   std::function<void(const std::string&)> warn);
  PrecisionBuilder(const PrecisionBuilder&) = delete;
  PrecisionBuilder& operator=(const PrecisionBuilder&) = delete;

  /// All that the options add to what a build gives; nothing where its engine must not be cached.
  std::optional<std::string> cache_key() const;

  /// Gives the blueprint its graph, quantised if that is asked for, and the record of its precision. The
  /// graph stays null where lowering must wait for the inputs.
  void lower(const Source& source, Blueprint& blueprint);

  /// Whether the options ask an engine that was built earlier for another precision. Fails if only its
  /// model could give that.
  bool changes(const PrecisionRecord& built) const;

  /// Makes the record of such an engine fit the options and this device. The guard's decisions stay,
  /// unless the precision changes.
  void adapt(Blueprint& blueprint) const;

  /// Runs the guard on a blueprint whose tactics have been chosen, and adds to its report. Tells whether it
  /// has changed the policy, and so must be planned again.
  bool guard(Blueprint& blueprint);

 private:
  Graph quantized(Graph imported, const Source& source, Blueprint& blueprint);
  Calibration obtain_calibration(const Graph& imported, const Source& source, Blueprint& blueprint);
  bool has_samples() const { return options_.samples || !options_.sample_path.empty(); }

  /// The user's samples, of which the first are kept for the guard as they pass. They can be read only once.
  SampleStream open_stream(const Blueprint& blueprint);
  void read_samples(const Blueprint& blueprint);

  void add_check(PrecisionCheck check, PrecisionReport& report) const;

  const Options& options_;
  GuardSetting setting_;
  bool is_tuned_ = false;
  bool opened_samples_ = false;
  std::size_t sample_bytes_ = 0;
};

}  // namespace strop
