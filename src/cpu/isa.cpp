#include "cpu/isa.h"

#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/error.h"

namespace strop::cpu {
namespace {

constexpr std::array<std::string_view, 4> kIsaNames = {"neon", "sse4", "avx2", "avx512"};

bool runs_here([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  const bool sse4 = __builtin_cpu_supports("sse4.2");
  const bool avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
  return (isa == Isa::sse4 && sse4) || (isa == Isa::avx2 && avx2) || (isa == Isa::avx512 && avx512);
#else
  return true;
#endif
}

}  // namespace

std::string_view name_of(Isa isa) {
  return kIsaNames[static_cast<std::size_t>(isa)];
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas;
  std::ranges::copy_if(kBuiltIsas, std::back_inserter(isas), runs_here);
  return isas;
}

bool has_bf16_dots([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  return isa == Isa::avx512 && __builtin_cpu_supports("avx512bf16");
#else
  return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
#endif
}

bool has_int16_dots([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  return isa != Isa::avx512 || __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

bool has_byte_dots([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::avx512) {
    return __builtin_cpu_supports("avx512vnni");
  }
  // Clang 14 has no name for AVX-VNNI.
  unsigned features = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
  return isa == Isa::avx2 && (features & bit_AVXVNNI) != 0;
#else
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
}

Isa best_isa() {
  std::vector<Isa> isas = supported_isas();
  require(!isas.empty(), "this processor lacks {}, the least that Strop needs", name_of(kBuiltIsas[0]));
  const char* cap = std::getenv("STROP_ISA");
  if (cap != nullptr && *cap != '\0') {
    const auto* const name = std::ranges::find(kIsaNames, cap);
    require(name != kIsaNames.end(), "STROP_ISA is '{}'; use avx512, avx2, sse4 or neon", cap);
    std::erase_if(isas, [&](Isa isa) { return isa > static_cast<Isa>(name - kIsaNames.begin()); });
    require(!isas.empty(), "STROP_ISA={} leaves no instruction set that this build can run here", cap);
  }
  return isas.back();
}

}  // namespace strop::cpu
