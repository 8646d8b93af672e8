#include "cpu/byte_isa.h"

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace strop::cpu {

#if defined(__x86_64__)

bool has_byte_dots(Isa isa) {
  if (isa == Isa::avx512) {
    return __builtin_cpu_supports("avx512vnni");
  }
  // Clang 14 has no name for AVX-VNNI.
  unsigned features = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
  return isa == Isa::avx2 && (features & bit_AVXVNNI) != 0;
}

#else

bool has_byte_dots(Isa /*isa*/) {
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
}

#endif

}  // namespace strop::cpu
