#pragma once

// NumPy arrays as tensors and back. On a small model these conversions are most of a call, so they use
// NumPy's own C interface rather than DLPack or the buffer protocol.

#include <nanobind/nanobind.h>

#include <optional>

#include "strop/tensor.h"

namespace strop::python {

namespace nb = nanobind;

/// Call once, before anything else here.
void import_numpy();

bool is_numpy_array(nb::handle object);

/// `object` as a dense, aligned array in this machine's byte order: itself, if it is one already. Python's
/// own numbers and lists, which have no element type, take `preferred` unless it cannot hold them.
nb::object to_dense_array(nb::handle object, DType preferred);

/// A tensor over a dense array, which must outlive it. Nothing if Strop has no such element type.
std::optional<Tensor> borrow_tensor(nb::handle array);

/// A Python object that keeps the tensor's elements alive.
nb::capsule owner_of(Tensor tensor);

/// An array that shares the tensor's elements and keeps them alive.
nb::object to_array(Tensor tensor);

nb::object to_numpy_dtype(DType dtype);

}  // namespace strop::python
