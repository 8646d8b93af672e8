#pragma once

// Products of bytes on Intel's matrix unit, AMX. Its registers are "tiles" of 16 rows of 64 bytes.

#include <cstdint>

namespace strop::cpu {

/// Whether the processor has it, and Linux lets this process use it. The first call asks for that.
bool has_byte_tiles();

/// Sets up the calling thread's tiles, and releases them afterwards, so that a switch of task need not save
/// them.
class TileUnit {
 public:
  static constexpr std::int64_t kRows = 16;
  static constexpr std::int64_t kMostRows = 2 * kRows;
  static constexpr std::int64_t kColumns = 16;
  static constexpr std::int64_t kTerms = 64;

  /// sums = a b, with uint8 rows of a, and b as rows of int8 quads. All the sizes are whole tiles: rows are
  /// read and written up to one, and b and the sums are `width` words wide.
  struct Product {
    std::int64_t rows = 0;
    std::int64_t terms = 0;
    std::int64_t width = 0;
    const std::uint8_t* a = nullptr;
    std::int64_t a_stride = 0;
    const float* b = nullptr;
    std::int32_t* sums = nullptr;
  };

  TileUnit();
  TileUnit(const TileUnit&) = delete;
  TileUnit& operator=(const TileUnit&) = delete;
  ~TileUnit();

  /// For kMostRows at most.
  void multiply(const Product& product) const;
};

}  // namespace strop::cpu
