#pragma once

#include <optional>
#include <set>
#include <string>

#include "calibrate/calibration.h"
#include "engine/evidence.h"

namespace strop {

struct Int8Choice {
  /// The layers of the calibration that stay in float, by the request or by the guard.
  std::set<std::string> left_out;
  /// Those of them that the guard chose.
  std::set<std::string> spared;
  /// Nothing if the guard is off.
  std::optional<PrecisionCheck> check;
};

/// Chooses which layers of a graph, as it was imported, are to be quantised.
Int8Choice guard_int8(const Graph& imported, const Calibration& calibration, const GuardSetting& setting);

}  // namespace strop
