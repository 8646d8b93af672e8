#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <utility>

#include "base/convert.h"

namespace strop::python {
namespace {

struct NumPyType {
  DType dtype;
  int number;
  char kind;
  npy_intp size;
};

constexpr std::array<NumPyType, 12> kNumPyTypes = {{
    {DType::f32, NPY_FLOAT32, 'f', 4},
    {DType::i64, NPY_INT64, 'i', 8},
    {DType::i32, NPY_INT32, 'i', 4},
    {DType::u8, NPY_UINT8, 'u', 1},
    {DType::i8, NPY_INT8, 'i', 1},
    {DType::boolean, NPY_BOOL, 'b', 1},
    {DType::f16, NPY_FLOAT16, 'f', 2},
    {DType::f64, NPY_FLOAT64, 'f', 8},
    {DType::i16, NPY_INT16, 'i', 2},
    {DType::u16, NPY_UINT16, 'u', 2},
    {DType::u32, NPY_UINT32, 'u', 4},
    {DType::u64, NPY_UINT64, 'u', 8},
}};

PyArrayObject* as_array(nb::handle array) {
  return reinterpret_cast<PyArrayObject*>(array.ptr());
}

/// Takes the result of a call that gives a new reference, or null with an exception set.
nb::object checked(PyObject* result) {
  if (result == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(result);
}

/// A new reference, for one of NumPy's functions to take over.
PyArray_Descr* new_descriptor(DType dtype) {
  return reinterpret_cast<PyArray_Descr*>(to_numpy_dtype(dtype).release().ptr());
}

nb::object convert_to_array(nb::handle object, PyArray_Descr* type) {
  return checked(
      PyArray_CheckFromAny(object.ptr(), type, 0, 0, NPY_ARRAY_IN_ARRAY | NPY_ARRAY_NOTSWAPPED, nullptr));
}

bool is_untyped(nb::handle object) {
  PyObject* const pointer = object.ptr();
  return PyList_Check(pointer) || PyTuple_Check(pointer) || PyLong_CheckExact(pointer) ||
         PyFloat_CheckExact(pointer);
}

std::optional<DType> dtype_of_array(nb::handle array) {
  for (const NumPyType& type : kNumPyTypes) {
    if (type.kind == PyArray_DESCR(as_array(array))->kind && type.size == PyArray_ITEMSIZE(as_array(array))) {
      return type.dtype;
    }
  }
  const nb::object name = array.attr("dtype").attr("name");
  return name.equal(nb::str("bfloat16")) ? std::optional(DType::bf16) : std::nullopt;
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) {
    throw nb::python_error();
  }
}

bool is_numpy_array(nb::handle object) {
  return PyArray_Check(object.ptr());
}

nb::object to_dense_array(nb::handle object, DType preferred) {
  if (PyArray_Check(object.ptr()) && PyArray_ISCARRAY_RO(as_array(object))) {
    return nb::borrow(object);
  }
  if (!nb::hasattr(object, "__array__") && nb::hasattr(object, "__dlpack__")) {
    return convert_to_array(nb::module_::import_("numpy").attr("from_dlpack")(object), nullptr);
  }
  nb::object array = convert_to_array(object, nullptr);
  const bool fits =
      PyArray_ISINTEGER(as_array(array)) || (PyArray_ISFLOAT(as_array(array)) && is_float(preferred));
  if (!is_untyped(object) || !fits || dtype_of_array(array) == preferred) {
    return array;
  }
  // NumPy refuses one of Python's integers that is out of range, but lets its own wrap around.
  nb::object converted = convert_to_array(object, new_descriptor(preferred));
  const bool is_exact = is_float(preferred) ||
                        nb::cast<bool>(nb::module_::import_("numpy").attr("array_equal")(array, converted));
  return is_exact ? converted : array;
}

std::optional<Tensor> borrow_tensor(nb::handle array) {
  const std::optional<DType> dtype = dtype_of_array(array);
  if (!dtype) {
    return std::nullopt;
  }
  const npy_intp* const sizes = PyArray_DIMS(as_array(array));
  return Tensor(*dtype, Shape(sizes, sizes + PyArray_NDIM(as_array(array))), PyArray_DATA(as_array(array)));
}

nb::capsule owner_of(Tensor tensor) {
  return {new Tensor(std::move(tensor)), [](void* kept) noexcept { delete static_cast<Tensor*>(kept); }};
}

nb::object to_array(Tensor tensor) {
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, new_descriptor(tensor.dtype()), tensor.rank(),
                                   tensor.shape().data(), nullptr, tensor.data(), NPY_ARRAY_CARRAY, nullptr));
  if (PyArray_SetBaseObject(as_array(array), owner_of(std::move(tensor)).release().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

nb::object to_numpy_dtype(DType dtype) {
  const auto* const type = std::ranges::find(kNumPyTypes, dtype, &NumPyType::dtype);
  if (type == kNumPyTypes.end()) {
    return nb::module_::import_("numpy").attr("dtype")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
  }
  return checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(type->number)));
}

}  // namespace strop::python
