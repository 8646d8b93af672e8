#include "graph/plugins.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/shared_library.h"
#include "strop/plugin.h"

namespace strop {
namespace {

std::span<const strop_operator> operators_of(const strop_plugin& plugin) {
  return {plugin.operators, plugin.operator_count};
}

}  // namespace

void Plugins::add(const strop_plugin* plugin) {
  require(plugin != nullptr, "a plug-in is null");
  if (std::ranges::count(plugins_, plugin) > 0) {
    return;
  }
  require(plugin->abi == STROP_PLUGIN_ABI,
          "a plug-in has version {} of the interface, and this release of Strop takes version {}",
          plugin->abi, int{STROP_PLUGIN_ABI});
  require(plugin->name != nullptr && plugin->operators != nullptr, "a plug-in needs a name and operators");
  require(std::ranges::count(names(), plugin->name) == 0, "two plug-ins are named '{}'", plugin->name);
  for (const strop_operator& code : operators_of(*plugin)) {
    require(code.name != nullptr && code.cpu != nullptr && code.output_count > 0,
            "each operator of the plug-in '{}' needs a name, a CPU kernel and an output", plugin->name);
    if (const std::optional<op::Custom> rival = find(code.name)) {
      fail("the plug-ins '{}' and '{}' both have the operator {}", rival->plugin, plugin->name, code.name);
    }
  }
  plugins_.push_back(plugin);
}

void Plugins::open(const std::filesystem::path& path) {
  with_context(fmt::format("cannot use {} as a plug-in", path.string()), [&] {
    require(!path.empty(), "the path is empty");
    // The system would look for a bare name in its own folders.
    const SharedLibrary library(std::filesystem::absolute(path).string());
    add(library.find<decltype(strop_plugin_entry)>("strop_plugin_entry")());
  });
}

std::vector<std::string> Plugins::names() const {
  std::vector<std::string> all(plugins_.size());
  std::ranges::transform(plugins_, all.begin(), &strop_plugin::name);
  return all;
}

std::optional<op::Custom> Plugins::find(std::string_view type) const {
  for (const strop_plugin* plugin : plugins_) {
    for (const strop_operator& code : operators_of(*plugin)) {
      if (type == code.name) {
        return op::Custom{.plugin = plugin->name, .name = code.name, .code = &code};
      }
    }
  }
  return std::nullopt;
}

}  // namespace strop
