#pragma once

// Arrays in a GPU's memory, exchanged through DLPack.

#include <cstdint>

#include "calls.h"
#include "engine/network.h"
#include "strop/engine.h"

namespace strop::python {

void bind_device_array(nb::module_& module);

/// Context.enqueue. `outputs` is None, or a dict of arrays to write into.
nb::object enqueue(Context& context, const Network& network, nb::handle inputs, nb::handle outputs,
                   std::uintptr_t stream);

}  // namespace strop::python
