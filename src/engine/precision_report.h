#pragma once

#include <string>

#include "strop/precision.h"

namespace strop {

/// A relative error, to two digits.
std::string format_error(double error);

/// Whole lines.
std::string to_string(const PrecisionCheck& check);

}  // namespace strop
