#include "import/common/stored_tensors.h"

#include <cstring>

#include "base/error.h"
#include "base/shape.h"

namespace strop {

Tensor unpack_integers(std::span<const std::byte> bytes, int bits, DType dtype, const Shape& shape) {
  const int per_byte = 8 / bits;
  const std::int64_t count = element_count(shape);
  require(std::ssize(bytes) * per_byte >= count, "{} bytes cannot hold {} numbers of {} bits", bytes.size(),
          count, bits);
  const int sign_bit = dtype == DType::i8 ? 1 << (bits - 1) : 0;
  Tensor unpacked(dtype, shape);
  for (std::int64_t i = 0; i < count; ++i) {
    const int field = std::to_integer<int>(bytes[i / per_byte] >> (i % per_byte * bits)) & ((1 << bits) - 1);
    unpacked.data()[i] = static_cast<std::byte>((field ^ sign_bit) - sign_bit);
  }
  return unpacked;
}

Tensor densify(const Tensor& stored, std::span<const std::int64_t> offsets, const Shape& shape) {
  Tensor dense = Tensor::zeros(stored.dtype(), shape);
  const std::size_t size = size_of(stored.dtype());
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    std::memcpy(dense.data() + offsets[i] * size, stored.data() + i * size, size);
  }
  return dense;
}

}  // namespace strop
