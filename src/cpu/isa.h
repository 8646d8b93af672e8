#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace strop::cpu {

/// The instruction sets that kernels are compiled for, from narrow to wide.
enum class Isa : std::uint8_t { neon, sse4, avx2, avx512 };

std::string_view name_of(Isa isa);

/// The floats in one vector.
constexpr int lanes_of(Isa isa) {
  if (isa == Isa::avx512) {
    return 16;
  }
  return isa == Isa::avx2 ? 8 : 4;
}

/// Those in this build that this processor can run, from narrow to wide.
std::vector<Isa> supported_isas();

/// The widest supported set that STROP_ISA allows.
Isa best_isa();

/// Whether this processor has, beyond the set, dot products of pairs of bfloat16.
bool has_bf16_dots(Isa isa);

/// Whether its dot products of pairs of 16-bit integers outrun the set's float32.
bool has_int16_dots(Isa isa);

/// Whether it has dot products of four bytes: VNNI, or Arm's DotProd.
bool has_byte_dots(Isa isa);

/// The sets in this build; CMake lists them.
inline constexpr Isa kBuiltIsas[] = {STROP_BUILT_ISAS};

/// A family of kernels, as compiled for one supported set. A family is a struct of function pointers with a
/// `table<Isa>()`, which its source file instantiates once for each set that it is compiled for.
template <class Family, std::size_t kFirst = 0>
const Family& kernels(Isa isa) {
  if constexpr (kFirst + 1 < std::size(kBuiltIsas)) {
    if (isa != kBuiltIsas[kFirst]) {
      return kernels<Family, kFirst + 1>(isa);
    }
  }
  return Family::template table<kBuiltIsas[kFirst]>();
}

}  // namespace strop::cpu
