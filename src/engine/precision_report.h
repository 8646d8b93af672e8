#pragma once

#include <string>

#include "base/log.h"
#include "strop/precision.h"

namespace strop {

/// A relative error, to two digits.
std::string format_error(double error);

void tell(const PrecisionCheck& check, const Log& log);

}  // namespace strop
