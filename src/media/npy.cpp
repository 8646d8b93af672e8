#include "media/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ostream>
#include <string>
#include <utility>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "base/error.h"
#include "base/file.h"

namespace strop {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::array<std::pair<std::string_view, DType>, 12> kTypeCodes = {{
    {"f2", DType::f16},
    {"f4", DType::f32},
    {"f8", DType::f64},
    {"i1", DType::i8},
    {"i2", DType::i16},
    {"i4", DType::i32},
    {"i8", DType::i64},
    {"u1", DType::u8},
    {"u2", DType::u16},
    {"u4", DType::u32},
    {"u8", DType::u64},
    {"b1", DType::boolean},
}};

using TypeCode = decltype(kTypeCodes)::value_type;

struct Header {
  DType dtype = DType::f32;
  Shape shape;
  bool big_endian = false;
  bool column_major = false;
};

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header, a Python dictionary, from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(key);
  require(at != std::string_view::npos, "its header has no '{}'", key);
  return without_leading(header.substr(at + key.size()), "'\": ");
}

Shape parse_tuple(std::string_view text) {
  require(text.starts_with('('), "its header has a malformed shape");
  Shape shape;
  for (text = without_leading(text, "( "); !text.starts_with(')'); text = without_leading(text, "L, ")) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    require(error == std::errc(), "its header has a malformed shape");
    text.remove_prefix(end - text.data());
  }
  return shape;
}

Header parse_header(std::string_view text) {
  std::string_view type = value_of(text, "descr");
  type = type.substr(0, type.find_first_of("'\""));
  const auto* const code = std::ranges::find(kTypeCodes, without_leading(type, "<>|="), &TypeCode::first);
  require(code != kTypeCodes.end(), "its elements ('{}') are not real numbers or booleans", type);
  return {.dtype = code->second,
          .shape = parse_tuple(value_of(text, "shape")),
          .big_endian = type.starts_with('>'),
          .column_major = value_of(text, "fortran_order").starts_with("True")};
}

Tensor byte_swapped(const Tensor& tensor) {
  Tensor swapped = tensor.clone();
  const std::size_t width = size_of(tensor.dtype());
  for (std::size_t at = 0; at < swapped.byte_size(); at += width) {
    std::reverse(swapped.data() + at, swapped.data() + at + width);
  }
  return swapped;
}

Tensor from_column_major(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  Strides strides = dense_strides(Shape(shape.rbegin(), shape.rend()));
  std::ranges::reverse(strides);
  Tensor result(tensor.dtype(), shape);
  copy_strided(shape, size_of(tensor.dtype()), tensor.data(), strides, result.data(), dense_strides(shape));
  return result;
}

std::string header_of(const Tensor& tensor) {
  std::string sizes;
  for (const std::int64_t size : tensor.shape()) {
    sizes += fmt::format("{}, ", size);
  }
  const std::string_view code = std::ranges::find(kTypeCodes, tensor.dtype(), &TypeCode::second)->first;
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", code, sizes);
  constexpr std::int64_t kPrefix = kMagic.size() + 4;
  header.resize(round_up(kPrefix + std::ssize(header) + 1, 64) - kPrefix - 1, ' ');
  return header + '\n';
}

}  // namespace

bool is_npy(std::string_view content) {
  return content.starts_with(kMagic);
}

Tensor parse_npy(const Bytes& file) {
  const std::string_view text = file.text();
  require(is_npy(text) && text.size() >= 12, "it is not a .npy file; numpy.save writes one");
  const std::size_t length_bytes = text[kMagic.size()] == 1 ? 2 : 4;
  const std::size_t header_start = kMagic.size() + 2 + length_bytes;
  std::uint32_t length = 0;
  std::copy_n(&text[header_start - length_bytes], length_bytes, reinterpret_cast<char*>(&length));
  require(length <= text.size() - header_start, "it ends within its header");

  const Header header = parse_header(text.substr(header_start, length));
  Tensor tensor =
      tensor_from_bytes(header.dtype, header.shape, file.span.subspan(header_start + length), file.owner);
  if (header.big_endian) {
    tensor = byte_swapped(tensor);
  }
  return header.column_major ? from_column_major(tensor) : tensor;
}

Tensor read_npy(const std::filesystem::path& path) {
  const Bytes file = read_file(path);
  return with_context(path.string(), [&] { return parse_npy(file); });
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const Tensor stored = tensor.dtype() == DType::bf16 ? convert(tensor, DType::f32) : tensor;
  const std::string header = header_of(stored);
  write_file(path, [&](std::ostream& out) {
    out << kMagic << '\1' << '\0' << static_cast<char>(header.size() % 256)
        << static_cast<char>(header.size() / 256) << header;
    out.write(reinterpret_cast<const char*>(stored.data()), static_cast<std::streamsize>(stored.byte_size()));
  });
}

}  // namespace strop
