#pragma once

// What strop.ort and strop.ray ask about a model file or a device, without building an engine.

#include <nanobind/nanobind.h>

namespace strop::python {

/// Adds `onnx_header`, `external_files` and `check_device`.
void bind_queries(nanobind::module_& module);

}  // namespace strop::python
