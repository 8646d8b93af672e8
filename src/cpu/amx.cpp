#include "cpu/amx.h"

#if defined(__x86_64__)

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace strop::cpu {
namespace {

// These are assembly because the compiler must not be told that every processor has them.

template <int kTile>
void zero_tile() {
  asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
}

template <int kTile>
void load_tile(const void* from, std::int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
}

template <int kTile>
void store_tile(void* to, std::int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
}

template <int kSums, int kCodes, int kWeights>
void add_tile_product() {
  asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kCodes), "i"(kWeights));
}

/// One tile of columns or two, and of rows. Tiles 0 to 3 hold sums, 4 and 5 codes, and 6 and 7 weights.
template <bool kTwoHigh, bool kTwoWide>
void multiply_tiles(const TileUnit::Product& product, std::int64_t column) {
  const std::int64_t stride = product.width * 4;
  zero_tile<0>();
  zero_tile<1>();
  zero_tile<2>();
  zero_tile<3>();
  for (std::int64_t term = 0; term < product.terms; term += TileUnit::kTerms) {
    const float* const weights = product.b + term / 4 * product.width + column;
    load_tile<4>(product.a + term, product.a_stride);
    load_tile<6>(weights, stride);
    add_tile_product<0, 4, 6>();
    if constexpr (kTwoWide) {
      load_tile<7>(weights + TileUnit::kColumns, stride);
      add_tile_product<1, 4, 7>();
    }
    if constexpr (kTwoHigh) {
      load_tile<5>(product.a + TileUnit::kRows * product.a_stride + term, product.a_stride);
      add_tile_product<2, 5, 6>();
    }
    if constexpr (kTwoHigh && kTwoWide) {
      add_tile_product<3, 5, 7>();
    }
  }
  std::int32_t* const upper = product.sums + column;
  std::int32_t* const lower = upper + TileUnit::kRows * product.width;
  store_tile<0>(upper, stride);
  if constexpr (kTwoWide) {
    store_tile<1>(upper + TileUnit::kColumns, stride);
  }
  if constexpr (kTwoHigh) {
    store_tile<2>(lower, stride);
  }
  if constexpr (kTwoHigh && kTwoWide) {
    store_tile<3>(lower + TileUnit::kColumns, stride);
  }
}

}  // namespace

bool has_byte_tiles() {
  static const bool has_them = [] {
    constexpr unsigned kTilesAndInt8 = 3U << 24;
    constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack
    constexpr int kTileData = 18;
    unsigned features = 0;
    unsigned unused = 0;
    __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
    return (features & kTilesAndInt8) == kTilesAndInt8 &&
           syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  }();
  return has_them;
}

TileUnit::TileUnit() {
  struct alignas(64) Configuration {
    std::array<std::uint8_t, 16> header = {1};  // the first palette
    std::array<std::uint16_t, 16> row_bytes = {64, 64, 64, 64, 64, 64, 64, 64};
    std::array<std::uint8_t, 16> rows = {16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr Configuration kWholeTiles;
  asm volatile("ldtilecfg %0" : : "m"(kWholeTiles));
}

TileUnit::~TileUnit() {
  asm volatile("tilerelease");
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the object vouches for the tiles' state
void TileUnit::multiply(const Product& product) const {
  const bool two_high = product.rows > kRows;
  for (std::int64_t column = 0; column < product.width; column += 2 * TileUnit::kColumns) {
    if (column + TileUnit::kColumns < product.width) {
      (two_high ? multiply_tiles<true, true> : multiply_tiles<false, true>)(product, column);
    } else {
      (two_high ? multiply_tiles<true, false> : multiply_tiles<false, false>)(product, column);
    }
  }
}

}  // namespace strop::cpu

#else

namespace strop::cpu {

bool has_byte_tiles() {
  return false;
}

TileUnit::TileUnit() = default;
TileUnit::~TileUnit() = default;

void TileUnit::multiply(const Product& /*product*/) const {}

}  // namespace strop::cpu

#endif
