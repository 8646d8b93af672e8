#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace strop {

/// Collects the nodes that an importer cannot lower, so that a user learns of them all at once.
class UnsupportedNodes {
 public:
  /// `version` is in the format's own words, such as "opset 17", and may be empty, as may `reason`.
  void add(std::string_view node, std::string_view type, std::string_view version,
           std::string_view reason = {});

  /// Fails, if any node was added, with one line for each kind of node.
  void fail_if_any() const;

 private:
  std::map<std::string, std::vector<std::string>> nodes_by_kind_;
};

}  // namespace strop
