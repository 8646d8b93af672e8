#include "base/units.h"

#include <fmt/core.h>

#include <initializer_list>
#include <string_view>

namespace strop {
namespace {

/// `value` is in the first unit, and each unit is 1000 of the one before.
std::string in_best_unit(double value, std::initializer_list<std::string_view> units) {
  const std::string_view* unit = units.begin();
  for (; value >= 1000 && unit + 1 != units.end(); ++unit) {
    value /= 1000;
  }
  const int decimals = value < 10 ? 2 : 1;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

}  // namespace

std::string format_bytes(std::size_t bytes) {
  return bytes < 1000 ? fmt::format("{} B", bytes)
                      : in_best_unit(static_cast<double>(bytes) / 1000, {"kB", "MB", "GB", "TB"});
}

std::string format_seconds(double seconds) {
  return in_best_unit(seconds * 1e6, {"us", "ms", "s"});
}

}  // namespace strop
