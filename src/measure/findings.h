#pragma once

#include <string>
#include <vector>

#include "measure/profile.h"

namespace strop {

/// The few things that take most of the time, the largest first, each with its remedy if Strop has one.
std::vector<std::string> findings_of(const Profile& profile, int available_threads, bool has_16_bit_products);

}  // namespace strop
