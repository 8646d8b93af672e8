#pragma once

#include <array>
#include <optional>
#include <span>

#include "graph/graph.h"

namespace strop::cpu {

/// The first instructions of a program, worked out for each of the 256 values that its input 0 may have. An
/// activation between two roundings becomes one look-up.
struct ByteTable {
  static constexpr std::size_t kSize = 256;

  int instructions = 0;
  /// Whether the entries are the program's own bytes. Otherwise they are uint8, and the result of the last
  /// instruction is `offset` more.
  bool is_complete = false;
  std::int32_t offset = 0;
  std::array<std::uint8_t, kSize> entries = {};

  /// The longest that there is. Code i stands for `values[i]`, and `others` are the program's further inputs.
  static std::optional<ByteTable> of(const Program& program, const std::vector<float>& values,
                                     std::span<Value* const> others, DType result);
};

}  // namespace strop::cpu
