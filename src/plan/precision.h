#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

namespace strop {

/// The type in which a layer multiplies, or keeps its weights. Sums are float32 or exact in all of them.
/// Engine files store these numbers.
enum class Precision : std::uint8_t { fp32, tf32, bf16, fp16, int8 };

std::string_view name_of(Precision precision);
std::optional<Precision> precision_named(std::string_view name);

/// How far a back end may round in one float32 node. Integer arithmetic is a matter of the graph, so to a
/// back end a permit for int8 is one for fp32.
struct Permit {
  /// A tactic may use this or fp32, whichever is quicker.
  Precision precision = Precision::fp32;
  /// Where a tactic of that precision takes the node, no other may.
  bool strict = false;
  /// Rules out Winograd and the like, which round more than a sum of products does.
  bool plain_sums = false;

  bool operator==(const Permit&) const = default;
};

/// The permits of all the nodes of a graph. A back end that keeps tensors in 16 bits does so only where
/// the node that writes a tensor, and all that read it, permit that.
struct PrecisionPolicy {
  Permit general;
  std::map<std::int64_t, Permit> exceptions;  ///< by node id

  const Permit& of(std::int64_t node_id) const;
};

}  // namespace strop
