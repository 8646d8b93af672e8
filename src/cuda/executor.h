#pragma once

#include <memory>

#include "cuda/loader.h"
#include "cuda/schedule.h"
#include "cuda/station.h"

namespace strop::cuda {

/// A plan whose executions each run the outline as one CUDA graph. Its layers are the outline's, between one
/// for the copies of the inputs and one for those of the outputs.
std::unique_ptr<Plan> make_plan(const Gpu& gpu, Stations& stations, LoadedOutline loaded, Schedule schedule,
                                bool overlaps_launches);

}  // namespace strop::cuda
