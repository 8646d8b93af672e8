#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/blueprint.h"

namespace strop {

constexpr auto last_of(Precision /*any*/) {
  return Precision::int8;
}

using BlobIndex = std::uint64_t;

/// What spares a load for the same target from choosing and packing.
struct StoredPlan {
  std::map<std::int64_t, std::string> tactics;
  std::map<std::string, BlobIndex> packed;
  /// The constants that such a load does not read.
  std::vector<BlobIndex> spare;
};

struct StoredSource {
  BlobIndex content = 0;
  std::vector<BlobIndex> external_data;
  Excerpt excerpt;
};

/// The start of an engine file's first blob. Since format 2 a PrecisionRecord follows it, and then the names
/// of the plug-ins, if there are any. Their fields, and theirs in turn, are the file's format: a change to
/// any needs a new format number, and a reader for the old.
struct Manifest {
  Origin origin;
  Target target;
  Ports ports;
  Metadata metadata;
  std::optional<BlobIndex> graph;
  StoredPlan plan;
  std::optional<StoredSource> source;
};

}  // namespace strop
