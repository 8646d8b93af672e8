#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>

#include "base/file.h"

namespace strop {

/// What a back end has decided and packed for the nodes of one model: all that an engine file must hold,
/// besides the graph, for plans to be made again without timing anything or reading the original weights.
struct WeightStore {
  /// The tactic of each node that has a choice, by node id.
  std::map<std::int64_t, std::string> tactics;

  /// Packed weights, aligned to a cache line, under keys that begin with the node's id and a space. A key
  /// that begins with a letter belongs to no one node, as that of a compiled kernel does.
  std::map<std::string, Bytes> packed;

  /// The weights under `key`. The first call for a key has `pack` fill `size` new bytes.
  Bytes obtain(const std::string& key, std::size_t size, const std::function<void(std::byte*)>& pack);

  /// The size of the packed weights whose keys begin with `prefix`.
  std::size_t packed_bytes(const std::string& prefix = "") const;

 private:
  std::shared_ptr<std::byte> slab_;
  std::span<std::byte> unused_;
};

}  // namespace strop
