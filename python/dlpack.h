#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>

#include "strop/tensor.h"

namespace strop::python {

namespace nb = nanobind;

nb::dlpack::dtype dlpack_type(DType dtype);

/// A tensor that shares the object's memory and keeps it alive, if the object offers DLPack, and is on the
/// host, dense, aligned and of this type.
std::optional<Tensor> borrow_from_host(nb::handle object, DType dtype);

}  // namespace strop::python
