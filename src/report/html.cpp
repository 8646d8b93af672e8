#include "report/html.h"

#include <fmt/core.h>

#include "profile_page.h"

namespace strop {

std::string to_html(std::string_view profile, std::string_view baseline) {
  constexpr std::string_view kPlace = "{\"profile\": null}";
  const std::size_t place = kProfilePage.find(kPlace);

  std::string page(kProfilePage.substr(0, place));
  // A file may start with a byte order mark, which is not JSON.
  const std::string_view earlier = baseline.empty() ? "null" : baseline.substr(baseline.find('{'));
  // In JSON a '<' can only be inside a string, and without one nothing can end the script element.
  for (const char letter : fmt::format(R"({{"profile": {}, "baseline": {}}})", profile, earlier)) {
    page += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  return page.append(kProfilePage.substr(place + kPlace.size()));
}

}  // namespace strop
