#include "dlpack.h"

#include "base/convert.h"

namespace strop::python {

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = is_unsigned(dtype) ? Code::UInt : Code::Int;
  if (dtype == DType::boolean) {
    code = Code::Bool;
  } else if (is_float(dtype)) {
    code = dtype == DType::bf16 ? Code::Bfloat : Code::Float;
  }
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

std::optional<Tensor> borrow_from_host(nb::handle object, DType dtype) {
  using HostArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
  const auto array = std::make_shared<HostArray>();
  if (!nb::hasattr(object, "__dlpack__") || !nb::try_cast(object, *array, /*convert=*/false) ||
      array->dtype() != dlpack_type(dtype) ||
      reinterpret_cast<std::uintptr_t>(array->data()) % size_of(dtype) != 0) {
    return std::nullopt;
  }
  return Tensor(dtype, Shape(array->shape_ptr(), array->shape_ptr() + array->ndim()),
                const_cast<void*>(array->data()), array);
}

}  // namespace strop::python
