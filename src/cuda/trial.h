#pragma once

#include <map>
#include <memory>

#include "cuda/audit.h"
#include "cuda/loader.h"
#include "cuda/planner.h"
#include "plan/tuner.h"

namespace strop::cuda {

/// The elements that one of the plan's memories repeats in the problem's trials. Those of each memory differ,
/// so that operands neither cancel nor pass for one another.
Tensor noise_for(const Problem& problem, int memory, DType dtype);

/// Made-up operands on which the offers for one task are timed and audited. All calls, its trials' too, need
/// a Scope.
class TrialGround {
 public:
  /// `weights_are_cold` says that the model's weights do not stay in the cache from run to run.
  TrialGround(Loader& loader, const std::vector<Memory>& memories, const Problem& problem,
              bool weights_are_cold)
      : loader_(loader), memories_(memories), problem_(problem), weights_are_cold_(weights_are_cold) {}

  /// The trial must not outlive this. `seconds` is about how long one run should take.
  std::unique_ptr<Trial> prepare(const Offer& offer, double seconds);

  /// Runs the offer, and tells whether it gives the CPU's result.
  bool is_sound(const Offer& offer, const Auditor& auditor);

 private:
  class Run;

  /// The stand-in for one of the plan's memories, full of noise.
  std::byte* stand_in(int memory);
  void fill(int memory);

  /// All that one of the plan's memories holds for the trials, copied to the host.
  Tensor read(int memory);

  Loader& loader_;
  const std::vector<Memory>& memories_;
  const Problem& problem_;
  bool weights_are_cold_;
  std::map<int, std::shared_ptr<std::byte>> stand_ins_;
  std::shared_ptr<std::byte> cache_filler_;
};

}  // namespace strop::cuda
