#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "plan/precision.h"

namespace strop {

/// A tactic made ready to run alone on made-up inputs, the same for every candidate of a problem.
class Trial {
 public:
  virtual ~Trial() = default;

  /// Runs once, with the weights as cold as they will be in the network, and gives the seconds taken.
  virtual double time() = 0;

  /// The output of the last run.
  virtual std::span<const float> result() const = 0;
};

/// One way to compute a layer.
struct Candidate {
  std::string name;
  double estimate = 0;  ///< seconds
  std::size_t scratch_bytes = 0;
  std::function<std::unique_ptr<Trial>()> prepare;
  Precision precision = Precision::fp32;  ///< decides how far its result may be from the others'
  /// Its times count this many times over, where its rounding is only worth a clear gain.
  double handicap = 1;
};

/// Chooses between the candidates for a layer.
class Tuner {
 public:
  virtual ~Tuner() = default;

  /// The position of the best candidate; there is at least one. `problem` holds all that the times depend
  /// on, the device and thread count included, and `layer` is for the log. Without `may_time`, only cached
  /// timings and estimates count. `progress` is the share of the model's layers already chosen.
  virtual std::size_t choose(const std::string& layer, const std::string& problem,
                             std::span<const Candidate> candidates, bool may_time, double progress) = 0;
};

}  // namespace strop
