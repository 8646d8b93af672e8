#include "engine/engine_file.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <mutex>
#include <ostream>
#include <set>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "engine/fork_barrier.h"
#include "engine/manifest.h"
#include "engine/spare_weights.h"
#include "graph/codec.h"
#include "graph/serialize.h"

namespace strop {
namespace {

/// Numbers blobs, each once however often it comes. The first place is kept for the manifest.
class BlobList {
 public:
  BlobIndex add(std::span<const std::byte> bytes) {
    const auto [found, is_new] = indices_.try_emplace({bytes.data(), bytes.size()}, blobs_.size());
    if (is_new) {
      blobs_.push_back(bytes);
    }
    return found->second;
  }

  ByteSpans after(std::span<const std::byte> manifest) const {
    ByteSpans all = blobs_;
    all.front() = manifest;
    return all;
  }

 private:
  ByteSpans blobs_ = {{}};
  std::map<std::pair<const std::byte*, std::size_t>, BlobIndex> indices_;
};

struct FirstBlob {
  Manifest manifest;
  PrecisionRecord precision;
  std::vector<std::string> plugins;
};

FirstBlob read_first_blob(const Container& file) {
  file.check(0);
  return with_context("the engine file's manifest cannot be read", [&] {
    PlainDecoder reader(file.blob(0).span);
    auto manifest = reader.next<Manifest>();
    const auto precision = file.format() >= 2 ? reader.next<PrecisionRecord>() : PrecisionRecord();
    const bool names_plugins = file.format() >= 2 && !reader.is_at_end();
    const auto plugins = names_plugins ? reader.next<std::vector<std::string>>() : std::vector<std::string>();
    reader.require_end();
    require(manifest.graph || manifest.source, "it has neither a graph nor a model");
    for (const auto* ports : {&manifest.ports.inputs, &manifest.ports.outputs}) {
      for (const TensorInfo& port : *ports) {
        require(port.size_names.size() == port.shape.value_or(Shape()).size(), "a port has two ranks");
      }
    }
    return FirstBlob{std::move(manifest), precision, plugins};
  });
}

/// Checks the blobs at its first call.
std::function<void()> check_when_needed(const std::shared_ptr<const Container>& file,
                                        std::vector<BlobIndex> blobs) {
  struct Unchecked {
    std::vector<BlobIndex> blobs;
    std::mutex mutex;
  };
  const auto unchecked = std::make_shared<Unchecked>();
  unchecked->blobs = std::move(blobs);
  return [file, unchecked] {
    const ForkBarrier barrier;
    const std::lock_guard lock(unchecked->mutex);
    for (; !unchecked->blobs.empty(); unchecked->blobs.pop_back()) {
      file->check(unchecked->blobs.back());
    }
  };
}

void require_plugins(const std::vector<std::string>& needed, const Plugins& given) {
  for (const std::string& name : needed) {
    require(std::ranges::count(given.names(), name) > 0,
            "the engine needs the plug-in '{}', and never loads code by itself; give its library with "
            "--plugin, or in the option `plugins`",
            name);
  }
}

void write_engine(const Blueprint& blueprint, const PieceWriter& write) {
  require(!blueprint.is_only_for_timing,
          "an int8 engine with made-up ranges is only for timing, and cannot be saved; give samples or a "
          "calibration");
  // Damage must not get a fresh checksum.
  blueprint.check_unread();

  Manifest manifest = {blueprint.origin, blueprint.target, blueprint.ports, blueprint.metadata};
  BlobList blobs;
  manifest.plan.tactics = blueprint.store.tactics;
  for (const auto& [key, packed] : blueprint.store.packed) {
    manifest.plan.packed[key] = blobs.add(packed.span);
  }

  std::string graph_bytes;
  if (blueprint.graph) {
    const std::set<const std::byte*> spare = spare_weights(*blueprint.graph, blueprint.store);
    graph_bytes = serialize(*blueprint.graph, [&](const Tensor& tensor) {
      const BlobIndex index = blobs.add({tensor.data(), tensor.byte_size()});
      if (spare.contains(tensor.data())) {
        manifest.plan.spare.push_back(index);
      }
      return index;
    });
    manifest.graph = blobs.add(std::as_bytes(std::span(graph_bytes)));
  }

  if (const std::optional<Source>& source = blueprint.source) {
    manifest.source = {.content = blobs.add(source->content.span), .excerpt = source->excerpt};
    for (const Bytes& file : source->external_data) {
      manifest.source->external_data.push_back(blobs.add(file.span));
    }
  }

  PlainEncoder writer;
  writer.write_all(manifest, blueprint.precision);
  if (!blueprint.plugins.empty()) {
    writer.write_all(blueprint.plugins);
  }
  const std::string manifest_bytes = writer.take_bytes();
  write_container(blobs.after(std::as_bytes(std::span(manifest_bytes))), write);
}

}  // namespace

void write_engine_file(const std::filesystem::path& path, const Blueprint& blueprint,
                       std::size_t most_bytes) {
  write_engine(blueprint, [&](std::size_t size, const ByteSpans& pieces) {
    require(size <= most_bytes, "the engine has {} bytes, and there is room for {}", size, most_bytes);
    write_file(path, [&](std::ostream& out) {
      for (const std::span<const std::byte> piece : pieces) {
        out.write(reinterpret_cast<const char*>(piece.data()), std::ssize(piece));
      }
    });
  });
}

std::vector<std::byte> engine_file_content(const Blueprint& blueprint) {
  std::vector<std::byte> content;
  write_engine(blueprint, [&](std::size_t size, const ByteSpans& pieces) {
    content.reserve(size);
    for (const std::span<const std::byte> piece : pieces) {
      content.insert(content.end(), piece.begin(), piece.end());
    }
  });
  return content;
}

Blueprint read_engine_file(const Bytes& content, const Target& here, const Plugins& plugins) {
  const auto file = std::make_shared<const Container>(content);
  FirstBlob first = read_first_blob(*file);
  Manifest& manifest = first.manifest;
  Blueprint blueprint = {manifest.origin, manifest.target, manifest.ports, manifest.metadata};
  blueprint.precision = std::move(first.precision);
  blueprint.plugins = std::move(first.plugins);
  require_plugins(blueprint.plugins, plugins);

  if (manifest.target.device != here.device || manifest.target.build != here.build) {
    manifest.plan = {};
  }
  std::vector<BlobIndex> unread = manifest.plan.spare;
  if (const std::optional<StoredSource>& stored = manifest.source) {
    const auto unchecked = [&](BlobIndex index) { return file->blob(unread.emplace_back(index)); };
    blueprint.source = {
        .content = unchecked(stored->content), .excerpt = stored->excerpt, .plugins = plugins};
    std::ranges::transform(stored->external_data, std::back_inserter(blueprint.source->external_data),
                           unchecked);
  }
  blueprint.check_unread = check_when_needed(file, std::move(unread));

  std::set<BlobIndex> settled(manifest.plan.spare.begin(), manifest.plan.spare.end());
  const auto fetch = [&](BlobIndex index) {
    if (settled.insert(index).second) {
      file->check(index);
    }
    return file->blob(index);
  };

  blueprint.store.tactics = std::move(manifest.plan.tactics);
  for (const auto& [key, index] : manifest.plan.packed) {
    blueprint.store.packed[key] = fetch(index);
  }
  if (manifest.graph) {
    const auto fetch_tensor = [&](BlobIndex index, DType dtype, const Shape& shape) {
      const Bytes elements = fetch(index);
      return tensor_from_bytes(dtype, shape, elements.span, elements.owner);
    };
    blueprint.graph =
        std::make_shared<const Graph>(deserialize(fetch(*manifest.graph).span, fetch_tensor, plugins));
    require(blueprint.graph->inputs().size() == blueprint.ports.inputs.size(),
            "the stored graph has other inputs");
  }
  return blueprint;
}

Origin read_origin(const std::filesystem::path& path) {
  return read_first_blob(Container(map_file(path))).manifest.origin;
}

}  // namespace strop
