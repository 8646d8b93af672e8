#include "media/npz.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>
#include <utility>

#include "base/error.h"
#include "media/npy.h"

namespace strop {
namespace {

constexpr std::string_view kMemberMark = "PK\3\4";
constexpr std::string_view kDirectoryMark = "PK\1\2";

std::string_view take_bytes(std::string_view& rest, std::uint64_t count) {
  require(count <= rest.size(), "it is cut short");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

template <class T>
T take_number(std::string_view& rest) {
  T number = 0;
  std::memcpy(&number, take_bytes(rest, sizeof(T)).data(), sizeof(T));
  return number;
}

/// The extra field that holds a member's sizes in 64 bits; empty if there is none.
std::string_view zip64_field(std::string_view fields) {
  constexpr std::uint16_t kZip64 = 1;
  while (fields.size() >= 2 * sizeof(std::uint16_t)) {
    const auto kind = take_number<std::uint16_t>(fields);
    const std::string_view field = take_bytes(fields, take_number<std::uint16_t>(fields));
    if (kind == kZip64) {
      return field;
    }
  }
  return {};
}

Bytes inflated(std::string_view packed, std::uint64_t size) {
  constexpr std::uint64_t kBestRatio = 1032;  // that deflate can reach
  require(size / kBestRatio <= packed.size(), "it is damaged");
  require(std::max<std::uint64_t>(size, packed.size()) <= std::numeric_limits<uInt>::max(),
          "it is compressed and above 4 GiB; save it with numpy.savez, or in several files");
  const auto memory = std::make_shared<const Tensor>(DType::u8, Shape{static_cast<std::int64_t>(size)});
  z_stream stream = {};
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.avail_in = static_cast<uInt>(packed.size());
  stream.next_out = reinterpret_cast<Bytef*>(memory->data());
  stream.avail_out = static_cast<uInt>(size);
  const bool is_whole = inflateInit2(&stream, -MAX_WBITS) == Z_OK &&
                        inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
  inflateEnd(&stream);
  require(is_whole, "it is damaged");
  return {{memory->data(), size}, memory};
}

}  // namespace

bool is_npz(std::string_view content) {
  return content.starts_with(kMemberMark);
}

Npz::Npz(Bytes file) : file_(std::move(file)) {
  std::string_view rest = file_.text();
  require(is_npz(rest), "it is not a .npz file with arrays in it; numpy.savez writes one");
  while (rest.starts_with(kMemberMark)) {
    take_member(rest);
  }
  require(rest.starts_with(kDirectoryMark), "it is cut short");
}

void Npz::take_member(std::string_view& rest) {
  constexpr std::uint16_t kEncryptedOrStreamed = 0b1001;
  constexpr std::size_t kVersionBytes = 2;
  constexpr std::size_t kDateBytes = 4;
  constexpr std::string_view kExtension = ".npy";

  Member member;
  take_bytes(rest, kMemberMark.size() + kVersionBytes);
  require((take_number<std::uint16_t>(rest) & kEncryptedOrStreamed) == 0,
          "it is encrypted, or was written to a pipe; save it to a file with numpy.savez");
  member.method = take_number<std::uint16_t>(rest);
  take_bytes(rest, kDateBytes);
  member.crc = take_number<std::uint32_t>(rest);
  std::uint64_t packed_size = take_number<std::uint32_t>(rest);
  member.size = take_number<std::uint32_t>(rest);
  const auto name_size = take_number<std::uint16_t>(rest);
  const auto fields_size = take_number<std::uint16_t>(rest);
  std::string_view name = take_bytes(rest, name_size);
  if (std::string_view sizes = zip64_field(take_bytes(rest, fields_size)); !sizes.empty()) {
    member.size = take_number<std::uint64_t>(sizes);
    packed_size = take_number<std::uint64_t>(sizes);
  }
  member.packed = take_bytes(rest, packed_size);
  if (name.ends_with(kExtension)) {
    name.remove_suffix(kExtension.size());
    members_[std::string(name)] = member;
  }
}

std::vector<std::string> Npz::names() const {
  std::vector<std::string> names;
  for (const auto& [name, member] : members_) {
    names.push_back(name);
  }
  return names;
}

Tensor Npz::array(const std::string& name) const {
  const Member& member = members_.at(name);
  return with_context(fmt::format("array '{}'", name), [&] {
    require(member.method == 0 || member.method == Z_DEFLATED, "it is not compressed as NumPy compresses");
    const Bytes bytes = member.method == 0 ? Bytes{std::as_bytes(std::span(member.packed)), file_.owner}
                                           : inflated(member.packed, member.size);
    require(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.span.data()), bytes.span.size()) == member.crc,
            "it is damaged");
    return parse_npy(bytes);
  });
}

}  // namespace strop
