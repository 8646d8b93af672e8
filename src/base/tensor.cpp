#include "strop/tensor.h"

#include <array>

#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"

namespace strop {
namespace {

struct DTypeRow {
  std::string_view name;
  std::size_t size;
};

constexpr std::array<DTypeRow, 13> kDTypes = {{
    {"float32", 4},
    {"float64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"bool", 1},
}};

const DTypeRow& row_of(DType dtype) {
  const auto number = static_cast<std::size_t>(dtype);
  require(number < kDTypes.size(), "there is no element type number {}", number);
  return kDTypes[number];
}

}  // namespace

std::size_t size_of(DType dtype) {
  return row_of(dtype).size;
}

std::string_view name_of(DType dtype) {
  return row_of(dtype).name;
}

Tensor::Tensor(DType dtype, Shape shape) : Tensor(dtype, std::move(shape), nullptr) {
  std::shared_ptr<std::byte> memory = allocate(byte_size());
  data_ = memory.get();
  owner_ = std::move(memory);
}

Tensor::Tensor(DType dtype, Shape shape, void* data, std::shared_ptr<const void> owner)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      data_(static_cast<std::byte*>(data)),
      owner_(std::move(owner)) {}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  std::fill_n(tensor.data_, tensor.byte_size(), std::byte{0});
  return tensor;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_) {
    fail("cannot reshape {} to {}", to_string(shape_), to_string(shape));
  }
  return {dtype_, std::move(shape), data_, owner_};
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, shape_);
  std::copy_n(data_, byte_size(), copy.data_);
  return copy;
}

void Tensor::require_dtype(DType dtype) const {
  if (dtype != dtype_) {
    fail("the tensor holds {}, not {}", name_of(dtype_), name_of(dtype));
  }
}

void Tensor::require_size(std::size_t size) const {
  if (size != static_cast<std::size_t>(size_)) {
    fail("{} values do not fill the shape {}", size, to_string(shape_));
  }
}

}  // namespace strop
