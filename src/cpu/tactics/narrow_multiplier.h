#pragma once

#include "cpu/tactics/multiplier.h"

namespace strop::cpu {

/// For Method::bf16 and Method::int16.
std::unique_ptr<Multiplier> make_narrow_multiplier(Method method, const std::vector<Segment>& segments,
                                                   std::int64_t columns, std::int64_t usual_rows,
                                                   const Machine& machine);

}  // namespace strop::cpu
