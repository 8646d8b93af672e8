#pragma once

// The instructions for bytes that a processor may have beyond its set.

#include "cpu/isa.h"

namespace strop::cpu {

/// Whether it has dot products of four bytes: VNNI, or Arm's DotProd.
bool has_byte_dots(Isa isa);

}  // namespace strop::cpu
