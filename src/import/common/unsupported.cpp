#include "import/common/unsupported.h"

#include <algorithm>

#include "base/error.h"

namespace strop {

void UnsupportedNodes::add(std::string_view node, std::string_view type, std::string_view version,
                           std::string_view reason) {
  std::string kind(type);
  if (!version.empty()) {
    kind += fmt::format(" ({})", version);
  }
  if (!reason.empty()) {
    kind += fmt::format(", {}", reason);
  }
  nodes_by_kind_[kind].emplace_back(node);
}

void UnsupportedNodes::fail_if_any() const {
  constexpr std::size_t kMostNamesInLine = 20;
  if (nodes_by_kind_.empty()) {
    return;
  }
  std::string lines;
  for (const auto& [kind, nodes] : nodes_by_kind_) {
    lines += fmt::format("  {}:", kind);
    const std::size_t named = std::min(nodes.size(), kMostNamesInLine);
    for (std::size_t i = 0; i < named; ++i) {
      lines += fmt::format("{} '{}'", i == 0 ? "" : ",", nodes[i]);
    }
    lines += named < nodes.size() ? fmt::format(" and {} more\n", nodes.size() - named) : "\n";
  }
  fail(
      "the model has unsupported nodes:\n{}Export it without them, or name tensors before them as outputs, "
      "or tensors after them as inputs, or give a plug-in that has them",
      lines);
}

}  // namespace strop
