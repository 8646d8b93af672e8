#pragma once

#include <string_view>

#include "plan/device.h"

namespace strop {

/// The device that "cpu", "cuda" or "cuda:N" names. Fails, with the cause, if it cannot be used.
const Device& find_device(std::string_view name);

}  // namespace strop
