#include "engine/container.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <fstream>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"

namespace strop {
namespace {

static_assert(std::endian::native == std::endian::little, "engine files are little-endian, and are mapped");

using Magic = std::array<char, 8>;

/// The high bit and the line ends show a transfer that treated the file as text.
constexpr Magic kEngineMagic = {'\x89', 'S', 'T', 'R', 'O', 'P', '\r', '\n'};
constexpr std::uint64_t kFormat = 2;

struct FileHeader {
  Magic magic = kEngineMagic;
  std::uint64_t format = kFormat;
  std::uint64_t file_size = 0;
  std::uint64_t blob_count = 0;
  std::uint64_t table_checksum = 0;
};

template <class... Args>
void require_sound(bool condition, fmt::format_string<Args...> cause, Args&&... args) {
  if (!condition) {
    fail("the engine file is damaged: {}; build it again from its model",
         fmt::format(cause, std::forward<Args>(args)...));
  }
}

}  // namespace

bool is_engine_file(const std::filesystem::path& path) {
  std::error_code ignored;
  Magic start = {};
  if (std::filesystem::is_regular_file(path, ignored)) {
    std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  }
  return start == kEngineMagic;
}

bool is_engine_content(std::span<const std::byte> content) {
  const auto magic = std::as_bytes(std::span(kEngineMagic));
  return content.size() >= magic.size() && std::ranges::equal(content.first(magic.size()), magic);
}

void require_replaceable_by_engine(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool has_content =
      std::filesystem::is_regular_file(path, ignored) && !std::filesystem::is_empty(path, ignored);
  require(
      !has_content || is_engine_file(path),
      "{} exists and is not one of Strop's engines, so it is left alone; remove it or choose another name",
      path.string());
}

void write_container(const ByteSpans& blobs, const PieceWriter& write) {
  static constexpr std::array<std::byte, kCacheLine> kPadding = {};
  FileHeader header = {.blob_count = blobs.size()};
  std::vector<Container::Entry> table(blobs.size());
  const std::span<const std::byte> table_bytes = std::as_bytes(std::span(table));

  ByteSpans pieces = {std::as_bytes(std::span(&header, 1)), table_bytes};
  std::uint64_t end = sizeof(header) + table_bytes.size();
  for (std::size_t index = 0; index < blobs.size(); ++index) {
    const std::span<const std::byte> blob = blobs[index];
    table[index] = {static_cast<std::uint64_t>(round_up(end, kCacheLine)), blob.size(), checksum(blob)};
    pieces.push_back(std::span(kPadding).first(table[index].offset - end));
    pieces.push_back(blob);
    end = table[index].offset + blob.size();
  }
  header.file_size = end;
  header.table_checksum = checksum(table_bytes);
  write(end, pieces);
}

Container::Container(Bytes content) : file_(std::move(content)) {
  const std::size_t size = file_.span.size();
  FileHeader header;
  require_sound(size >= sizeof(header), "it is cut short within its header");
  std::memcpy(&header, file_.span.data(), sizeof(header));
  require_sound(header.magic == kEngineMagic, "it does not begin as an engine does");
  require(header.format >= 1 && header.format <= kFormat,
          "the engine file has format {}, and this release of Strop reads formats 1 to {}; upgrade Strop, or "
          "build the "
          "engine again from its model",
          header.format, kFormat);
  format_ = header.format;
  require_sound(header.file_size <= size, "it is cut short, with {} of its {} bytes", size, header.file_size);
  require_sound(header.file_size == size, "it has {} bytes, not {}", size, header.file_size);

  const std::span<const std::byte> rest = file_.span.subspan(sizeof(header));
  require_sound(header.blob_count <= rest.size() / sizeof(Entry), "its table runs past its end");
  const std::span<const std::byte> table = rest.first(header.blob_count * sizeof(Entry));
  require_sound(checksum(table) == header.table_checksum, "its table fails its checksum");
  table_.resize(header.blob_count);
  std::ranges::copy(table, std::as_writable_bytes(std::span(table_)).begin());
  for (const Entry& entry : table_) {
    require_sound(entry.offset % kCacheLine == 0 && entry.offset <= size && entry.size <= size - entry.offset,
                  "a blob is out of place");
  }
}

Bytes Container::blob(std::uint64_t index) const {
  require_sound(index < table_.size(), "it has no blob {}", index);
  return {file_.span.subspan(table_[index].offset, table_[index].size), file_.owner};
}

void Container::check(std::uint64_t index) const {
  const std::uint64_t found = checksum(blob(index).span);
  const Entry& entry = table_[index];
  require_sound(found == entry.checksum, "the {} bytes from offset {} fail their checksum", entry.size,
                entry.offset);
}

}  // namespace strop
