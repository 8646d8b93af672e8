#include "import/onnx/tensors.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "base/error.h"
#include "import/common/stored_tensors.h"

namespace strop::onnx {
namespace {

namespace fs = std::filesystem;

struct DataType {
  ElementType type;
  bool supported = true;
};

/// In the order of TensorProto.DataType.
constexpr auto kDataTypes = std::to_array<DataType>({
    {{"undefined"}, false},      {{"float32", DType::f32}},
    {{"uint8", DType::u8}},      {{"int8", DType::i8}},
    {{"uint16", DType::u16}},    {{"int16", DType::i16}},
    {{"int32", DType::i32}},     {{"int64", DType::i64}},
    {{"string"}, false},         {{"bool", DType::boolean}},
    {{"float16", DType::f16}},   {{"float64", DType::f64}},
    {{"uint32", DType::u32}},    {{"uint64", DType::u64}},
    {{"complex64"}, false},      {{"complex128"}, false},
    {{"bfloat16", DType::bf16}}, {{"float8e4m3fn", DType::f32, 8, 3, 7}},
    {{"float8e4m3fnuz"}, false}, {{"float8e5m2", DType::f32, 8, 2, 15}},
    {{"float8e5m2fnuz"}, false}, {{"uint4", DType::u8, 4}},
    {{"int4", DType::i8, 4}},    {{"float4e2m1", DType::f32, 4, 1, 1}},
    {{"float8e8m0"}, false},     {{"uint2", DType::u8, 2}},
    {{"int2", DType::i8, 2}},
});

float narrow_float(unsigned code, const ElementType& type) {
  const unsigned sign_bit = 1U << (type.narrow_bits - 1);
  const unsigned magnitude = code & (sign_bit - 1);
  const int exponent = static_cast<int>(magnitude >> type.fraction_bits);
  const unsigned leading_one = 1U << type.fraction_bits;
  const unsigned digits = (magnitude & (leading_one - 1)) | (exponent == 0 ? 0 : leading_one);
  float value =
      std::ldexp(static_cast<float>(digits), std::max(exponent, 1) - type.exponent_bias - type.fraction_bits);
  // Only e5m2 has an infinity, with NaNs above it. e4m3fn has one NaN, and four-bit floats have none.
  constexpr unsigned kInfinity = 0x7c;
  if (type.name == "float8e5m2" && magnitude >= kInfinity) {
    value = magnitude == kInfinity ? std::numeric_limits<float>::infinity() : std::nanf("");
  } else if (magnitude == 0x7f) {
    value = std::nanf("");
  }
  return (code & sign_bit) != 0 ? -value : value;
}

Tensor widen(const ElementType& type, const Shape& shape, std::span<const std::byte> bytes) {
  require(std::ssize(bytes) == ceil_div(element_count(shape), 8 / type.narrow_bits),
          "{} bytes do not fill {} of {}", bytes.size(), to_string(shape), type.name);
  if (type.dtype != DType::f32) {
    return unpack_integers(bytes, type.narrow_bits, type.dtype, shape);
  }
  const Tensor codes = unpack_integers(bytes, type.narrow_bits, DType::u8, shape);
  Tensor reals(DType::f32, shape);
  std::ranges::transform(codes.values<const std::uint8_t>(), reals.values<float>().begin(),
                         [&](std::uint8_t code) { return narrow_float(code, type); });
  return reals;
}

/// `indices` holds, for each of `count` values, its coordinates or its offset in the flattened `shape`.
Integers sparse_offsets(const Tensor& indices, std::int64_t count, const Shape& shape) {
  const std::int64_t elements = element_count(shape);
  const Shape limits = indices.rank() == 2 ? shape : Shape{elements};
  require(indices.size() == count * std::ssize(limits), "its indices do not match its values");
  const Integers coordinates = to_vector<std::int64_t>(indices);
  auto coordinate = coordinates.begin();
  Integers offsets(count);
  for (std::int64_t& offset : offsets) {
    for (const std::int64_t limit : limits) {
      require(*coordinate >= 0 && *coordinate < limit, "index {} is out of range", *coordinate);
      offset = offset * limit + *coordinate++;
    }
  }
  return offsets;
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

/// In a Hugging Face cache the model and its data are both links into one folder of blobs, so the folder
/// that the model's link leads to counts as its own too.
fs::path locate_external(std::string_view location, const fs::path& model) {
  require(!model.empty(), "the model keeps weights in '{}', so it must be loaded from its path", location);
  const fs::path folder = fs::absolute(model).parent_path();
  const fs::path relative = fs::path(location).lexically_normal();
  const bool stays_inside = !relative.empty() && relative.is_relative() && *relative.begin() != "..";
  require(stays_inside, "external data '{}' lies outside the model's folder", location);

  std::error_code error;
  fs::path target = fs::canonical(folder / relative, error);
  require(!error && fs::is_regular_file(target, error),
          "external data '{}' is missing; it belongs beside the model, in {}", location, folder.string());
  const bool is_own = lies_within(target, fs::canonical(folder, error)) ||
                      target.parent_path() == fs::canonical(model, error).parent_path();
  require(is_own, "external data '{}' is a link that leads outside the model's folder", location);
  return target;
}

}  // namespace

const ElementType& element_type(std::int64_t data_type) {
  require(data_type >= 0 && data_type < std::ssize(kDataTypes), "element type {} is not supported",
          data_type);
  const DataType& entry = kDataTypes[data_type];
  require(entry.supported, "tensors of type {} are not supported", entry.type.name);
  return entry.type;
}

DType dtype_from(std::int64_t data_type) {
  const ElementType& type = element_type(data_type);
  require(type.narrow_bits == 0, "type {} is supported only for weights and quantised values", type.name);
  return type.dtype;
}

TensorStore::TensorStore(Bytes content, const ModelProto& model, const fs::path& path,
                         const std::vector<Bytes>& external)
    : content_(std::move(content)) {
  std::map<fs::path, Bytes> files;
  for (const std::string_view location : model.external_locations) {
    if (external.size() == model.external_locations.size()) {
      external_files_.emplace(location, external[external_files_.size()]);
      continue;
    }
    const auto [file, is_new] = files.try_emplace(locate_external(location, path));
    if (is_new) {
      file->second = read_file(file->first);
    }
    external_files_[location] = file->second;
  }
}

Bytes TensorStore::bytes_of(const TensorProto& tensor, const ElementType& type) const {
  const std::size_t width = type.narrow_bits == 0 ? size_of(type.dtype) : 1;
  if (tensor.external_data) {
    const ExternalData& external = *tensor.external_data;
    const Bytes& file = external_files_.at(external.location);
    require(!file.text().starts_with("version https://git-lfs"),
            "external data '{}' is a Git LFS pointer; run `git lfs pull` to fetch it", external.location);
    const std::int64_t per_width = type.narrow_bits == 0 ? 1 : 8 / type.narrow_bits;
    const std::uint64_t length =
        external.length.value_or(ceil_div(element_count(tensor.dims), per_width) * width);
    require(external.offset <= file.span.size() && length <= file.span.size() - external.offset,
            "external data '{}' is truncated: it has {} bytes, and {} are wanted from offset {}",
            external.location, file.span.size(), length, external.offset);
    return {file.span.subspan(external.offset, length), file.owner};
  }
  if (tensor.raw_data) {
    return {*tensor.raw_data, content_.owner};
  }
  const auto listed = std::make_shared<std::vector<std::byte>>(listed_elements(tensor, width));
  return {*listed, listed};
}

Tensor TensorStore::decode(const TensorProto& tensor) const {
  return with_context(fmt::format("tensor '{}'", tensor.name), [&] {
    const ElementType& type = element_type(tensor.data_type);
    const Bytes bytes = bytes_of(tensor, type);
    Tensor elements = type.narrow_bits == 0
                          ? tensor_from_bytes(type.dtype, tensor.dims, bytes.span, bytes.owner)
                          : widen(type, tensor.dims, bytes.span);
    if (!tensor.sparse_indices) {
      return elements;
    }
    const Shape& shape = tensor.dense_dims;
    return densify(elements, sparse_offsets(decode(*tensor.sparse_indices), elements.size(), shape), shape);
  });
}

std::vector<Bytes> TensorStore::external_files() const {
  std::vector<Bytes> files;
  for (const auto& [location, bytes] : external_files_) {
    files.push_back(bytes);
  }
  return files;
}

}  // namespace strop::onnx
