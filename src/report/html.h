#pragma once

#include <string>
#include <string_view>

namespace strop {

/// A page that needs no other file, from a profile's JSON. `baseline` is empty, or the valid JSON of an
/// earlier profile to show beside it.
std::string to_html(std::string_view profile, std::string_view baseline);

}  // namespace strop
