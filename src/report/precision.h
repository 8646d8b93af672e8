#pragma once

// What the guard did, and what a comparison found. docs/precision.md lists the members of the objects.

#include <string>

#include "measure/comparison.h"

namespace strop {

bool has_fallbacks(const PrecisionReport& report);

/// Whole lines; none for a float32 engine in which the guard changed nothing.
std::string format_precision(const PrecisionReport& report);

std::string format_discrepancy(const Discrepancy& discrepancy);

/// An error that is not finite is null.
std::string to_json(const PrecisionReport& report);
std::string to_json(const Discrepancy& discrepancy);

}  // namespace strop
