#pragma once

#include "cpu/tactics/multiplier.h"

namespace strop::cpu {

std::unique_ptr<Multiplier> make_paired_multiplier(const std::vector<Segment>& segments, std::int64_t columns,
                                                   std::int64_t usual_rows, const Machine& machine);

}  // namespace strop::cpu
