#include "plan/precision.h"

#include <algorithm>
#include <array>

namespace strop {
namespace {

constexpr std::array<std::string_view, 5> kPrecisionNames = {"fp32", "tf32", "bf16", "fp16", "int8"};

}  // namespace

std::string_view name_of(Precision precision) {
  return kPrecisionNames.at(static_cast<std::size_t>(precision));
}

std::optional<Precision> precision_named(std::string_view name) {
  const auto* const found = std::ranges::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end()) {
    return std::nullopt;
  }
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

const Permit& PrecisionPolicy::of(std::int64_t node_id) const {
  const auto found = exceptions.find(node_id);
  return found == exceptions.end() ? general : found->second;
}

}  // namespace strop
