#include "fuzz/engine_files.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/error.h"
#include "base/hash.h"
#include "engine/container.h"
#include "engine/devices.h"
#include "engine/manifest.h"
#include "engine/version.h"
#include "graph/codec.h"

namespace strop::fuzz {
namespace {

struct EngineHeader {
  std::uint64_t magic, format, file_size, blob_count, table_checksum;
};

constexpr std::string_view kAnyBuild = "any";

/// Gives another build and device to a file that names the build `from`.
std::string retargeted(const std::string& file, std::string_view from, std::string_view build,
                       std::string_view device) {
  std::vector<std::string> blobs = blobs_of(file);
  if (blobs.empty()) {
    return file;
  }
  PlainDecoder reader(std::as_bytes(std::span(blobs[0])));
  const auto origin = reader.next<Origin>();
  auto target = reader.next<Target>();
  if (target.build != from) {
    return file;
  }
  PlainEncoder writer;
  writer.write_all(origin, target);
  const std::size_t old_size = writer.take_bytes().size();
  target.build = build;
  target.device = device;
  writer.write_all(origin, target);
  blobs[0].replace(0, old_size, writer.take_bytes());
  return with_blobs(file, blobs);
}

}  // namespace

std::string resealed(std::string_view file) {
  std::string sealed(file);
  EngineHeader header = {};
  if (file.size() < sizeof header) {
    return sealed;
  }
  std::memcpy(&header, file.data(), sizeof header);
  std::size_t end = sizeof header;
  Container::Entry entry;
  for (std::uint64_t blob = 0; blob < header.blob_count && end + sizeof entry <= file.size(); ++blob) {
    std::memcpy(&entry, &file[end], sizeof entry);
    entry.checksum = checksum(file.substr(std::min<std::size_t>(entry.offset, file.size()), entry.size));
    std::memcpy(&sealed[end], &entry, sizeof entry);
    end += sizeof entry;
  }
  header.file_size = file.size();
  header.table_checksum = checksum(std::string_view(sealed).substr(sizeof header, end - sizeof header));
  std::memcpy(sealed.data(), &header, sizeof header);
  return sealed;
}

std::vector<std::string> blobs_of(std::string_view file) {
  const std::string sealed = resealed(file);
  std::vector<std::string> blobs;
  try {
    const Container container({std::as_bytes(std::span(sealed))});
    for (std::size_t index = 0; index < container.blob_count(); ++index) {
      blobs.emplace_back(container.blob(index).text());
    }
  } catch (const Error&) {
    return {};
  }
  return blobs;
}

std::string with_blobs(std::string_view file, const std::vector<std::string>& blobs) {
  ByteSpans spans;
  for (const std::string& blob : blobs) {
    spans.push_back(std::as_bytes(std::span(blob)));
  }
  std::string joined;
  write_container(spans, [&](std::size_t /*size*/, const ByteSpans& pieces) {
    for (const std::span<const std::byte> piece : pieces) {
      joined += Bytes{piece}.text();
    }
  });
  constexpr std::size_t kMagicAndFormat = offsetof(EngineHeader, file_size);
  return joined.replace(0, kMagicAndFormat, file.substr(0, kMagicAndFormat));
}

std::size_t graph_blob(const std::vector<std::string>& blobs) {
  try {
    const BlobIndex index =
        PlainDecoder(std::as_bytes(std::span(blobs[0]))).next<Manifest>().graph.value_or(0);
    return index < blobs.size() ? index : 0;
  } catch (const Error&) {
    return 0;
  }
}

std::string for_any_build(std::string_view file) {
  return retargeted(std::string(file), build_id(), kAnyBuild, "");
}

std::string for_this_build(std::string_view file) {
  return retargeted(resealed(file), kAnyBuild, build_id(), find_device("cpu").name());
}

}  // namespace strop::fuzz
