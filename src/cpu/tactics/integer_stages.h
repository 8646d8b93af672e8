#pragma once

// Finds the stretches of a program that regroup into a multiply-add, bounds and a rounding.

#include <limits>
#include <optional>
#include <vector>

#include "cpu/kernels/requantization.h"
#include "graph/graph.h"

namespace strop::cpu {

/// clamp(x * gains + shifts + addend * addend_gain, low, high), perhaps rounded. There is a gain and a shift
/// for each channel, or one for all.
struct AffineStage {
  std::vector<double> gains = {1};
  std::vector<double> shifts = {0};
  double addend_gain = 0;
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool rounds = false;

  Requantization::Limits limits() const {
    return {static_cast<float>(low), static_cast<float>(high), rounds};
  }

  /// The same, within the range of a type of bytes.
  Requantization::Limits limits_for(DType dtype) const;
};

/// The first instructions of an epilogue, regrouped. Inputs go by their places among the node's.
struct AffineStages {
  int instructions = 0;
  /// Multiplies the sums first: a scale, for all channels or for each, that only a run can know.
  std::optional<std::size_t> factor;
  AffineStage first;
  /// It has one gain for all channels.
  std::optional<AffineStage> second;
  std::optional<std::size_t> addend;  ///< the second stage's: uint8, in the output's shape

  const AffineStage& last() const { return second ? *second : first; }
};

/// The stage less its lower bound, if its results are then uint8.
std::optional<AffineStage> as_codes(const AffineStage& stage);

/// As many instructions as fit.
AffineStages find_affine_stages(const Node& node, bool may_have_two);

/// Takes from the end of a program the longest stage that rounds, or else gives one that does nothing.
/// `scalars` are the inputs that are constant scalars. The first instruction stays, unless `may_take_all`
/// says that input 0 can stand for the result. Without `may_regroup`, the stage starts at its rounding.
AffineStage take_last_stage(Program& program, const std::vector<std::optional<double>>& scalars,
                            bool may_take_all, bool may_regroup);

}  // namespace strop::cpu
