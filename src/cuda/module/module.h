#pragma once

// What the engine finds in libstrop_cuda.so.

#include "plan/device.h"
#include "strop/export.h"

extern "C" {

/// That of the sources which the module was built from. Nothing else may be used unless it is the engine's.
STROP_API const char* strop_cuda_build();

/// The GPU with this number, for which `host` runs what no kernel takes.
STROP_API const strop::Device* strop_cuda_device(int ordinal, const strop::Device* host);
}
