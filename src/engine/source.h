#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "engine/ports.h"
#include "import/model.h"

namespace strop {

/// The options that say which part of a model is wanted, and at which shapes.
struct Excerpt {
  std::map<std::string, Shape> shapes;
  std::map<std::string, ShapeRange> ranges;
  std::vector<std::string> outputs;
  std::string signature;
};

/// All that it takes to lower a model again.
struct Source {
  Bytes content;
  std::vector<Bytes> external_data;
  Excerpt excerpt;
  /// Null where the content has not been parsed yet.
  std::shared_ptr<const Model> model;
  Plugins plugins;
};

/// Open sizes become the model's own symbols where it has them, so that inputs still share those.
ImportRequest make_request(const Source& source);

/// The ports of `graph`, which is the excerpt lowered. Without one, those that the model declares.
Ports find_ports(const Source& source, const Graph* graph);

}  // namespace strop
