#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/ops.h"

struct strop_plugin;

namespace strop {

/// The plug-ins that one load was given. Nothing is registered for the whole process.
class Plugins {
 public:
  /// Fails unless the plug-in is sound, and has no name in common with another.
  void add(const strop_plugin* plugin);

  /// Opens a library, which stays open for good.
  void open(const std::filesystem::path& path);

  std::vector<std::string> names() const;

  /// The operator for nodes of this type, as yet without attributes and results.
  std::optional<op::Custom> find(std::string_view type) const;

 private:
  std::vector<const strop_plugin*> plugins_;
};

}  // namespace strop
