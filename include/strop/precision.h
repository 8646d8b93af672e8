#pragma once

#include <string>
#include <vector>

#include "strop/export.h"

namespace strop {

/// Forces a precision on the layers that come from a node of the model.
struct LayerPrecision {
  std::string node;  ///< its name, in which one '*' stands for any text
  std::string precision;
};

/// A layer that the guard made more precise than was asked.
struct Fallback {
  std::string layer;  ///< the model's nodes, joined with " + "
  std::string precision;
  std::string reason;
};

/// One comparison with float32, made while building. Errors are relative, in the L2 norm.
struct PrecisionCheck {
  /// What was checked, such as "bf16", or "fast sums" in a float32 engine.
  std::string subject;
  /// What it was checked on; empty if nothing could be run.
  std::string inputs;
  double tolerance = 0;
  double unguarded_error = 0;
  double error = 0;
  std::vector<Fallback> fallbacks;
  /// What the fallbacks add to the time of a run; 0.05 is 5%.
  double slowdown = 0;
  /// What could not be judged, and why, as sentences.
  std::vector<std::string> notes;
};

struct PrecisionReport {
  /// What layers may use, such as "fp16" or "int8+bf16".
  std::string precision = "fp32";
  std::vector<PrecisionCheck> checks;
};

/// Whole lines, for people.
STROP_API std::string to_string(const PrecisionReport& report);

}  // namespace strop
